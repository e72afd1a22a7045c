//===- PairedAxes.cpp - The axes of a product's operands, by their roles --===//
#include "compiler/builder/ops/PairedAxes.h"

#include "compiler/builder/core/Views.h"

namespace pliant {

ProductOperand::ProductOperand(const Tensor &tensor, const Axes &batchAxes,
                               const Axes &contractedAxes)
    : tensor(tensor) {
  for (int64_t axis : llvm::concat<const int64_t>(batchAxes, contractedAxes))
    order.push_back(tensor.axis(axis));
  Axes paired = normalizeAxes(order, tensor.rank());
  for (auto [axis, size] : llvm::enumerate(tensor.shape()))
    if (!llvm::is_contained(paired, axis)) {
      order.push_back(static_cast<int64_t>(axis));
      free.push_back(size);
    }
}

Scalar ProductOperand::at(llvm::ArrayRef<Size> batch, llvm::ArrayRef<Size> contracted,
                          llvm::ArrayRef<Size> own) const {
  Index index(order.size());
  for (auto [axis, i] : llvm::zip(order, llvm::concat<const Size>(batch, contracted, own)))
    index[axis] = i;
  return tensor.at(index);
}

Shape pairedSizes(const Tensor &a, const Tensor &b, const AxisPairs &pairs,
                  const std::string &role) {
  if (pairs.left.size() != pairs.right.size())
    invalid("the operands have {0} and {1} {2} axes", pairs.left.size(), pairs.right.size(), role);
  Shape sizes;
  for (auto [left, right] : llvm::zip_equal(pairs.left, pairs.right))
    sizes.push_back(
        requireEqual(a.dim(left), b.dim(right),
                     "the " + role + " sizes differ: {0} on the left, {1} on the right"));
  return sizes;
}

} // namespace pliant
