//===- Ops.cpp - The pliant dialect ---------------------------------------===//

#include "compiler/ir/Ops.h"
#include "compiler/ir/Program.h"
#include "compiler/ir/State.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include "compiler/ir/Dialect.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/ir/Ops.cpp.inc"

using namespace mlir;

namespace pliant {

void ir::PliantDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "compiler/ir/Ops.cpp.inc"
      , ReserveOp>();
}

void registerCoreDialects(DialectRegistry &registry) {
  registry.insert<ir::PliantDialect, arith::ArithDialect, func::FuncDialect, math::MathDialect,
                  scf::SCFDialect, tensor::TensorDialect>();
}

Program::Program(MLIRContext &context) {
  DialectRegistry registry;
  registerCoreDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
  module = ModuleOp::create(UnknownLoc::get(&context));
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

Type storageType(DType dtype, MLIRContext *context) {
  if (isComplex(dtype))
    unsupported("complex numbers are not supported");
  switch (dtype) {
  case DType::Bool:
    return IntegerType::get(context, 1);
  case DType::F16:
    return Float16Type::get(context);
  case DType::BF16:
    return BFloat16Type::get(context);
  case DType::F32:
    return Float32Type::get(context);
  case DType::F64:
    return Float64Type::get(context);
  default:
    return IntegerType::get(context, 8 * byteWidth(dtype));
  }
}

DType dtypeOf(Type type, bool isUnsigned) {
  using enum DType;
  static constexpr std::array kSigned{Bool, I8, I16, I32, I64, F16, BF16, F32, F64};
  static constexpr std::array kUnsigned{Bool, U8, U16, U32, U64, F16, BF16, F32, F64};
  return *llvm::find_if(isUnsigned ? kUnsigned : kSigned,
                        [&](DType dtype) { return storageType(dtype, type.getContext()) == type; });
}

Type computeType(Type storage) {
  return storage.isF16() || storage.isBF16() ? Float32Type::get(storage.getContext()) : storage;
}

Type elementTypeOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getElementType(); }

int64_t bytesOf(Type storage) { return (storage.getIntOrFloatBitWidth() + 7) / 8; }

size_t rankOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getRank(); }

//===----------------------------------------------------------------------===//
// Where a tensor's sizes and memory come from
//===----------------------------------------------------------------------===//

/// The tensor that has the same memory and sizes as `tensor`, if any.
static Value twinOf(Value tensor) {
  if (auto argument = dyn_cast<BlockArgument>(tensor)) {
    auto update = dyn_cast_if_present<ir::UpdateOp>(argument.getOwner()->getParentOp());
    return update ? update.getBuffers()[argument.getArgNumber() - update.getSizes().size()]
                  : Value();
  }
  if (auto update = tensor.getDefiningOp<ir::UpdateOp>())
    return update.getBuffers()[cast<OpResult>(tensor).getResultNumber()];
  if (auto opaque = tensor.getDefiningOp<ir::OpaqueOp>())
    return opaque.getValue();
  return {};
}

int64_t bytesIn(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getNumElements() * bytesOf(elementTypeOf(tensor));
}

std::optional<ValueRange> sizeOperandsOf(Value tensor) {
  if (Value twin = twinOf(tensor))
    return sizeOperandsOf(twin);
  if (!tensor.getDefiningOp())
    return std::nullopt;
  return llvm::TypeSwitch<Operation *, std::optional<ValueRange>>(tensor.getDefiningOp())
      .Case<ir::GenerateOp, ir::ReshapeOp, ir::OwnOp>(
          [](auto op) { return ValueRange(op.getSizes()); })
      .Case([&](ir::LaunchOp launch) {
        ValueRange sizes = launch.getSizes();
        for (Value earlier :
             launch.getResults().take_front(cast<OpResult>(tensor).getResultNumber()))
          sizes = sizes.drop_front(rankOf(earlier));
        return sizes.take_front(rankOf(tensor));
      })
      .Default([](Operation *) { return std::nullopt; });
}

Value memoryOf(Value tensor) {
  if (auto reshape = tensor.getDefiningOp<ir::ReshapeOp>())
    return memoryOf(reshape.getSource());
  Value twin = twinOf(tensor);
  return twin ? memoryOf(twin) : tensor;
}

Value constantI64(OpBuilder &builder, Location location, int64_t value) {
  return arith::ConstantOp::create(builder, location, builder.getI64IntegerAttr(value));
}

std::string originOf(Location location) {
  auto name = location->findInstanceOf<NameLoc>();
  return name ? name.getName().str() : "";
}

} // namespace pliant
