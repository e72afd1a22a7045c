//===- LinalgOps.cpp - Factors, inverses and linear systems ---------------===//
// An op whose name ends in "_ex" also returns LAPACK's `info` for each matrix: 0,
// or the step that failed, counted from 1. Any other op fails instead.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Determinant.h"
#include "compiler/builder/ops/LinearAlgebra.h"
#include "compiler/import/torch/OpTable.h"

namespace pliant::torch {

static constexpr const char *kSingular = "the matrix is singular";
static constexpr const char *kIndefinite = "the matrix is not positive definite";

static Triangle triangleOf(bool isUpper) { return isUpper ? Triangle::Upper : Triangle::Lower; }

static Shape batchOf(const Array &x) {
  return firstOf(requireMinRank(x.real, 2, "each operand").shape(), x.rank() - 2);
}

static Array spreadOver(const Shape &batch, const Array &x) {
  return x.each(
      [&](const Tensor &part) { return broadcastTo(part, joined({batch, x.dim(-2), x.dim(-1)})); });
}

/// Both, with their batches broadcast together.
static std::pair<Array, Array> paired(const Array &a, const Array &b) {
  Shape batch = broadcastShapes({batchOf(a), batchOf(b)});
  return {spreadOver(batch, a), spreadOver(batch, b)};
}

static Array identityLike(const Array &a) {
  return spreadOver(batchOf(a), cast(Array(eye(a.dim(-2), a.dim(-2), a.real.dtype())), a.dtype()));
}

//===----------------------------------------------------------------------===//
// Failures
//===----------------------------------------------------------------------===//

/// The `info` of a factor, in which `fails` picks out the bad elements of the diagonal.
static Tensor infoOf(const Array &factor, Scalar (*fails)(const Number &)) {
  Size steps = min(factor.dim(-2), factor.dim(-1));
  return generate(batchOf(factor), [&](const Index &batch) {
    Scalar first = foldOver({steps}, steps, [&](const Index &k, Scalar sofar) {
      return min(sofar, select(fails(factor.at(joined({batch, k, k}))), k[0], steps));
    });
    return cast(select(first < steps, first + 1, 0), DType::I32);
  });
}

static Tensor infoOf(const LuFactors &factors) {
  return infoOf(factors.packed, [](const Number &z) { return equal(z, zeroOf(z.dtype())); });
}

static void requireSuccess(const Tensor &info, const std::string &message) {
  check(~largest(notEqual(info, 0), axesFrom(0, info)).item(), message);
}

/// The last result of `import` is the `info`.
static Import failing(const Import &import, const char *message) {
  return [=](Call &call) {
    Results results = import(call);
    requireSuccess(results.values.back().tensor(), message);
    return results;
  };
}

/// The same, if the flag `check_errors` says so.
static Import failingIf(size_t flagAt, const Import &import, const char *message) {
  return [=](Call &call) { return (call.flag(flagAt) ? failing(import, message) : import)(call); };
}

/// `(info, api_name, is_matrix)`
static Results checkErrors(Call &call) {
  llvm::StringRef name = call.value(1).text();
  requireSuccess(call.tensor(0), name.contains("cholesky") ? kIndefinite : kSingular);
  return {};
}

//===----------------------------------------------------------------------===//
// Triangles and Cholesky factors
//===----------------------------------------------------------------------===//

/// `(self, B, upper, left, unitriangular)`
static Array solveTriangle(Call &call) {
  auto [a, b] = paired(call.array(0), call.array(1));
  return solveTriangular(a, b, {triangleOf(call.flag(2)), call.flag(3), call.flag(4)});
}

/// `(B, A, upper, transpose, unitriangular)`. The second result is a copy of `A`.
static Values triangularSolve(Call &call) {
  auto [b, a] = paired(call.array(0), call.array(1));
  return {solveTriangular(a, b, {triangleOf(call.flag(2)), true, call.flag(4), call.flag(3)}), a};
}

static Values choleskyFactor(Call &call) {
  Array factor = cholesky(call.array(0), triangleOf(call.flag(1)));
  return {factor, infoOf(factor, [](const Number &z) { return ~(z.real > 0); })};
}

/// Solves the system of the matrix that has this Cholesky factor.
static Array solveCholesky(const Array &factor, bool isUpper, const Array &given) {
  auto [a, x] = paired(factor, given);
  for (bool isAdjoint : {isUpper, !isUpper})
    x = solveTriangular(
        a, x, {.triangle = triangleOf(isUpper), .transposed = isAdjoint, .conjugated = isAdjoint});
  return x;
}

static Array choleskyInverse(Call &call) {
  Array factor = call.array(0);
  requireSuccess(infoOf(LuFactors{factor, {}}), kSingular);
  return solveCholesky(factor, call.flag(1), identityLike(factor));
}

//===----------------------------------------------------------------------===//
// LU factors
//===----------------------------------------------------------------------===//

// PyTorch's pivots are i32, and count from 1.
static Tensor pivotsOf(const LuFactors &factors) { return cast(factors.swaps + 1, DType::I32); }
static Tensor swapsOf(const Tensor &pivots) {
  return cast(requireIntegers(requireMinRank(pivots, 1, "the pivots"), "the pivots"), DType::I64) -
         1;
}

/// `(A, pivot)`
static Values luFactor(Call &call) {
  if (!call.flag(1))
    unsupported("LU factors without pivoting are not supported");
  LuFactors factors = factorLu(call.array(0));
  return {cast(factors.packed, call.array(0).dtype()), pivotsOf(factors), infoOf(factors)};
}

/// P, L and U.
static Values unpackLu(const Array &packed, const Tensor &pivots) {
  Shape batch = batchOf(packed);
  Size rows = packed.dim(-2), steps = min(rows, packed.dim(-1));
  Tensor order =
      rowOrder(requireShape(swapsOf(pivots), joined({batch, steps}), "the pivots"), rows);
  Array permutation = generate(joined({batch, rows, rows}), [&](const Index &i) {
    int64_t rowAxis = std::ssize(batch);
    return equal(order.at(erased(i, rowAxis)), i[rowAxis]);
  });
  Array lower = packed.each(
      [&](const Tensor &x) { return keepTriangle(narrow(x, -1, 0, steps), Triangle::Lower, -1); });
  lower.real = lower.real + eye(rows, steps, lower.real.dtype());
  Array upper = packed.each(
      [&](const Tensor &x) { return keepTriangle(narrow(x, -2, 0, steps), Triangle::Upper, 0); });
  return {cast(permutation, packed.dtype()), lower, upper};
}

static Values luTriangles(Call &call) {
  Values factors = luFactor(call);
  return unpackLu(factors[0].array(), factors[1].tensor());
}

/// `(LU, pivots, unpack_data, unpack_pivots)`. What is not asked for is empty.
static Values luUnpack(Call &call) {
  Array packed = call.array(0);
  Shape shape = joined({batchOf(packed), min(packed.dim(-2), packed.dim(-1))});
  Values results = unpackLu(packed, call.flag(3) ? call.tensor(1) : full(shape, Size(1)));
  Array nothing = full({0}, zeroOf(packed.dtype()));
  if (!call.flag(3))
    results[0] = nothing;
  if (!call.flag(2))
    results[1] = results[2] = nothing;
  return results;
}

/// `a x = b` if `isLeft`, and else `x a = b`. With `isAdjoint`, `a` stands for its adjoint.
static Array solveWith(const LuFactors &factors, const Array &given, bool isLeft, bool isAdjoint) {
  auto [packed, b] = paired(factors.packed, isLeft ? given : transposed(given));
  LuFactors spread{isAdjoint ? conjugated(packed) : packed,
                   broadcastTo(factors.swaps, firstOf(packed.shape(), packed.rank() - 1))};
  Array x = cast(solveLu(spread, cast(b, packed.dtype()), isLeft == isAdjoint), given.dtype());
  return isLeft ? x : transposed(x);
}

/// `(LU, pivots, B, left, adjoint)`
static Array luSolve(Call &call) {
  return solveWith({call.array(0), swapsOf(call.tensor(1))}, call.array(2), call.flag(3),
                   call.flag(4));
}

static Values inverse(Call &call) {
  Array a = call.array(0);
  LuFactors factors = factorLu(a);
  return {solveWith(factors, identityLike(a), true, false), infoOf(factors)};
}

/// Whether `B` holds one vector for each matrix of `A`, and not matrices.
static bool solvesForVectors(Call &call) {
  Array a = call.array(0), b = call.array(1);
  if (b.rank() == 1 || b.rank() != a.rank() - 1)
    return b.rank() == 1;
  if (call.expected.shape)
    return std::ssize(*call.expected.shape) == b.rank();
  Scalar fits = true;
  for (int64_t axis = 0; axis < b.rank(); ++axis)
    fits = fits & equal(a.dim(axis), b.dim(axis));
  return call.decide(fits);
}

/// `(A, B, left)`. Between the solution and the `info` come the factors and the pivots.
static Values solve(Call &call) {
  Array a = call.array(0), b = call.array(1);
  if (a.dtype() != b.dtype())
    invalid("the matrix is {0}, but the right-hand side {1}", a.str(), b.str());
  bool forVectors = solvesForVectors(call);
  if (forVectors)
    b = b.each([](const Tensor &part) { return unsqueeze(part, {-1}); });
  LuFactors factors = factorLu(a);
  Array x = solveWith(factors, b, call.flag(2), false);
  if (forVectors)
    x = x.each([](const Tensor &part) { return squeeze(part, {-1}); });
  return {x, cast(factors.packed, a.dtype()), pivotsOf(factors), infoOf(factors)};
}

static Values solveOnly(Call &call) {
  Values results = solve(call);
  return {results.front(), results.back()};
}

/// The forms with a leading underscore also return the factors and the pivots.
static Values withFactors(const Tensors &results, const Tensor &a) {
  LuFactors factors = factorLu(a);
  Values all(results.begin(), results.end());
  all.insert(all.end(), {castLike(factors.packed.real, a), pivotsOf(factors)});
  return all;
}

Ops linalgOps() {
  return {
      {"linalg_solve_triangular", solveTriangle},
      {"triangular_solve", triangularSolve},
      {"linalg_cholesky", failing(choleskyFactor, kIndefinite)},
      {"linalg_cholesky_ex", failingIf(2, choleskyFactor, kIndefinite)},
      {"cholesky_solve",
       [](Call &call) { return solveCholesky(call.array(1), call.flag(2), call.array(0)); }},
      {"cholesky_inverse", choleskyInverse},

      {"linalg_lu_factor", failing(luFactor, kSingular)},
      {"linalg_lu_factor_ex", failingIf(2, luFactor, kSingular)},
      {"linalg_lu", luTriangles},
      {"lu_unpack", luUnpack},
      {"linalg_lu_solve", luSolve},
      {"linalg_inv inverse", failing(inverse, kSingular)},
      {"linalg_inv_ex", failingIf(1, inverse, kSingular)},
      {"linalg_solve", failing(solveOnly, kSingular)},
      {"linalg_solve_ex", failingIf(3, solveOnly, kSingular)},
      {"_linalg_solve_ex", failingIf(3, solve, kSingular)},
      {"linalg_det _linalg_det",
       [](Call &call) { return withFactors({determinant(call.tensor(0))}, call.tensor(0)); }},
      {"linalg_slogdet _linalg_slogdet",
       [](Call &call) { return withFactors(logDeterminant(call.tensor(0)), call.tensor(0)); }},
      {"_linalg_check_errors", checkErrors},
  };
}

} // namespace pliant::torch
