//===- LinearAlgebra.cpp - Triangles, factors and solves ------------------===//
// Views reduce every case to the lower triangle on the left.
//===----------------------------------------------------------------------===//

#include "compiler/builder/LinearAlgebra.h"
#include "compiler/builder/Control.h"
#include "compiler/builder/Operands.h"
#include "compiler/builder/Views.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

Tensor eye(const Size &rows, const Size &columns, DType dtype, const Size &diagonal) {
  return generate({rows, columns},
                  [&](const Index &i) { return cast(equal(i[1] - i[0], diagonal), dtype); });
}

Tensor keepTriangle(const Tensor &x, Triangle triangle, const Size &diagonal) {
  return generate(requireMinRank(x, 2, "the input").shape(), [&](const Index &i) {
    const Size offset = i.back() - i[x.rank() - 2];
    return select(triangle == Triangle::Upper ? offset >= diagonal : offset <= diagonal, x.at(i),
                  0);
  });
}

static Array transposed(const Array &x) {
  return x.each([](const Tensor &part) { return moveAxis(part, -1, -2); });
}

static Array conjugated(const Array &x) {
  return {x.real, x.isComplex() ? -x.imaginary : Tensor()};
}

static Array reversed(const Array &x, llvm::ArrayRef<int64_t> axes) {
  return x.each([&](const Tensor &part) { return reverse(part, axes); });
}

static Array widened(const Array &x, llvm::StringRef what) {
  requireMinRank(requireFloats(x.real, what), 2, what);
  return bitWidth(x.dtype()) < 32 ? cast(x, DType::F32) : x;
}

static Size orderOf(const Array &a) {
  return requireEqual(a.dim(-2), a.dim(-1), "the matrix is {0} by {1}, but must be square");
}

static Number read(llvm::ArrayRef<Buffer> parts, const Index &index) {
  return Number::of(llvm::map_to_vector(parts, [&](const Buffer &x) { return x.read(index); }));
}

static void write(llvm::ArrayRef<Buffer> parts, const Index &index, const Number &element) {
  for (auto [buffer, part] : llvm::zip_equal(parts, element.parts()))
    buffer.write(index, part);
}

/// `start`, less `term(k)` for each `k` below `count`.
static Number subtractAll(const Number &start, const Size &count,
                          llvm::function_ref<Number(const Size &)> term) {
  return Number::of(forRange(0, count, start.parts(), [&](const Size &k, const Scalars &rest) {
    return (Number::of(rest) - term(k)).parts();
  }));
}

Array cholesky(const Array &given, Triangle triangle) {
  const Array a = widened(given, "the matrix");
  // The transpose of the upper factor is the lower factor of the transpose.
  if (triangle == Triangle::Upper)
    return transposed(cholesky(transposed(given), Triangle::Lower));

  const Size order = orderOf(a);
  const auto factorize = [&](const Index &batch, llvm::ArrayRef<Buffer> l) {
    const auto at = [&](const Size &row, const Size &column) {
      return joined({batch, row, column});
    };
    const auto remainder = [&](const Size &i, const Size &j) {
      return subtractAll(a.at(at(i, j)), j, [&](const Size &k) {
        return read(l, at(i, k)) * conjugate(read(l, at(j, k)));
      });
    };
    forEach(0, order, [&](const Size &i) {
      forEach(0, i,
              [&](const Size &j) { write(l, at(i, j), remainder(i, j) / l[0].read(at(j, j))); });
      l[0].write(at(i, i), sqrt(remainder(i, i).real));
    });
  };
  const Array blank = a.each([](const Tensor &part) { return zeros(part.shape(), part.dtype()); });
  return cast(Array::of(update(blank.parts(), firstOf(a.shape(), a.rank() - 2), factorize)),
              given.dtype());
}

/// Solves `a x = b` for each row of `b`, so that both are read along their rows.
static Array substituteForward(const Array &a, const Array &b, bool unitDiagonal) {
  const Size order =
      requireEqual(orderOf(a), b.dim(-1), "the matrix has order {0}, but the right-hand side {1}");
  requireShape(a.real, joined({firstOf(b.shape(), b.rank() - 2), order, order}), "the matrix");
  const auto solve = [&](const Index &row, llvm::ArrayRef<Buffer> x) {
    const llvm::ArrayRef<Size> batch = llvm::ArrayRef(row).drop_back();
    forEach(0, order, [&](const Size &i) {
      const Number rest = subtractAll(read(x, joined({row, i})), i, [&](const Size &k) {
        return a.at(joined({batch, i, k})) * read(x, joined({row, k}));
      });
      write(x, joined({row, i}), unitDiagonal ? rest : rest / a.at(joined({batch, i, i})));
    });
  };
  return Array::of(update(b.parts(), firstOf(b.shape(), b.rank() - 1), solve));
}

Array solveTriangular(const Array &matrix, const Array &given, TriangularSystem system) {
  if (matrix.dtype() != given.dtype())
    invalid("the matrix is {0}, but the right-hand side {1}", matrix.str(), given.str());
  Array a = widened(matrix, "the matrix"), b = widened(given, "the right-hand side");
  if (system.conjugated)
    a = conjugated(a);
  const bool flipped = system.transposed == system.matrixOnLeft;
  if (flipped)
    a = transposed(a);
  if (system.matrixOnLeft)
    b = transposed(b);

  const Array x = flipped == (system.triangle == Triangle::Upper)
                      ? substituteForward(a, b, system.unitDiagonal)
                      : reversed(substituteForward(reversed(a, {-2, -1}), reversed(b, {-1}),
                                                   system.unitDiagonal),
                                 {-1});
  return cast(system.matrixOnLeft ? transposed(x) : x, given.dtype());
}

} // namespace pliant
