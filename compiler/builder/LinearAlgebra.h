//===- LinearAlgebra.h - Triangles, factors and solves --------------------===//
// The last two axes hold the matrices, and those before are a batch.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/Complex.h"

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

} // namespace pliant
