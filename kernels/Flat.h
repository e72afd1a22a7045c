//===- Flat.h - Products that are too thin for tiles ----------------------===//
// A few rows of B wait in registers while each row of A passes by, and the sums stay
// in the result. That takes no blocks and no workspace, which would cost a tiny
// product more than its arithmetic. For one row of A, it reads B in order.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Factors.h"
#include "kernels/Multiply.h"

namespace pliant::kernels {

inline constexpr int kFlatDepth = 8;

/// `c` (+)= `a` `b`, for `Depth` terms and at most one vector of columns.
template <typename Sum, int Depth, bool IsWhole>
[[gnu::always_inline]] inline void addFlatVector(Rows<const Sum> a, Rows<const Sum> b, Rows<Sum> c,
                                                 int64_t rows, int64_t columns, bool isFirst) {
  auto read = [&](const Sum *row) {
    return IsWhole ? load<Sum>(row) : loadFirst<Sum>(row, columns);
  };
  Vector<Sum> right[Depth];
  unrolled<Depth>([&](int k) { right[k] = read(b[k]); });
#pragma nounroll
  for (int64_t i = 0; i < rows; ++i) {
    Vector<Sum> sums = {};
    unrolled<Depth>([&](int k) { sums = Fma<Sum>::multiplyAdd(a[i][k], right[k], sums); });
    if (!isFirst)
      sums += read(c[i]);
    IsWhole ? store(c[i], sums) : storeFirst(c[i], sums, columns);
  }
}

template <typename Sum, int Depth>
void addFlat(Rows<const Sum> a, Rows<const Sum> b, Rows<Sum> c, int64_t rows, int64_t columns,
             bool isFirst) {
  int64_t j = 0;
  for (; j + kLanes<Sum> <= columns; j += kLanes<Sum>)
    addFlatVector<Sum, Depth, true>(a, b.from(0, j), c.from(0, j), rows, 0, isFirst);
  if (j < columns)
    addFlatVector<Sum, Depth, false>(a, b.from(0, j), c.from(0, j), rows, columns - j, isFirst);
}

/// Both factors have contiguous rows of sums, and so has the result. There is at least one term.
template <typename Sum>
[[gnu::noinline]] void runFlat(const Contraction &problem, const Part &part) {
  auto rowsOf = [&](const Factor &factor) {
    return Rows<const Sum>{static_cast<const Sum *>(factor.locate(problem.environment, part.batch)),
                           factor.rowStride};
  };
  const Rows<const Sum> a = rowsOf(problem.a).from(part.row, 0);
  const Rows<const Sum> b = rowsOf(problem.b).from(0, part.column);
  const Rows<Sum> c = locateResult<Sum>(problem, part.batch).from(part.row, part.column);
  for (int64_t k = 0; k < problem.k; k += kFlatDepth)
    withConstant<kFlatDepth>(problem.k - k, [&]<int Depth> {
      addFlat<Sum, Depth>(a.from(0, k), b.from(k, 0), c, part.rows, part.columns, k == 0);
    });
  const Block block{part.batch, part.row, part.rows, part.column, part.columns, c.data, c.stride};
  if (problem.plan->epilogue != Epilogue::None)
    problem.epilogue(problem.environment, &block);
}

} // namespace pliant::kernels
