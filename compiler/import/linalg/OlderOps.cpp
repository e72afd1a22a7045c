//===- OlderOps.cpp - Upstream ops as earlier releases wrote them ---------===//
// An op that MLIR has dropped is registered again under its name, with a parser
// that makes today's op of it. Nothing after the parser knows of it.
//===----------------------------------------------------------------------===//

#include "compiler/import/mlir/Syntax.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringMap.h"

namespace pliant::text::upstream {

namespace arith = mlir::arith;
namespace linalg = mlir::linalg;
namespace math = mlir::math;
namespace tensor = mlir::tensor;
using llvm::SmallVector;
using llvm::StringRef;
using mlir::failure;
using mlir::OpAsmParser;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::success;
using mlir::Value;

//===----------------------------------------------------------------------===//
// Parsers
//===----------------------------------------------------------------------===//

template <typename Successor>
static void rename(OperationState &op) {
  const StringRef name = Successor::getOperationName();
  op.getContext()->getOrLoadDialect(name.split('.').first);
  op.name = mlir::OperationName(name, op.getContext());
}

template <typename Successor>
static ParseResult parseRenamed(OpAsmParser &parser, OperationState &op) {
  rename<Successor>(op);
  return Successor::parse(parser, op);
}

template <typename Product, unsigned kOperand>
static ParseResult parseTransposed(OpAsmParser &parser, OperationState &op) {
  if (parseRenamed<Product>(parser, op))
    return failure();
  SmallVector<mlir::AffineMap> maps = Product::getDefaultIndexingMaps(op.getContext());
  auto axes = llvm::to_vector(llvm::seq(maps[kOperand].getNumResults()));
  std::swap(axes.end()[-1], axes.end()[-2]);
  maps[kOperand] = maps[kOperand].getSubMap(axes);
  op.attributes.set("indexing_maps", parser.getBuilder().getAffineMapArrayAttr(maps));
  return success();
}

/// The result of the function that `linalg.elemwise_unary` or `_binary` calls `name`, or null.
static Value applyFunction(mlir::OpBuilder &builder, mlir::Location location, StringRef name,
                           SmallVector<Value> operands) {
  struct Ops {
    StringRef onFloats, onIntegers;
  };
  static const llvm::StringMap<Ops> kOps = {
      {"abs", {"math.absf"}},
      {"add", {"arith.addf", "arith.addi"}},
      {"ceil", {"math.ceil"}},
      {"div", {"arith.divf", "arith.divsi"}},
      {"div_unsigned", {"", "arith.divui"}},
      {"erf", {"math.erf"}},
      {"exp", {"math.exp"}},
      {"floor", {"math.floor"}},
      {"log", {"math.log"}},
      {"max_signed", {"arith.maximumf", "arith.maxsi"}},
      {"max_unsigned", {"arith.maximumf", "arith.maxui"}},
      {"min_signed", {"arith.minimumf", "arith.minsi"}},
      {"min_unsigned", {"arith.minimumf", "arith.minui"}},
      {"mul", {"arith.mulf", "arith.muli"}},
      {"negf", {"arith.negf"}},
      {"powf", {"math.powf"}},
      {"reciprocal", {"arith.divf"}},
      {"round", {"math.round"}},
      {"rsqrt", {"math.rsqrt"}},
      {"sqrt", {"math.sqrt"}},
      {"square", {"arith.mulf"}},
      {"sub", {"arith.subf", "arith.subi"}},
      {"tanh", {"math.tanh"}},
  };
  const Value x = operands.front();
  const mlir::Type type = x.getType();
  StringRef op = type.isFloat() ? kOps.lookup(name).onFloats : kOps.lookup(name).onIntegers;
  if (op.empty())
    return {};
  if (name == "add" && type.isInteger(1))
    op = "arith.ori";
  if (name == "square")
    operands = {x, x};
  if (name == "reciprocal")
    operands = {arith::ConstantOp::create(builder, location, builder.getOneAttr(type)), x};
  return builder.create(location, builder.getStringAttr(op), operands, type)->getResult(0);
}

/// `{fun = ..., cast = ...} ins(...) outs(...) -> T`. Each input is converted to the result's type,
/// and one of rank 0 is broadcast.
template <size_t kInputs>
static ParseResult parseElementwise(OpAsmParser &parser, OperationState &op) {
  mlir::NamedAttrList attributes;
  SmallVector<Value> inputs, outputs;
  SmallVector<mlir::Type> results;
  if (parser.parseOptionalAttrDict(attributes) || parser.parseKeyword("ins") ||
      parseTypedOperands(parser, inputs) || parser.parseKeyword("outs") ||
      parseTypedOperands(parser, outputs) || parser.parseArrowTypeList(results))
    return failure();
  const auto holdsReals = [](Value x) { return mlir::getElementTypeOrSelf(x).isIntOrFloat(); };
  if (inputs.size() != kInputs || outputs.size() != 1 ||
      !llvm::all_of(llvm::concat<Value>(inputs, outputs), holdsReals))
    return parser.emitError(parser.getNameLoc())
           << "needs " << kInputs << " in `ins` and 1 in `outs`, of integers or floats";

  StringRef function = kInputs == 1 ? "exp" : "add";
  if (auto unary = mlir::dyn_cast_if_present<linalg::UnaryFnAttr>(attributes.get("fun")))
    function = stringifyEnum(unary.getValue());
  if (auto binary = mlir::dyn_cast_if_present<linalg::BinaryFnAttr>(attributes.get("fun")))
    function = stringifyEnum(binary.getValue());
  auto cast = mlir::dyn_cast_if_present<linalg::TypeFnAttr>(attributes.get("cast"));
  const bool isUnsigned = cast && cast.getValue() == linalg::TypeFn::cast_unsigned;

  const auto rankOf = [](Value x) {
    auto type = mlir::dyn_cast<mlir::RankedTensorType>(x.getType());
    return type ? type.getRank() : 0;
  };
  mlir::OpBuilder builder(op.getContext());
  const int64_t rank = rankOf(outputs[0]);
  SmallVector<mlir::AffineMap> maps;
  for (const Value x : llvm::concat<Value>(inputs, outputs))
    maps.push_back(rankOf(x) == 0 ? mlir::AffineMap::get(rank, 0, op.getContext())
                                  : builder.getMultiDimIdentityMap(rank));

  Value result;
  const auto buildBody = [&](mlir::OpBuilder &body, mlir::Location at, mlir::ValueRange elements) {
    SmallVector<Value> converted;
    for (const Value x : elements.drop_back())
      converted.push_back(
          mlir::convertScalarToDtype(body, at, x, elements.back().getType(), isUnsigned));
    if ((result = applyFunction(body, at, function, converted)))
      linalg::YieldOp::create(body, at, result);
  };
  rename<linalg::GenericOp>(op);
  linalg::GenericOp::build(builder, op, results, inputs, outputs, maps,
                           SmallVector(rank, mlir::utils::IteratorType::parallel), buildBody);
  if (!result)
    return parser.emitError(parser.getNameLoc()) << "cannot apply " << function << " to this type";
  return success();
}

//===----------------------------------------------------------------------===//
// Registration
//===----------------------------------------------------------------------===//

namespace {

struct Dropped {
  llvm::StringLiteral name;
  ParseResult (*parse)(OpAsmParser &, OperationState &);
};

constexpr std::array kDropped = {
    Dropped{"arith.maxf", parseRenamed<arith::MaximumFOp>},
    Dropped{"arith.minf", parseRenamed<arith::MinimumFOp>},
    Dropped{"linalg.batch_matmul_transpose_a", parseTransposed<linalg::BatchMatmulOp, 0>},
    Dropped{"linalg.batch_matmul_transpose_b", parseTransposed<linalg::BatchMatmulOp, 1>},
    Dropped{"linalg.elemwise_binary", parseElementwise<2>},
    Dropped{"linalg.elemwise_unary", parseElementwise<1>},
    Dropped{"linalg.matmul_transpose_a", parseTransposed<linalg::MatmulOp, 0>},
    Dropped{"linalg.matmul_transpose_b", parseTransposed<linalg::MatmulOp, 1>},
    Dropped{"math.abs", parseRenamed<math::AbsFOp>},
    Dropped{"tensor.pack", parseRenamed<linalg::PackOp>},
    Dropped{"tensor.unpack", parseRenamed<linalg::UnPackOp>},
};

/// MLIR wants a class for each op.
template <size_t kRow>
struct DroppedOp : mlir::Op<DroppedOp<kRow>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(DroppedOp)
  using mlir::Op<DroppedOp>::Op;

