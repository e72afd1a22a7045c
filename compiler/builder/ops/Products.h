//===- Products.h - Matrix products ---------------------------------------===//
// These are plain formulas. Any sum of products runs on the tile kernels.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// Axes of the two operands, paired in order.
struct AxisPairs {
  Axes left, right;
};

/// The result has the batch axes, then the other axes of `a`, then those of `b`. Paired sizes are
/// checked to be equal. Elements are converted to `dtype`, though never narrowed before they are
/// summed.
Tensor contract(const Tensor &a, const Tensor &b, const AxisPairs &contracted,
                const AxisPairs &batch, DType dtype);

using Factors = std::pair<Scalar, Scalar>;

/// Inside a formula: sums the products of `factors`, which are elements of `a` and `b`, with the
/// conversions of `contract`.
Scalar sumOfProducts(llvm::ArrayRef<Size> extents, const Tensor &a, const Tensor &b, DType dtype,
                     llvm::function_ref<Factors(const Index &)> factors);

/// NumPy's `matmul`: vectors are allowed, and leading axes broadcast.
Tensor matmul(const Tensor &a, const Tensor &b);

} // namespace pliant
