//===- Contraction.cpp - A `pliant.contract`, in the terms of its stage ---===//

#include "compiler/ir/Contraction.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

static SmallVector<int64_t> axesOf(ValueRange index) {
  auto axes = llvm::map_to_vector(
      index, [](Value i) -> int64_t { return cast<BlockArgument>(i).getArgNumber(); });
  llvm::sort(axes);
  return axes;
}

/// One for each `Plane`, in order.
static constexpr std::array<StringLiteral, 6> kPlaneAttributes{
    kPackedAttribute, "packed_scales", "packed_zeros", "codebook", "codes", "scales"};

static StringRef attributeOf(Plane plane) { return kPlaneAttributes[static_cast<size_t>(plane)]; }

void markAs(ir::LoadOp load, Plane plane) {
  load->setAttr(attributeOf(plane), UnitAttr::get(load.getContext()));
}

bool readsPlane(Operation *op) {
  return llvm::any_of(kPlaneAttributes, [&](StringRef name) { return op->hasAttr(name); });
}

ir::LoadOp planeOf(ir::ContractOp sum, Plane plane) {
  for (ir::LoadOp load : sum.getOps<ir::LoadOp>())
    if (load->hasAttr(attributeOf(plane)))
      return load;
  return nullptr;
}

static constexpr StringLiteral kBits = "code_bits", kTerms = "terms_per_scale", kZero = "zero";

void setScaling(ir::ContractOp sum, const Scaling &scaling) {
  for (auto [name, value] : {std::pair(kBits, scaling.bits), std::pair(kTerms, scaling.terms),
                             std::pair(kZero, scaling.zero)})
    sum->setAttr(name, OpBuilder(sum).getI64IntegerAttr(value));
}

std::optional<Scaling> scalingOf(ir::ContractOp sum) {
  if (!sum->hasAttr(kBits))
    return std::nullopt;
  auto get = [&](StringRef name) { return sum->getAttrOfType<IntegerAttr>(name).getInt(); };
  return Scaling{.bits = get(kBits), .terms = get(kTerms), .zero = get(kZero)};
}

Contraction::Contraction(ir::ContractOp op)
    : stage(op.getParentOp()), sum(op), a(op.getA()), b(op.getB()), batch(axesOf(op.getBatch())),
      rows(axesOf(op.getRows())), columns(axesOf(op.getColumns())) {}

std::optional<Contraction> contractionOf(Operation *stage) {
  auto sums = stage->getRegion(0).getOps<ir::ContractOp>();
  return sums.empty() ? std::nullopt : std::optional(Contraction(*sums.begin()));
}

bool Contraction::isPacked() const { return static_cast<bool>(planeOf(sum, Plane::Words)); }

SmallVector<Value> Contraction::indexOf(ArrayRef<int64_t> axes) const {
  return llvm::map_to_vector(
      axes, [&](int64_t axis) -> Value { return stage->getRegion(0).getArgument(axis); });
}

SmallVector<Value> Contraction::sizesOf(ArrayRef<int64_t> axes) const {
  return llvm::map_to_vector(axes, [&](int64_t axis) { return stage->getOperand(axis); });
}

} // namespace pliant
