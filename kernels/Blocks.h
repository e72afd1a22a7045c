//===- Blocks.h - Fit a plan's blocks to the sizes ------------------------===//
#pragma once

#include "kernels/Contraction.h"
#include "kernels/Instructions.h"

namespace pliant::kernels {

/// A rectangle of one product's result.
struct Part {
  int64_t batch, row, rows, column, columns;
};

/// Parts, and the products that they are made of, start at multiples of this many columns.
template <typename Sum>
int64_t columnUnitOf(Tile tile) {
  return tile == Tile::Row ? kStripWidth<Sum> : kPanelWidth<Sum>;
}

/// The plan's way to prefetch, unless it is for a B that the threads have in their caches anyway.
inline Prefetch prefetchOn(int64_t threads, const Plan &plan) {
  bool isWarm = plan.isPacked && threads >= plan.warmThreads;
  return isWarm && plan.prefetch != Prefetch::NextRows ? Prefetch::None : plan.prefetch;
}

/// Blocks of even sizes, none larger than the plan and its cache budget allow.
template <typename Op>
struct Blocks {
  using Sum = Op::Sum;
  using Step = Op::Step;

  explicit Blocks(const Contraction &problem) : steps(ceilDiv(problem.k, Op::kTerms)) {
    const Plan &plan = *problem.plan;
    // Whole vectors of A, and whole words of any B.
    constexpr int64_t kMultiple = max(kLanes<Sum>, termsPerWord(4));
    depth = roundUp(evenShare(max(steps, 1), plan.blockDepth), kMultiple);
    rows = plan.blockRows;
    if (bytesOfRows(rows, depth) > plan.cache.aBytes)
      rows = plan.cache.aBytes / bytesOfRows(1, depth);
    // A scaled A is slow to make ready, so lower blocks pay if they hold all of its terms.
    if (Op::kTerms == kTermsPerScaleOfA && bytesOfRows(rows, steps) > plan.cache.aBytes)
      if (const int64_t whole = plan.cache.aBytes / bytesOfRows(1, steps); whole * 4 > rows)
        rows = whole;
    int64_t stepsPerCarry = plan.runsPerCarry * min(depth, plan.run);
    bool carries = !__is_same(Sum, I32) && steps > stepsPerCarry;
    blocksPerCarry = carries ? max(stepsPerCarry / depth, 1) : 0;
  }

  /// The extent along n of the blocks of `part`, which is at most `rows` high. In whole panels.
  [[nodiscard]] int64_t widthFor(const Part &part, const Contraction &problem) const {
    const CacheBudget &cache = problem.plan->cache;
    bool computesB = problem.plan->b == Access::Computed;
    bool isHot = part.rows * part.columns * kBytes<Sum> <= cache.hotBytes;
    if (part.columns <= kPanelWidth<Sum> || (isHot && !computesB))
      return roundUp(part.columns, kPanelWidth<Sum>);

    int64_t rowsOfSums = blocksPerCarry ? 2 * part.rows : part.rows; // With their totals.
    int64_t widest = kShape<Sum>.columnsThatFit(cache.sumsBytes, rowsOfSums);
    if (computesB)
      widest = min(widest, kShape<Sum>.columnsThatFit(cache.bBytes, depth));
    // Wide blocks save preparing A again. With one block of k that happens once anyway, and narrow
    // ones are still hot for their epilogue.
    if (steps <= depth) {
      int64_t hotColumns = kShape<Sum>.columnsThatFit(cache.hotBytes, part.rows);
      widest = min(widest, max(hotColumns, cache.leastHotColumns));
    }
    return roundUp(evenShare(part.columns, widest), kPanelWidth<Sum>);
  }

  /// For a block of A that is `depth` steps deep.
  static int64_t strideOfRows(int64_t depth) {
    if (Op::kTerms == kTermsPerScaleOfA)
      return depth;
    return kShape<Sum>.paddedStride(depth);
  }
  static int64_t bytesOfRows(int64_t rows, int64_t depth) {
    return rows * strideOfRows(depth) * kBytes<Step>;
  }

  /// Of the whole product.
  int64_t steps;
  /// The most rows and steps in a block.
  int64_t rows, depth;
  /// After so many blocks of k, the sums so far are carried into totals. 0 if there are too few.
  int64_t blocksPerCarry;

private:
  /// The size of the largest share if `total` is cut evenly into shares of at most `limit`.
  static int64_t evenShare(int64_t total, int64_t limit) {
    return ceilDiv(total, ceilDiv(total, limit));
  }
};

/// What a thread remembers from one part to the next.
struct Recollection {
  /// The rows of A that it has ready, whole. The runtime makes this none at the start of a launch.
  int64_t rows, row, batch;
  const void *a;
  int64_t stride;
  /// The last panel that it fetched. It is only a hint: any value gives the same sums.
  const void *prefetchedPanel;
};
static_assert(sizeof(Recollection) <= kLineBytes);

/// A thread's memory for one block of each matrix.
template <typename Sum>
struct Workspace {
  Workspace(void *memory, const CacheBudget &cache)
      : last(*static_cast<Recollection *>(memory)), a(after(static_cast<Sum *>(memory), 0)),
        b(after(a, cache.aBytes)), sums(after(b, cache.bBytes)) {}

  /// A computed block may overrun its end by a vector, so a line follows it.
  static Sum *after(Sum *block, int64_t bytes) {
    return block + (bytes + kLineBytes) / kBytes<Sum>;
  }

  Recollection &last;
  Sum *a, *b, *sums;
};

} // namespace pliant::kernels
