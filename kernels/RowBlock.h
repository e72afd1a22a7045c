//===- RowBlock.h - The loops around the register tiles -------------------===//
//   for each block of columns     its sums are kept in the workspace
//     for each block of k         a block of A is made ready, and stays in cache
//       for each panel of B       it is made ready, and the next one is prefetched
//         for each run of terms
//           for each tile of rows
//       now and then, carry the sums into totals
//     run the epilogue
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Bf16Pairs.h"
#include "kernels/Crossed.h"
#include "kernels/Pairs.h"
#include "kernels/Runs.h"
#include "kernels/ScaledTiles.h"
#include "kernels/Squares.h"

namespace pliant::kernels {

inline bool isCancelled(const Contraction &problem) {
  return __atomic_load_n(&problem.call->failed, __ATOMIC_RELAXED) < 0;
}

/// Computes a part of the result that is at most one block high, with the instruction `Op`, from
/// factors that are stored as `A` and `B`.
template <typename Op, typename A, typename B>
class RowBlock {
  using Sum = Op::Sum;
  using Step = Op::Step;

public:
  RowBlock(const Contraction &problem, const Blocks<Op> &blocks, const Part &part, void *memory)
      : problem(problem), plan(*problem.plan), blocks(blocks), part(part),
        workspace(memory, plan.cache), a(problem, part, workspace.a), b(problem, part.batch),
        prefetch(prefetchOn(problem.call->threads, plan)) {
    if constexpr (requires { a.zeroOfB; })
      a.zeroOfB = b.sharedZero();
  }

  void run() {
    prepareWholeA();
    int64_t width = blocks.widthFor(part, problem), end = part.column + part.columns;
    for (int64_t column = part.column; column < end; column += width) {
      ColumnBlock block = startBlock(column, min(width, end - column));
      if (!addAllTerms(block))
        return;
      finishBlock(block);
    }
  }

private:
  static constexpr int64_t kPanel = kPanelWidth<Sum>;
  /// Any other B makes its own panels ready.
  static constexpr bool kHasPlainFloats = kIsFloat<B> && Op::kTerms == 1;

  /// Some of the part's columns, and where their sums go.
  struct ColumnBlock {
    int64_t column, columns;
    /// In the workspace. There are totals only if sums are carried.
    Rows<Sum> sums, totals;
    /// The tiles that add the last terms to this many columns store them straight in `result`.
    int64_t resultColumns;
    Rows<Sum> result;
  };

  /// The steps [k, k + depth), and those columns of A as the tiles read them.
  struct TermBlock {
    int64_t k, depth;
    Rows<const Step> a;
    /// Those of the block of columns if these are the last terms, or else 0.
    int64_t resultColumns;
  };

  /// Neighbouring parts have the same rows, so a thread mostly has them ready from its last one.
  void prepareWholeA() {
    Recollection &last = workspace.last;
    // What is noted about a factor as it is made ready is not remembered.
    const bool isReady = !requires { a.tiny; } && last.rows == part.rows && last.row == part.row &&
                         last.batch == part.batch;
    if (isReady) {
      wholeA = {static_cast<const Step *>(last.a), last.stride};
      return;
    }
    if (blocks.steps > 0 && Blocks<Op>::bytesOfRows(part.rows, blocks.steps) <= plan.cache.aBytes)
      wholeA = a.prepare(0, blocks.steps);
    last = {.rows = wholeA.data ? part.rows : 0,
            .row = part.row,
            .batch = part.batch,
            .a = wholeA.data,
            .stride = wholeA.stride,
            .prefetchedPanel = last.prefetchedPanel};
  }

  [[nodiscard]] int64_t depthAt(int64_t k) const { return min(blocks.depth, blocks.steps - k); }
  [[nodiscard]] bool isLastBlock(int64_t k) const { return k + blocks.depth >= blocks.steps; }

  [[nodiscard]] bool tilesStoreInResult() const {
    // A dot tile would store past the last column, and carried sums end up in their totals.
    return plan.epilogue != Epilogue::Separate && problem.k > 0 && plan.tile != Tile::Dot &&
           !blocks.blocksPerCarry;
  }

