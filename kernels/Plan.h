//===- Plan.h - Choose the tile, the cache blocks and the threads' parts --===//
// A `Plan` fixes the order of every sum, so it looks at the contraction alone.
// A `Partition` looks at the threads too, and only decides who computes what.
//
// The constants come from timing one core of a Zen 4 and of a Skylake, on
// products from 1 to 1500 rows. Near them, speed changes by a few percent.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Tiles.h"

namespace pliant::kernels {

/// A thread's workspace holds one block of each matrix. Together they stay in its cache.
inline constexpr int64_t kLeftBytes = kMachine.cacheBytes * 3 / 8;
inline constexpr int64_t kRightBytes = kMachine.cacheBytes / 4;
inline constexpr int64_t kSumsBytes = kMachine.cacheBytes * 3 / 8;
/// A computed block may overrun its end by a vector.
inline constexpr int64_t kRightOffset = kLeftBytes + kLineBytes;
inline constexpr int64_t kSumsOffset = kRightOffset + kRightBytes + kLineBytes;
static_assert(kSumsOffset + kSumsBytes <= kWorkspaceBytes);

/// A stride for rows of `columns` sums: an odd number of lines, which uses every set of a cache.
template <typename Sum>
constexpr int64_t paddedStride(int64_t columns) {
  constexpr int64_t kLine = kLineBytes / kBytes<Sum>;
  return (ceilDiv(columns, kLine) | 1) * kLine;
}

/// The most columns, in whole panels, for which `rows` padded rows fit in `bytes`.
template <typename Sum>
constexpr int64_t columnsThatFit(int64_t bytes, int64_t rows) {
  return roundDown((bytes / rows - kLineBytes) / kBytes<Sum>, kPanelWidth<Sum>);
}

/// How the tiles get at B.
enum class Access : uint8_t {
  /// Outer tiles read its rows where they are.
  Rows,
  /// Outer tiles read it in one sweep, as there is only one tile of rows. It streams fastest.
  Stream,
  /// Outer tiles read a copy of one panel.
  CopiedRows,
  /// Outer tiles read a block that was computed into the workspace.
  ComputedRows,
  /// Dot tiles read its columns where they are.
  Columns,
  /// Dot tiles read a transposed copy. B has only a few columns.
  CopiedColumns,
};

template <typename Sum>
struct Plan {
  Access access;
  /// The extent of a block along k, and its greatest extent along m.
  int64_t depth, rows;

  explicit Plan(const Contraction &problem) : access(chooseAccess(problem)) {
    int64_t blocks = ceilDiv(max(problem.k, 1), greatestDepth(problem));
    depth = roundUp(ceilDiv(max(problem.k, 1), blocks), kLanes<Sum>);
    // Taller blocks would gain little, unless each of them has to produce B again.
    int64_t wanted = access == Access::Rows ? 144 : 288;
    rows = min(wanted * kMachine.cacheBytes >> 20,
               kLeftBytes / kBytes<Sum> / paddedStride<Sum>(depth));
  }

  [[nodiscard]] bool usesDotTiles() const {
    return access == Access::Columns || access == Access::CopiedColumns;
  }
  [[nodiscard]] bool prefetchesPanels() const {
    return access == Access::Rows || access == Access::CopiedRows;
  }

private:
  /// Up to this many bytes apart, the rows of B are as good as packed.
  static constexpr int64_t kNearBytes = 512;

  static bool hasNearRows(const Operand &b) {
    return __builtin_llabs(b.rowStride) * bytesOf(b.element) <= kNearBytes;
  }

  static Access chooseAccess(const Contraction &problem) {
    const Operand &b = problem.b;
    if (b.layout == Layout::Computed)
      return Access::ComputedRows;
    bool strided = b.layout == Layout::Strided;
    bool hasColumns = strided && b.rowStride == 1;
    // An outer tile would leave most of its lanes empty.
    if (problem.n <= min(kDotColumns, kLanes<Sum> / 2) && problem.k / kLanes<Sum> >= 2)
      return hasColumns ? Access::Columns : Access::CopiedColumns;
    // Dot tiles pay to add up lanes for each entry of C, and outer tiles to transpose each of B.
    if (hasColumns && problem.m <= min(problem.k / kLanes<Sum>, 96))
      return Access::Columns;
    if (!strided && problem.m <= kOuterRows)
      return Access::Stream;
    if (!strided ||
        (b.columnStride == 1 && (ceilDiv(problem.m, kOuterRows) <= 2 || hasNearRows(b))))
      return Access::Rows;
    return Access::CopiedRows;
  }

