//===- Factors.h - Bring A and B into the form that the tiles read --------===//
#pragma once

#include "kernels/Blocks.h"
#include "kernels/Copy.h"

namespace pliant::kernels {

/// One matrix of the batch, if it is in memory and has any entries.
template <typename T>
Matrix<T> locate(const Contraction &problem, const Factor &factor, Access access, int64_t batch) {
  if (access == Access::Computed || problem.k == 0)
    return {};
  return {static_cast<const T *>(factor.locate(problem.environment, batch)), factor.rowStride,
          factor.columnStride};
}

template <typename Sum>
Rows<Sum> locateResult(const Contraction &problem, int64_t batch) {
  return {static_cast<Sum *>(problem.c.locate(problem.environment, batch)), problem.c.rowStride};
}

/// The rows of A, stored as `T`, that one part of the result needs.
template <typename Op, typename T>
class LeftFactor {
  using Sum = Op::Sum;

public:
  LeftFactor(const Contraction &problem, const Part &part, Sum *space)
      : stored(locate<T>(problem, problem.a, problem.plan->a, part.batch)), problem(problem),
        part(part), space(space) {}

  /// Their columns [k, k + depth), as rows of sums. That may overwrite the block before.
  [[nodiscard]] Rows<const Sum> prepare(int64_t k, int64_t depth) const {
    if constexpr (__is_same(T, Sum))
      if (problem.plan->a == Access::InPlace && !wouldThrash())
        return {stored.from(part.row, k).data, stored.rowStride};
    Rows<Sum> block{space, kShape<Sum>.paddedStride(depth)};
    if (problem.plan->a == Access::Computed) {
      Block wanted{part.batch, part.row, part.rows, k, depth, block.data, block.stride};
      problem.a.compute(problem.environment, &wanted);
    } else {
      copy(stored.from(part.row, k), part.rows, depth, block);
    }
    return {block.data, block.stride};
  }

  /// The whole matrix, unless it is computed.
  const Matrix<T> stored;

private:
  /// Rows that are a multiple of a page apart compete for a few sets of the cache, and so would be
  /// gone when the next panel needs them.
  [[nodiscard]] bool wouldThrash() const {
    bool areReadAgain = part.rows > kOuterRows && part.columns > kPanelWidth<Sum>;
    return stored.rowStride * kBytes<T> % kPageBytes == 0 && areReadAgain;
  }

  const Contraction &problem;
  const Part &part;
  Sum *space;
};

/// One matrix B of the batch, stored as `T`.
template <typename Op, typename T>
class RightFactor {
  using Sum = Op::Sum;

public:
  RightFactor(const Contraction &problem, int64_t batch)
      : problem(problem), plan(*problem.plan), batch(batch),
        stored(locate<T>(problem, problem.b, plan.b, batch)) {}

  /// B where it is, from row `k` down, in the panel that starts at `column`.
  [[nodiscard]] Panel<T> panelAt(int64_t k, int64_t column) const {
    if (!plan.isPacked)
      return {stored.from(k, column)};
    const T *strip = stored.data + column * problem.k;
    return Panel<T>{{strip, kStripWidth<Sum>, 1}, problem.k, problem.k}.below(k);
  }

  /// The rows of a panel that hold so many steps.
  static int64_t rowsIn(int64_t steps) { return steps; }

  /// Whether the tiles would read past the end of a panel of `columns`, unless it is copied. An
  /// outer tile reads whole vectors, and only a packed B is padded to those.
  [[nodiscard]] bool needsPadding(int64_t columns) const {
    return columns % kLanes<Sum> != 0 && plan.tile != Tile::Dot && !plan.isPacked;
  }

  /// Widens a panel into `space`, with contiguous rows or columns as the plan's tile needs.
  Panel<Sum> copyPanel(const Panel<T> &panel, int64_t depth, int64_t columns, Sum *space) const {
    if (plan.tile == Tile::Dot) {
      Rows<Sum> transposed{space, kShape<Sum>.paddedStride(depth)};
      copy(panel.transposed(), /*rows=*/columns, /*columns=*/depth, transposed);
      return {transposed.matrix().transposed()};
    }
    Rows<Sum> widened{space, roundUp(columns, kLanes<Sum>)};
    if (panel.isPacked())
      copyPacked(panel, depth, widened);
    else
      copy(panel, depth, columns, widened);
    return {widened.matrix()};
  }

  /// Has generated code write a block into `space`.
  Matrix<Sum> compute(int64_t k, int64_t depth, int64_t column, int64_t columns, Sum *space) const {
    Rows<Sum> block{space, kShape<Sum>.paddedStride(columns)};
    // Stale bytes in the padding could be denormal numbers, which are slow to multiply.
    if (columns % kLanes<Sum> != 0)
      for (int64_t i = 0; i < depth; ++i)
        store(block[i] + roundDown(columns, kLanes<Sum>), Vector<Sum>{});
    Block wanted{batch, k, depth, column, columns, block.data, block.stride};
    problem.b.compute(problem.environment, &wanted);
    return block.matrix();
  }

private:
  const Contraction &problem;
  const Plan &plan;
  int64_t batch;
  Matrix<T> stored;
};

} // namespace pliant::kernels