  [[nodiscard]] ColumnBlock startBlock(int64_t column, int64_t columns) const {
    ColumnBlock block{column, columns, {workspace.sums, kShape<Sum>.paddedStride(columns)}};
    // Tiles store whole vectors, so a panel that ends within one has to stay in the workspace.
    if (tilesStoreInResult())
      block.resultColumns =
          columns % kLanes<Sum> == 0 ? columns : roundDown(columns, columnUnitOf<Sum>(plan.tile));
    if (block.resultColumns > 0)
      block.result = locateResult<Sum>(problem, part.batch).from(part.row, column);
    if (blocks.blocksPerCarry)
      clear(block.totals = block.sums.from(part.rows, 0));
    else if (problem.k == 0)
      clear(block.sums);
    return block;
  }

  void clear(Rows<Sum> sums) const {
    __builtin_memset(sums.data, 0, part.rows * sums.stride * kBytes<Sum>);
  }

  /// Returns false if the call was cancelled.
  bool addAllTerms(const ColumnBlock &block) {
    for (int64_t k = 0, count = 1; k < blocks.steps; k += blocks.depth, ++count) {
      if (isCancelled(problem))
        return false;
      addBlockOfTerms(block, k);
      if constexpr (!__is_same(Sum, I32))
        if (blocks.blocksPerCarry && (isLastBlock(k) || count % blocks.blocksPerCarry == 0))
          carry(block);
    }
    return true;
  }

  void addBlockOfTerms(const ColumnBlock &block, int64_t k) {
    const int64_t depth = depthAt(k);
    const TermBlock terms{k, depth, wholeA.data ? wholeA.from(0, k) : a.prepare(k, depth),
                          isLastBlock(k) ? block.resultColumns : 0};
    const bool widensOnce = plan.widenAboveRows > 0 && part.rows > plan.widenAboveRows;
    const bool isCopied = plan.b == Access::Copied || widensOnce;
    if constexpr (requires { b.tinyInA; })
      b.tinyInA = a.tiny;
    Matrix<Sum> computed = {};
    if constexpr (kHasPlainFloats)
      if (plan.b == Access::Computed)
        computed = b.compute(k, depth, block.column, block.columns, workspace.b);

    for (int64_t j = 0, columns = 0; j < block.columns; j += columns) {
      columns = columnsOfNextProduct<Sum>(plan.tile, block.columns - j);
      const int64_t column = block.column + j;
      auto add = [&](const auto &panel) {
        [[clang::always_inline]] addPanel(block, terms, j, columns, panel);
      };
      if constexpr (!kHasPlainFloats)
        b.visitPanel(k, depth, column, columns, isCopied, workspace.b, add);
      else if (computed.data)
        add(Panel<Sum>{computed.from(0, j)});
      else if (isCopied || b.needsPadding(columns))
        add(b.copyPanel(b.panelAt(k, column), depth, columns, workspace.b));
      else
        add(b.panelAt(k, column));
    }
  }

  /// Adds `terms` to the sums in the block's columns [j, j + columns).
  template <typename T>
  [[gnu::always_inline]] void addPanel(const ColumnBlock &block, const TermBlock &terms, int64_t j,
                                       int64_t columns, const Panel<T> &panel) {
    const Rows<Sum> sums = block.sums.from(0, j);
    Product<Op, T> product{.rows = part.rows,
                           .columns = columns,
                           .depth = terms.depth,
                           .a = terms.a,
                           .b = panel,
                           .c = j < terms.resultColumns ? block.result.from(0, j) : sums,
                           .earlier = terms.k > 0 ? sums : Rows<Sum>{}};
    // Other blocks are never deeper than a run.
    if constexpr (kHasPlainFloats)
      if (product.depth > plan.run) [[unlikely]]
        addAllRunsButLast(product, sums);
    multiply(product, plan.tile, isCold(panel),
             [&](Prefetcher &prefetcher) { aim(prefetcher, block, terms.k, block.column + j); });
  }

  /// Adds those terms to `sums`, and takes them out of `product`.
  template <typename T>
  [[gnu::noinline]] void addAllRunsButLast(Product<Op, T> &product, Rows<Sum> sums) const {
    const bool startsCold = isCold(product.b);
    while (product.depth > plan.run) {
      Product<Op, T> run = product;
      run.depth = plan.run;
      run.c = sums;
      multiply(run, plan.tile, startsCold, kPrefetchNothing);
      product.dropTerms(plan.run);
      product.earlier = sums;
    }
  }

