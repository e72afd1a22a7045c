//===- Dialect.cpp - What the rows of TOSA's ops share --------------------===//
#include "compiler/import/tosa/Dialect.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/Quantization.h"
#include "compiler/import/mlir/Syntax.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace pliant::text::tosa {

using namespace mlir::tosa;

void addDialects(mlir::DialectRegistry &registry) { registry.insert<TosaDialect>(); }

Ops dialectOps() {
  Ops ops;
  for (const auto family : {elementwiseOps, layoutOps, reductionOps, shapeOps, windowOps})
    llvm::append_range(ops, family());
  return ops;
}

/// A rescale's verifier takes a dynamic number of channels for a size, which then differs from that
/// of its multiplier. It passes over an input that has no rank, and the row checks the sizes.
void prepareForVerifiers(mlir::ModuleOp module) {
  module.walk([](RescaleOp op) {
    auto type = op->getNumOperands() == 0
                    ? nullptr
                    : mlir::dyn_cast<mlir::RankedTensorType>(op->getOperand(0).getType());
    if (!type || type.getRank() == 0 || !type.isDynamicDim(type.getRank() - 1))
      return;
    op->getContext()->loadDialect<mlir::tensor::TensorDialect>();
    mlir::OpBuilder builder(op);
    const mlir::Type unranked = mlir::UnrankedTensorType::get(type.getElementType());
    op->setOperand(0,
                   mlir::tensor::CastOp::create(builder, op.getLoc(), unranked, op->getOperand(0)));
  });
}

/// Whether what `op` computes could depend on an integer's width being 48 and not 64.
static bool needsExactWidth(mlir::Operation *op) {
  const auto is48 = [](mlir::Type type) { return mlir::getElementTypeOrSelf(type).isInteger(48); };
  return !llvm::is_contained({"func", "tensor", "tosa"}, op->getName().getDialectNamespace()) &&
         (llvm::any_of(op->getOperandTypes(), is48) || llvm::any_of(op->getResultTypes(), is48));
}

/// TOSA ignores the scales of a quantized type. A converter that reshapes a tensor with one for
/// each channel may therefore leave them on the wrong axis, which must not be an error.
static void dropScales(mlir::OpResult result) {
  const auto isTosa = [](mlir::Operation *op) {
    return mlir::isa_and_present<TosaDialect>(op->getDialect());
  };
  auto type = mlir::dyn_cast<mlir::TensorType>(result.getType());
  auto codes =
      mlir::dyn_cast<mlir::quant::UniformQuantizedPerAxisType>(mlir::getElementTypeOrSelf(result));
  if (type && codes && isTosa(result.getOwner()) && llvm::all_of(result.getUsers(), isTosa))
    result.setType(type.clone(mlir::IntegerType::get(
        type.getContext(), codes.getStorageTypeIntegralWidth(),
        codes.isSigned() ? mlir::IntegerType::Signless : mlir::IntegerType::Unsigned)));
}

void replaceTypes(mlir::ModuleOp module) {
  if (!module.getContext()->getLoadedDialect<TosaDialect>())
    return;
  module.walk([](mlir::Operation *op) {
    if (needsExactWidth(op))
      unsupported("{0}: the element type i48 is supported only in TOSA's ops", placeOf(op));
    llvm::for_each(op->getResults(), dropScales);
  });

  const mlir::Type i64 = mlir::IntegerType::get(module.getContext(), 64);
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](shapeType shape) { return mlir::RankedTensorType::get({shape.getRank()}, i64); });
  replacer.addReplacement(
      [&](mlir::IntegerType type) { return type.isInteger(48) ? i64 : mlir::Type(type); });
  // The data of an attribute has to fit its type, so neither is replaced without the other.
  replacer.addReplacement([&](mlir::TypedAttr value) {
    auto dense = mlir::dyn_cast<mlir::DenseIntElementsAttr>(value);
    if (dense && dense.getElementType().isInteger(48))
      value = dense.mapValues(i64, [](const llvm::APInt &number) { return number.sext(64); });
    return std::pair<mlir::Attribute, mlir::WalkResult>(value, mlir::WalkResult::skip());
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

bool ignoresNaN(const Node &node) {
  auto mode = mlir::cast_if_present<NanPropagationModeAttr>(node.find("nan_mode"));
  return mode && mode.getValue() == NanPropagationMode::IGNORE;
}

bool isBilinear(const Node &node) {
  return mlir::cast<ResizeModeAttr>(node.attribute("mode")).getValue() == ResizeMode::BILINEAR;
}

/// The result of a single rounding is among those that INEXACT_ROUND allows.
Roundings roundingsOf(const Node &node) {
  const RoundingMode mode =
      mlir::cast<RoundingModeAttr>(node.attribute("rounding_mode")).getValue();
  return mode == RoundingMode::DOUBLE_ROUND ? Roundings::Two : Roundings::One;
}

Scalar zeroPoint(const Node &node, int64_t operand) {
  const Scalar zero = node.scalar(operand);
  if (isFloat(zero.dtype()))
    check(equal(cast(zero, atLeastF32(zero.dtype())), 0), "the zero point of floats must be 0");
  return zero;
}

Tensor centeredOperand(const Node &node, int64_t codes, int64_t zero) {
  const Tensor x = node.tensor(codes);
  const Scalar point = zeroPoint(node, zero);
  if (isFloat(x.dtype()))
    return x;
  return bitWidth(x.dtype()) > 32 ? x - point : centered(x, full({}, point));
}

Sizes shapeOperand(const Node &node, int64_t operand, int64_t count) {
  Sizes sizes = node.sizes(operand);
  if (std::ssize(sizes) != count)
    invalid("operand {0} has {1} sizes, but needs {2}", operand, sizes.size(), count);
  return sizes;
}

} // namespace pliant::text::tosa
