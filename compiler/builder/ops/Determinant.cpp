//===- Determinant.cpp - Determinants -------------------------------------===//
#include "compiler/builder/ops/Determinant.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/LinearAlgebra.h"
#include "compiler/builder/ops/Reductions.h"

namespace pliant {

/// The factors of the determinant: the pivots, each negated if its row was swapped.
static Tensor signedPivots(const Tensor &x) {
  requireFloats(requireMinRank(x, 2, "the input"), "the input");
  requireEqual(x.dim(-2), x.dim(-1), "a matrix of {0} by {1} is not square");
  const LuFactors factors = factorLu(x);
  return generate(factors.swaps.shape(), [&](const Index &i) {
    const Scalar pivot = factors.packed.real.at(joined({i, i.back()}));
    return select(equal(factors.swaps.at(i), i.back()), pivot, -pivot);
  });
}

Tensor determinant(const Tensor &x) { return castLike(prod(signedPivots(x), {-1}), x); }

Tensors logDeterminant(const Tensor &x) {
  const Tensor pivots = signedPivots(x);
  const Tensor signs = map([](Scalar pivot) { return sign(pivot); }, pivots);
  return {castLike(prod(signs, {-1}), x), castLike(sum(log(abs(pivots)), {-1}), x)};
}

} // namespace pliant