  /// Adds the sums to the totals, and leaves in them what the additions lost, as Kahan's summation
  /// does.
  void carry(const ColumnBlock &block) const {
    const Rows<Sum> sums = block.sums, totals = block.totals;
    for (int64_t i = 0; i < part.rows; ++i)
      for (int64_t j = 0; j < block.columns; ++j) {
        Sum partial = sums[i][j], total = totals[i][j];
        Sum next = total + partial, lost = partial - (next - total);
        sums[i][j] = __builtin_isfinite(lost) ? lost : 0;
        totals[i][j] = next;
      }
  }

  void finishBlock(const ColumnBlock &block) const {
    const int64_t stored = block.resultColumns;
    if (plan.epilogue == Epilogue::InPlace)
      runEpilogue(block.column, stored, block.result);
    Rows<Sum> rest = (blocks.blocksPerCarry ? block.totals : block.sums).from(0, stored);
    runEpilogue(block.column + stored, block.columns - stored, rest);
  }

  void runEpilogue(int64_t column, int64_t columns, Rows<Sum> sums) const {
    Block block{part.batch, part.row, part.rows, column, columns, sums.data, sums.stride};
    if (columns > 0)
      problem.epilogue(problem.environment, &block);
  }

  //===--------------------------------------------------------------------===//
  // Prefetching
  //===--------------------------------------------------------------------===//

  /// Whether the first tile to read `panel` should fetch it for itself.
  template <typename T>
  [[nodiscard]] bool isCold(const Panel<T> &panel) const {
    const bool wasMissed =
        prefetch == Prefetch::NextPanel && panel.data != workspace.last.prefetchedPanel;
    return panel.isPacked() && (prefetch == Prefetch::Ahead || wasMissed);
  }

  /// Says what to fetch during the panel at (k, column).
  void aim(Prefetcher &prefetcher, const ColumnBlock &block, int64_t k, int64_t column) {
    if (prefetch == Prefetch::NextPanel)
      aimAtNextPanel(prefetcher, block, k, column);
    else if (prefetch == Prefetch::NextRows)
      aimAtNextRows(prefetcher, k, column);
  }

  /// The panel that the loops reach next. After the last, that is the first of the part to the
  /// right, which this thread is likely to take next.
  void aimAtNextPanel(Prefetcher &prefetcher, const ColumnBlock &block, int64_t k, int64_t column) {
    column += kPanel;
    if (int64_t end = block.column + block.columns; column >= end) {
      column = isLastBlock(k) ? end : block.column;
      k = isLastBlock(k) ? 0 : k + blocks.depth;
    }
    if (column >= problem.n)
      return;
    const auto next = b.panelAt(k, column);
    workspace.last.prefetchedPanel = next.data;
    int64_t columns = min(kPanel, problem.n - column);
    if (next.isPacked())
      prefetcher.aimAtStrips(next, b.rowsIn(depthAt(k)), ceilDiv(columns, kStripWidth<Sum>));
    else
      prefetcher.aimAt(next, depthAt(k), columns);
  }

  /// One panel's share of the next block of rows, in the wider of A and the result.
  void aimAtNextRows(Prefetcher &prefetcher, int64_t k, int64_t column) const {
    int64_t share = ceilDiv(part.rows, ceilDiv(part.columns, kPanel));
    int64_t row = part.row + part.rows + (column - part.column) / kPanel * share;
    if (row >= problem.m)
      return;
    if (plan.a != Access::Computed && problem.k >= problem.n) {
      prefetcher.aimAt(a.stored.from(row, k * Op::kTerms), share, depthAt(k) * Op::kTerms);
    } else if (plan.epilogue != Epilogue::Separate) {
      Rows<Sum> result = locateResult<Sum>(problem, part.batch);
      prefetcher.aimAt(result.from(row, part.column).matrix(), share, part.columns);
    }
  }

  const Contraction &problem;
  const Plan &plan;
  const Blocks<Op> blocks;
  const Part part;
  Workspace<Sum> workspace;
  LeftFactor<Op, A> a;
  RightFactor<Op, B> b;
  Prefetch prefetch;
  /// The part's rows of A, if they fit the cache whole, and so are made ready only once.
  Rows<const Step> wholeA = {};
};

} // namespace pliant::kernels