  [[nodiscard]] int64_t greatestDepth(const Contraction &problem) const {
    switch (access) {
    case Access::Rows:
      // Shallow blocks sweep along distant rows, few enough for the hardware to follow them all.
      if (problem.b.layout == Layout::Strided && !hasNearRows(problem.b))
        return 16;
      return 1536 / kBytes<Sum>;
    case Access::CopiedRows:
      return 1024 / kBytes<Sum>;
    case Access::ComputedRows:
      return 512 / kBytes<Sum>;
    case Access::Stream:
      return columnsThatFit<Sum>(kLeftBytes, problem.m);
    case Access::Columns:
      // Long runs of B stream best, but a panel that several tiles read has to stay in the cache.
      if (problem.m <= kDotRows)
        return columnsThatFit<Sum>(kLeftBytes, problem.m);
      return kMachine.cacheBytes / 4 / kPanelWidth<Sum> / bytesOf(problem.b.element);
    case Access::CopiedColumns:
      return columnsThatFit<Sum>(kRightBytes, 2 * kDotColumns);
    }
    __builtin_unreachable();
  }
};

/// A rectangle of one product's result.
struct Part {
  int64_t batch, row, rows, column, columns;
};

/// Cuts each product into a grid of parts, which the threads take in pieces of `grain`.
template <typename Sum>
class Partition {
public:
  Partition(const Contraction &problem, const Plan<Sum> &plan, int64_t threads)
      : problem(problem), panels(ceilDiv(problem.n, kPanelWidth<Sum>)) {
    double work = static_cast<double>(problem.batches) * cost(problem.m, problem.n) *
                  static_cast<double>(problem.k + max(problem.finishOps, kLeastFinishCost)) /
                  kLanes<Sum>;
    if (threads == 1 || work < kLeastSharedWork) {
      grain = size();
      return;
    }
    // More pieces than threads even out a thread that is held up, but each piece starts cold.
    double rounds = __builtin_fmin(work / kPieceWork / static_cast<double>(threads), 8);
    int64_t pieces = threads * max(static_cast<int64_t>(rounds), 1);
    if (problem.batches >= 4 * pieces)
      grain = ceilDiv(problem.batches, pieces);
    else
      chooseGrid(plan, pieces, threads);
  }

  [[nodiscard]] int64_t size() const { return problem.batches * rowParts * columnParts; }
  [[nodiscard]] int64_t pieceSize() const { return grain; }

  Part operator[](int64_t index) const {
    if (rowParts * columnParts == 1)
      return {index, 0, problem.m, 0, problem.n};
    int64_t j = index % columnParts;
    int64_t i = index / columnParts % rowParts;
    int64_t row = problem.m * i / rowParts;
    int64_t rowEnd = problem.m * (i + 1) / rowParts;
    int64_t column = panels * j / columnParts * kPanelWidth<Sum>;
    int64_t columnEnd = min(panels * (j + 1) / columnParts * kPanelWidth<Sum>, problem.n);
    return {index / columnParts / rowParts, row, rowEnd - row, column, columnEnd - column};
  }

private:
  /// Work is counted in vector multiply-adds, of which a core does one or two in a cycle.
  static constexpr double kLeastSharedWork = 20e3, kPieceWork = 1e6;
  /// Finishing a sum takes at least as long as this many of its terms.
  static constexpr int64_t kLeastFinishCost = 8;

  /// The multiply-adds of a part for each k, with reading its operands priced in the same unit.
  [[nodiscard]] double cost(int64_t rows, int64_t columns) const {
    double left = problem.a.layout == Layout::Computed ? 24 : 8;
    double right = problem.b.layout == Layout::Packed ? 6 : 10;
    return (static_cast<double>(rows) + right) * (static_cast<double>(columns) + left);
  }

  /// Of the grids with about `pieces` parts in all, takes the one that ends soonest.
  void chooseGrid(const Plan<Sum> &plan, int64_t pieces, int64_t threads) {
    int64_t wanted = ceilDiv(pieces, problem.batches);
    int64_t fewest = min(ceilDiv(problem.m, plan.rows), wanted);
    double best = __builtin_inf();
    for (int64_t down = fewest; down <= min(wanted + 1, problem.m); ++down) {
      int64_t across = min(ceilDiv(wanted, down), panels);
      int64_t columns = min(ceilDiv(panels, across) * kPanelWidth<Sum>, problem.n);
      int64_t rounds = ceilDiv(problem.batches * down * across, threads);
      double time = static_cast<double>(rounds) * cost(ceilDiv(problem.m, down), columns);
      if (time < best) {
        best = time;
        rowParts = down;
        columnParts = across;
      }
    }
  }

  const Contraction &problem;
  int64_t panels;
  int64_t rowParts = 1, columnParts = 1, grain = 1;
};

} // namespace pliant::kernels