  static StringRef getOperationName() { return kDropped[kRow].name; }
  static llvm::ArrayRef<StringRef> getAttributeNames() { return {}; }
  static ParseResult parse(OpAsmParser &parser, OperationState &op) {
    return kDropped[kRow].parse(parser, op);
  }

  static void addIfOf(mlir::Dialect &dialect) {
    if (getOperationName().split('.').first == dialect.getNamespace())
      mlir::RegisteredOperationName::insert<DroppedOp>(dialect);
  }
};

} // namespace

template <typename Dialect>
static void addDropped(mlir::MLIRContext *, Dialect *dialect) {
  [&]<size_t... kRows>(std::index_sequence<kRows...>) {
    (DroppedOp<kRows>::addIfOf(*dialect), ...);
  }(std::make_index_sequence<kDropped.size()>());
}

void addOlderOps(mlir::DialectRegistry &registry) {
  registry.addExtension(addDropped<arith::ArithDialect>);
  registry.addExtension(addDropped<linalg::LinalgDialect>);
  registry.addExtension(addDropped<math::MathDialect>);
  registry.addExtension(addDropped<tensor::TensorDialect>);
}

//===----------------------------------------------------------------------===//
// Ops that have gained something
//===----------------------------------------------------------------------===//
// None has been verified yet, and what is wrong with one is left to its verifier.

