//===- ExpandQuantizedOps.cpp - Quantized arithmetic, as that of floats ---===//
// The specification defines most ops on quantized tensors by their float forms:
//
//   c = add(a, b)   =>   c = quantize(add(dequantize(a), dequantize(b)))
//
// That is written out here, once for all ops and inside their bodies too.
// Leaves: ops that give the right result on the codes themselves, and products
// of two quantized tensors, which are summed in integers.
//===----------------------------------------------------------------------===//

#include "compiler/import/mlir/OpTable.h"
#include "compiler/import/stablehlo/Quantized.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

namespace pliant::text::hlo {

using llvm::StringRef;

/// Those of the operands and results that are quantized.
static llvm::SmallVector<Uniform> quantizedTypesOf(mlir::Operation *op) {
  llvm::SmallVector<Uniform> types;
  for (const mlir::TypeRange side :
       {mlir::TypeRange(op->getOperands()), mlir::TypeRange(op->getResults())})
    for (const mlir::Type type : side)
      if (std::optional<Uniform> uniform = Uniform::of(type))
        types.push_back(std::move(*uniform));
  return types;
}

/// Whether it hands its operands on, or deals with their types by itself.
static bool takesCodes(mlir::Operation *op) {
  const StringRef dialect = op->getName().getDialectNamespace();
  return !llvm::is_contained({"stablehlo", "chlo", "mhlo"}, dialect) || op->getNumRegions() > 0 ||
         llvm::is_contained({"bitcast_convert", "composite", "custom_call", "get_dimension_size",
                             "get_tuple_element", "optimization_barrier", "return", "tuple",
                             "uniform_dequantize", "uniform_quantize"},
                            op->getName().stripDialect());
}

/// Whether each element of its result is an operand's, under the same scale and zero point.
static bool movesCodes(mlir::Operation *op, llvm::SmallVector<Uniform> types) {
  const StringRef name = op->getName().stripDialect();
  if (types.size() < 2 || op->getNumResults() != 1 || !Uniform::of(op->getResultTypes().front()))
    return false;
  // These take the quantized axis along, to where the type of the result says.
  if (llvm::is_contained({"broadcast", "broadcast_in_dim", "dynamic_broadcast_in_dim",
                          "dynamic_reshape", "reshape", "transpose"},
                         name)) {
    types.front().axis = types.back().axis;
    return llvm::all_equal(types);
  }
  return llvm::all_equal(types) && !types.front().axis &&
         llvm::is_contained({"clamp", "concatenate", "dynamic_gather", "dynamic_pad",
                             "dynamic_slice", "dynamic_update_slice", "gather", "maximum",
                             "minimum", "pad", "real_dynamic_slice", "reverse", "select",
                             "set_dimension_size", "slice", "torch_index_select"},
                            name);
}

/// Products of wider codes could overflow even 64 bits.
static bool multipliesCodes(mlir::Operation *op, llvm::ArrayRef<Uniform> types) {
  return llvm::is_contained({"convolution", "dot", "dot_general", "dynamic_conv"},
                            op->getName().stripDialect()) &&
         types.size() == 3 && !types[0].axis && bitWidth(types[0].storage) <= 16 &&
         bitWidth(types[1].storage) <= 16;
}

/// Inserts an op that errors will take for `original`.
static mlir::Operation *insert(mlir::OpBuilder &builder, mlir::Operation *original, StringRef name,
                               mlir::Value operand, mlir::Type type) {
  return builder.create(
      original->getLoc(), builder.getStringAttr(name), operand, type,
      builder.getNamedAttr("pliant.place", builder.getStringAttr(placeOf(original))));
}

/// Gives `result` another type, from which the op `name` makes what its users expect.
static void retype(mlir::OpResult result, mlir::Type type, StringRef name) {
  mlir::OpBuilder builder(result.getContext());
  builder.setInsertionPointAfter(result.getOwner());
  mlir::Operation *converter = insert(builder, result.getOwner(), name, result, result.getType());
  result.replaceAllUsesExcept(converter->getResult(0), converter);
  result.setType(type);
}

/// The same tensor of floats. Null if `type` is no quantized tensor.
static mlir::Type expressedTypeOf(mlir::Type type) {
  auto tensor = mlir::dyn_cast<mlir::TensorType>(type);
  auto element = mlir::dyn_cast<mlir::quant::QuantizedType>(mlir::getElementTypeOrSelf(type));
  return tensor && element ? tensor.clone(element.getExpressedType()) : nullptr;
}

/// Its value is the codes, as integers that may lack the sign of their type.
static void expandConstant(mlir::Operation *op) {
  auto value = mlir::dyn_cast_if_present<mlir::ElementsAttr>(attributesOf(op).get("value"));
  const std::optional<Uniform> type =
      op->getNumResults() == 1 ? Uniform::of(op->getResultTypes().front()) : std::nullopt;
  if (!value || !type || !value.getElementType().isInteger(bitWidth(type->storage)))
    invalid("the value of a quantized constant must be its codes");
  retype(op->getResult(0), value.getType(), "stablehlo.bitcast_convert");
}

static void expand(mlir::Operation *op) {
  if (takesCodes(op))
    return;
  const llvm::SmallVector<Uniform> types = quantizedTypesOf(op);
  if (types.empty() || movesCodes(op, types) || multipliesCodes(op, types))
    return;
  if (op->getName().stripDialect() == "constant")
    return expandConstant(op);

  mlir::OpBuilder builder(op);
  for (mlir::OpOperand &operand : op->getOpOperands())
    if (const mlir::Type floats = expressedTypeOf(operand.get().getType()))
      operand.set(
          insert(builder, op, "stablehlo.uniform_dequantize", operand.get(), floats)->getResult(0));
  for (const mlir::OpResult result : op->getResults())
    if (const mlir::Type floats = expressedTypeOf(result.getType()))
      retype(result, floats, "stablehlo.uniform_quantize");
}

void expandQuantizedOps(mlir::ModuleOp module) {
  module.walk([](mlir::Operation *op) {
    try {
      expand(op);
    } catch (const CompileError &error) {
      throw error.at(placeOf(op));
    }
  });
}

} // namespace pliant::text::hlo
