//===- LinearAlgebra.h - Triangles, factors and solves --------------------===//
// The last two axes hold the matrices, and those before are a batch.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Complex.h"

namespace pliant {

enum class Triangle : uint8_t { Lower, Upper };

/// Ones on the diagonal that lies `diagonal` columns right of the main one, and zeros elsewhere.
Tensor eye(const Size &rows, const Size &columns, DType dtype, const Size &diagonal = 0);
/// Zeros outside `triangle`, which reaches up to that diagonal and includes it.
Tensor keepTriangle(const Tensor &x, Triangle triangle, const Size &diagonal);

/// Reads only `triangle` of `a`, and fills only that of the result, which has zeros elsewhere.
/// A matrix that is not positive definite gives NaN.
Array cholesky(const Array &a, Triangle triangle);

struct TriangularSystem {
  Triangle triangle = Triangle::Lower;
  /// `a x = b`, and else `x a = b`.
  bool matrixOnLeft = true;
  /// The diagonal is not read, and counts as ones.
  bool unitDiagonal = false;
  /// Of `a`, before solving. `triangle` is said of `a` as it is given.
  bool transposed = false, conjugated = false;
};

Array solveTriangular(const Array &a, const Array &b, TriangularSystem system);

/// `a`, with its rows reordered, as the product of a lower and an upper triangle.
struct LuFactors {
  /// Both triangles. The lower has ones on its diagonal, which are left out.
  Array packed;
  /// i64, [batch..., step]: the row that changes places with row `step`, in that order.
  Tensor swaps;
};

/// By elimination with partial pivoting, in f64 or c128, which is also the factors' dtype. A
/// singular matrix leaves a 0 on the diagonal.
LuFactors factorLu(const Array &a);
/// For each of `rows` rows of the product, the row of the matrix that it is. Checks the swaps.
Tensor rowOrder(const Tensor &swaps, const Size &rows);
/// Solves `a x = b`, or with `transposed` the system of the transpose of `a`. The factors and `b`
/// have one dtype and one batch.
Array solveLu(const LuFactors &a, const Array &b, bool transposed = false);

/// The last two axes change places.
Array transposed(const Array &x);
Array conjugated(const Array &x);

} // namespace pliant