/// Each group of axes may have one dynamic size, which is what the static ones leave.
static mlir::LogicalResult inferOutputShape(tensor::ExpandShapeOp op) {
  auto source = mlir::dyn_cast<mlir::RankedTensorType>(op->getOperand(0).getType());
  auto result = mlir::dyn_cast<mlir::RankedTensorType>(op->getResult(0).getType());
  if (!source || !result || !op.getReassociationAttr() ||
      (op.getStaticOutputShapeAttr() && !op.getStaticOutputShape().empty()))
    return success();
  mlir::OpBuilder builder(op);
  llvm::ArrayRef<int64_t> rest = result.getShape();
  for (const auto [axis, group] : llvm::enumerate(op.getReassociation())) {
    auto axes = mlir::dyn_cast<mlir::ArrayAttr>(group);
    if (!axes || axes.size() > rest.size())
      break;
    int64_t known = 1, open = 0;
    for (const int64_t size : rest.take_front(axes.size()))
      if (mlir::ShapedType::isDynamic(size))
        ++open;
      else
        known = llvm::SaturatingMultiply<uint64_t>(known, size);
    rest = rest.drop_front(axes.size());
    if (open > 1 || (open == 1 && known <= 0))
      return op.emitOpError("needs an output_shape to tell how to split dimension ") << axis;
    if (open == 1)
      op.getOutputShapeMutable().append(
          arith::DivUIOp::create(builder, op.getLoc(),
                                 tensor::DimOp::create(builder, op.getLoc(), op.getSrc(), axis),
                                 arith::ConstantIndexOp::create(builder, op.getLoc(), known))
              .getResult());
  }
  op.setStaticOutputShape(result.getShape());
  return success();
}

/// Before MLIR 22, the body had no argument for the output.
static void addOutputArgument(linalg::MapOp op) {
  if (op->getNumRegions() == 1 && !op.getMapper().empty() &&
      op.getMapper().getNumArguments() + 1 == op->getNumOperands())
    op.getMapper().addArgument(mlir::getElementTypeOrSelf(op->getOperands().back()), op.getLoc());
}

mlir::LogicalResult completeOlderOps(mlir::Operation *module) {
  module->walk(addOutputArgument);
  const auto complete = [](tensor::ExpandShapeOp op) -> mlir::WalkResult {
    const bool isOlder = op->getNumOperands() == 1 && op->getNumResults() == 1;
    return isOlder ? inferOutputShape(op) : success();
  };
  return failure(module->walk(complete).wasInterrupted());
}

} // namespace pliant::text::upstream
