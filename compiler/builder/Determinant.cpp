//===- Determinant.cpp - Determinants -------------------------------------===//
#include "compiler/builder/Determinant.h"

#include "compiler/builder/Control.h"
#include "compiler/builder/Operands.h"

namespace pliant {

Tensor determinant(const Tensor &x) {
  requireFloats(requireMinRank(x, 2, "the input"), "the input");
  Size n = requireEqual(x.dim(-2), x.dim(-1), "a matrix of {0} by {1} is not square");
  Shape batch = firstOf(x.shape(), x.rank() - 2);
  auto eliminate = [&](const Index &i, llvm::ArrayRef<Buffer> out) {
    auto get = [&](const Size &row, const Size &column) {
      return out[0].read(joined({i, {row, column}}));
    };
    auto set = [&](const Size &row, const Size &column, Scalar value) {
      out[0].write(joined({i, {row, column}}), value);
    };
    forEach(0, n, [&](const Size &k) {
      Scalars best = forRange(k + 1, n, {k, get(k, k)}, [&](const Size &row, const Scalars &sofar) {
        Scalar entry = get(row, k), wins = (abs(entry) > abs(sofar[1])) | isNaN(entry);
        return Scalars{select(wins, row, sofar[0]), select(wins, entry, sofar[1])};
      });
      Size pivotRow = best[0].size();
      Scalar pivot = best[1];
      out[1].write(i, out[1].read(i) * select(equal(pivotRow, k), pivot, -pivot));
      forEach(k, n, [&](const Size &column) {
        Scalar upper = get(k, column);
        set(k, column, get(pivotRow, column));
        set(pivotRow, column, upper);
      });
      forEach(k + 1, n, [&](const Size &row) {
        Scalar ratio = select(equal(pivot, 0), 0, get(row, k) / pivot);
        forEach(k + 1, n, [&](const Size &column) {
          Scalar change = ratio * get(k, column);
          set(row, column, get(row, column) - change);
        });
      });
    });
  };
  return castLike(update({cast(x, DType::F64), full(batch, 1.0)}, batch, eliminate).back(), x);
}

} // namespace pliant
