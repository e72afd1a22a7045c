//===- Plan.h - Choose the tile, the cache blocks and the threads' parts --===//
// A `Plan` fixes the order of every sum, from the contraction alone. The threads
// only decide what is prefetched and, in a `Partition`, who computes what.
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
/// Last comes the address of the panel that the thread's previous part prefetched for this one.
inline constexpr int64_t kHintOffset = kSumsOffset + kSumsBytes;
static_assert(kHintOffset + kLineBytes <= kWorkspaceBytes);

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

/// These bound a sum's error, whatever its length. With them, 10^6 equal terms in f32 are within
/// 5e-6 of their sum, and the products of ordinary layers never carry.
inline constexpr int64_t kTermsPerLane = 512, kRunsPerCarry = 64;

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
  /// Whether the tiles read rows of B that are far apart, where they are.
  bool sweepsRows;
  /// Whether B is still in the threads' caches from its last use. Prefetching it would take up to
  /// two fifths of the time.
  bool isWarm;
  /// Whether B is small and has many blocks of rows to serve. Then it is A and C that miss the
  /// cache.
  bool isTall = false;
  /// The extent of a block along k, and its greatest extent along m.
  int64_t depth, rows;
  /// A tile adds at most this many terms in a row, and then adds their sum to those before.
  int64_t run;
  /// After so many blocks of k, the sums so far are carried into totals. 0 if there are too few.
  int64_t blocksPerCarry = 0;

  Plan(const Contraction &problem, int64_t threads)
      : access(chooseAccess(problem)),
        sweepsRows(access == Access::Rows && problem.b.layout == Layout::Strided &&
                   !hasNearRows(problem.b)),
        isWarm(problem.b.layout == Layout::Packed &&
               problem.cycleBytes <= threads * kMachine.cacheBytes) {
    int64_t blocks = ceilDiv(max(problem.k, 1), greatestDepth(problem));
    depth = roundUp(ceilDiv(max(problem.k, 1), blocks), kLanes<Sum>);
    run = min(depth, usesDotTiles() ? kTermsPerLane * kLanes<Sum> : kTermsPerLane);
    if (problem.k > kRunsPerCarry * run)
      blocksPerCarry = max(kRunsPerCarry * run / depth, 1);
    // Taller blocks would gain little, unless each of them has to produce B again.
    int64_t wanted = access == Access::Rows ? 144 : 288;
    rows = min(wanted * kMachine.cacheBytes >> 20,
               kLeftBytes / kBytes<Sum> / paddedStride<Sum>(depth));
    isTall = access == Access::Rows && problem.m >= 8 * rows &&
             problem.k * problem.n * kBytes<Sum> <= kRightBytes;
  }

  [[nodiscard]] bool usesDotTiles() const {
    return access == Access::Columns || access == Access::CopiedColumns;
  }
  [[nodiscard]] bool reusesPanels() const {
    return access == Access::Rows || access == Access::CopiedRows;
  }

  /// Whether a narrow panel is widened in a copy. In each tile, that takes the multipliers' time.
  [[nodiscard]] bool widensOnce(Element element, int64_t height) const {
    return access == Access::Rows && !sweepsRows && bytesOf(element) < kBytes<Sum> &&
           height > kOuterRows * kPanelVectors;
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
      return sweepsRows ? 16 : 1536 / kBytes<Sum>;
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

/// Whether the tiles can read A where it is.
template <typename Sum>
bool isReadyLeft(const Operand &a) {
  return a.layout == Layout::Strided && bytesOf(a.element) == kBytes<Sum> && a.columnStride == 1;
}

/// In vector multiply-adds, of which a core does one or two in a cycle. Reading an operand costs as
/// much as a few more rows and columns, and finishing a sum as at least a few more terms.
template <typename Sum>
double workOf(const Contraction &problem) {
  auto real = [](int64_t size) { return static_cast<double>(size); };
  return real(problem.batches) * real(problem.m + 8) * real(problem.n + 8) *
         real(problem.k + max(problem.finishOps, 8)) / kLanes<Sum>;
}

/// Less work than this takes longer on two threads than on one.
inline constexpr double kLeastSharedWork = 20e3;

/// A rectangle of one product's result.
struct Part {
  int64_t batch, row, rows, column, columns;
};

/// Cuts each product into a grid of parts, which the threads take in pieces of `grain`.
template <typename Sum>
class Partition {
public:
  Partition(const Contraction &problem, const Plan<Sum> &plan, int64_t threads)
      : problem(problem), plan(plan), panels(ceilDiv(problem.n, kPanelWidth<Sum>)) {
    double work = workOf<Sum>(problem);
    if (threads == 1 || work < kLeastSharedWork) {
      grain = size();
      return;
    }
    auto rounds = static_cast<int64_t>(
        __builtin_fmin(work / kLeastPieceWork / static_cast<double>(threads), kMostRounds));
    int64_t pieces = threads * max(rounds, 1);
    if (problem.batches >= pieces)
      grain = problem.batches / pieces;
    else
      chooseGrid(pieces, threads);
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
  static constexpr double kLeastPieceWork = 80e3, kMostRounds = 16;
  /// Cores seldom run equally fast, so the last piece ends about this many pieces late.
  static constexpr double kLateness = 0.4;

  /// What it costs a part of `rows` to read one entry of A, in multiply-adds.
  [[nodiscard]] double leftCost(int64_t rows) const {
    // A sweep along distant rows of B takes long to reach its speed, whatever A is.
    if (plan.sweepsRows)
      return 512;
    if (problem.a.layout == Layout::Computed)
      return 24;
    // The thread's last part left it in the cache.
    bool isKept = isReadyLeft<Sum>(problem.a) && rows * problem.k * kBytes<Sum> <= kLeftBytes;
    return isKept && plan.reusesPanels() ? 1 : 8;
  }

  /// The multiply-adds of a part for each k, with reading its operands priced in the same unit.
  [[nodiscard]] double cost(int64_t rows, int64_t columns) const {
    double right = problem.b.layout == Layout::Packed ? 6 : 10;
    return (static_cast<double>(rows) + right) * (static_cast<double>(columns) + leftCost(rows));
  }

  /// Of the grids with up to about `pieces` parts in all, takes the one that ends soonest.
  void chooseGrid(int64_t pieces, int64_t threads) {
    int64_t most = ceilDiv(pieces, problem.batches);
    double best = __builtin_inf();
    for (int64_t down = min(ceilDiv(problem.m, plan.rows), most); down <= min(most, problem.m);
         down += 1 + down / 8) {
      for (int64_t across = min(most / down, panels); across > 0; across /= 2) {
        int64_t columns = min(ceilDiv(panels, across) * kPanelWidth<Sum>, problem.n);
        int64_t rounds = ceilDiv(problem.batches * down * across, threads);
        double time =
            (static_cast<double>(rounds) + kLateness) * cost(ceilDiv(problem.m, down), columns);
        if (time < best) {
          best = time;
          rowParts = down;
          columnParts = across;
        }
      }
    }
  }

  const Contraction &problem;
  const Plan<Sum> &plan;
  int64_t panels;
  int64_t rowParts = 1, columnParts = 1, grain = 1;
};

} // namespace pliant::kernels
