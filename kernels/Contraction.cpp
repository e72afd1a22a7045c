//===- Contraction.cpp - The loops around the register tiles --------------===//
//   for each block of rows
//     for each block of columns     its sums are kept in the workspace
//       for each block of k         a block of A is made ready, and stays in cache
//         for each panel of B       it is made ready, and the next one is prefetched
//           for each tile of rows
//         now and then, carry the sums into totals
//       finish the sums
// Threads share nothing but the operands, so no sum is ever split among them.
//===----------------------------------------------------------------------===//
#include "kernels/Contraction.h"

#include "kernels/Plan.h"

namespace pliant::kernels {
namespace {

bool isCancelled(const Contraction &problem) {
  return __atomic_load_n(&problem.call->failed, __ATOMIC_RELAXED) < 0;
}

/// Computes and finishes a part that is at most `plan.rows` high.
template <typename Sum>
class RowBlock {
public:
  RowBlock(const Contraction &problem, const Plan<Sum> &plan, const Part &part, void *workspace)
      : problem(problem), plan(plan), part(part), a(locate(problem.a)), b(locate(problem.b)),
        leftSpace(static_cast<Sum *>(workspace)),
        rightSpace(leftSpace + kRightOffset / kBytes<Sum>),
        sumsSpace(leftSpace + kSumsOffset / kBytes<Sum>),
        prefetched(*reinterpret_cast<const void **>(leftSpace + kHintOffset / kBytes<Sum>)),
        width(chooseWidth()) {}

  void run() {
    Rows<const Sum> wholeLeft = {};
    bool leftIsKept = part.rows * paddedStride<Sum>(problem.k) * kBytes<Sum> <= kLeftBytes;
    if (leftIsKept && problem.k > 0)
      wholeLeft = prepareLeft(0, problem.k);

    // Tiles store whole vectors, so the last few columns cannot go straight to the destination.
    bool hasDestination =
        problem.c.locate && problem.k > 0 && !plan.usesDotTiles() && !plan.blocksPerCarry;
    for (int64_t column = part.column; column < columnEnd(); column += width) {
      int64_t columns = min(width, columnEnd() - column);
      int64_t direct = hasDestination ? roundDown(columns, columns % kLanes<Sum> ? kPanel : 1) : 0;
      Rows<Sum> sums{sumsSpace, paddedStride<Sum>(columns)}, result = {};
      if (direct > 0)
        result = destination().from(part.row, column);
      Rows<Sum> totals = sums.from(part.rows, 0);
      if (problem.k == 0 || plan.blocksPerCarry)
        __builtin_memset((plan.blocksPerCarry ? totals : sums).data, 0,
                         part.rows * sums.stride * kBytes<Sum>);
      for (int64_t k = 0, blocks = 1; k < problem.k; k += plan.depth, ++blocks) {
        if (isCancelled(problem))
          return;
        bool isLast = k + plan.depth >= problem.k;
        Rows<const Sum> left = leftIsKept ? wholeLeft.from(0, k) : prepareLeft(k, depthAt(k));
        multiplyBlock(left, k, column, columns, sums, result, isLast ? direct : 0);
        if (plan.blocksPerCarry && (isLast || blocks % plan.blocksPerCarry == 0))
          carry(sums, totals, columns);
      }
      if (plan.blocksPerCarry)
        sums = totals;
      if (!problem.c.isFinal)
        finish(column, direct, result);
      finish(column + direct, columns - direct, sums.from(0, direct));
    }
  }

private:
  static constexpr int64_t kPanel = kPanelWidth<Sum>;

  [[nodiscard]] int64_t columnEnd() const { return part.column + part.columns; }
  [[nodiscard]] int64_t depthAt(int64_t k) const { return min(plan.depth, problem.k - k); }

  [[nodiscard]] Matrix locate(const Operand &operand) const {
    if (operand.layout == Layout::Computed || problem.k == 0)
      return {};
    const void *data = operand.locate(problem.environment, part.batch);
    if (operand.layout == Layout::Packed)
      return {data, operand.element, kPanel, 1};
    return {data, operand.element, operand.rowStride, operand.columnStride};
  }

  [[nodiscard]] Rows<Sum> destination() const {
    const void *data = problem.c.locate(problem.environment, part.batch);
    return {static_cast<Sum *>(const_cast<void *>(data)), problem.c.rowStride};
  }

  void finish(int64_t column, int64_t columns, Rows<Sum> sums) const {
    Block block{part.batch, part.row, part.rows, column, columns, sums.data, sums.stride};
    if (columns > 0)
      problem.finish(problem.environment, &block);
  }

  /// Adds `sums` to `totals`, and leaves in them what the additions lost, as Kahan's summation
  /// does.
  void carry(Rows<Sum> sums, Rows<Sum> totals, int64_t columns) const {
    for (int64_t i = 0; i < part.rows; ++i)
      for (int64_t j = 0; j < columns; ++j) {
        Sum partial = sums[i][j], total = totals[i][j];
        Sum next = total + partial, lost = partial - (next - total);
        sums[i][j] = __builtin_isfinite(lost) ? lost : 0;
        totals[i][j] = next;
      }
  }

  /// The width of a block of columns.
  [[nodiscard]] int64_t chooseWidth() const {
    constexpr int64_t kHotBytes = 16 << 10;
    bool isSmall = part.rows * part.columns * kBytes<Sum> <= kHotBytes;
    if (part.columns <= kPanel || (isSmall && plan.access != Access::ComputedRows))
      return roundUp(part.columns, kPanel);
    int64_t widest = columnsThatFit<Sum>(kSumsBytes, (plan.blocksPerCarry ? 2 : 1) * part.rows);
    if (plan.access == Access::ComputedRows)
      widest = min(widest, columnsThatFit<Sum>(kRightBytes, plan.depth));
    // Wide blocks save preparing A again. With one block of k that happens once anyway, and narrow
    // ones are still hot when they are finished.
    if (problem.k <= plan.depth)
      widest = min(widest, max(256, columnsThatFit<Sum>(kHotBytes, part.rows)));
    return roundUp(ceilDiv(part.columns, ceilDiv(part.columns, widest)), kPanel);
  }

  /// The columns [k, k + depth) of A, as rows of sums.
  Rows<const Sum> prepareLeft(int64_t k, int64_t depth) {
    Rows<Sum> space{leftSpace, paddedStride<Sum>(depth)};
    if (problem.a.layout == Layout::Computed) {
      Block block{part.batch, part.row, part.rows, k, depth, space.data, space.stride};
      problem.a.compute(problem.environment, &block);
      return {space.data, space.stride};
    }
    Matrix source = a.from(part.row, k);
    // Rows that are a multiple of a page apart compete for a few sets of the cache.
    bool thrashes = a.rowStride * kBytes<Sum> % kPageBytes == 0 && part.rows > kOuterRows &&
                    part.columns > kPanel;
    if (isReadyLeft<Sum>(problem.a) && !thrashes)
      return {static_cast<const Sum *>(source.data), source.rowStride};
    copy(source, part.rows, depth, space);
    return {space.data, space.stride};
  }

  /// B from row `k` down, in the panel that starts at `column`.
  [[nodiscard]] Matrix panelAt(int64_t k, int64_t column) const {
    if (problem.b.layout == Layout::Packed)
      return b.from(column / kPanel * problem.k + k, 0);
    return b.from(k, column);
  }

  Matrix computeRight(int64_t k, int64_t column, int64_t columns) {
    Rows<Sum> space{rightSpace, paddedStride<Sum>(columns)};
    // Stale bytes in the padding could be denormal numbers, which are slow to multiply.
    if (columns % kLanes<Sum> != 0)
      for (int64_t i = 0; i < depthAt(k); ++i)
        store(space[i] + roundDown(columns, kLanes<Sum>), Vector<Sum>{});
    Block block{part.batch, k, depthAt(k), column, columns, space.data, space.stride};
    problem.b.compute(problem.environment, &block);
    return space.matrix();
  }

  /// Brings a panel into the form that the plan's tiles read.
  Matrix preparePanel(const Matrix &panel, int64_t depth, int64_t columns) {
    if (plan.access == Access::CopiedColumns) {
      Rows<Sum> space{rightSpace, paddedStride<Sum>(depth)};
      copy(panel.transposed(), /*rows=*/columns, /*columns=*/depth, space);
      return space.matrix().transposed();
    }
    bool endsInVector = problem.b.layout == Layout::Strided && columns % kLanes<Sum> != 0;
    if (plan.access == Access::CopiedRows || (!plan.usesDotTiles() && endsInVector) ||
        plan.widensOnce(panel.element, part.rows)) {
      Rows<Sum> space{rightSpace, roundUp(columns, kLanes<Sum>)};
      copy(panel, depth, columns, space);
      return space.matrix();
    }
    return panel;
  }

  /// Prefetches a panel's share of the next block of rows, in the wider of A and C.
  [[nodiscard]] Prefetcher prefetchBelow(int64_t k, int64_t column) const {
    int64_t share = ceilDiv(part.rows, ceilDiv(part.columns, kPanel));
    int64_t row = part.row + part.rows + (column - part.column) / kPanel * share;
    if (row >= problem.m)
      return {};
    if (problem.a.layout == Layout::Strided && problem.k >= problem.n)
      return {a.from(row, k), share, depthAt(k)};
    if (problem.c.locate)
      return {destination().matrix().from(row, part.column), share, part.columns};
    return {};
  }

  /// Prefetches the panel that the loops reach after the one at (k, column). After the last, that
  /// is the first of the part to the right, which this thread is likely to take next.
  [[nodiscard]] Prefetcher prefetchAfter(int64_t k, int64_t column, int64_t blockBegin,
                                         int64_t blockEnd) {
    if (plan.isTall)
      return prefetchBelow(k, column);
    column += kPanel;
    if (column >= blockEnd) {
      k = k + plan.depth < problem.k ? k + plan.depth : 0;
      column = k > 0 ? blockBegin : blockEnd;
    }
    if (column >= problem.n || !plan.reusesPanels() || plan.isWarm)
      return {};
    prefetched = panelAt(k, column).data;
    return {panelAt(k, column), depthAt(k), min(kPanel, problem.n - column)};
  }

  /// Adds to `sums`. The first `direct` columns then go to `result`.
  void multiplyBlock(Rows<const Sum> left, int64_t k, int64_t column, int64_t columns,
                     Rows<Sum> sums, Rows<Sum> result, int64_t direct) {
    bool computed = plan.access == Access::ComputedRows;
    Matrix right = computed ? computeRight(k, column, columns) : Matrix{};
    for (int64_t j = 0, panelColumns = 0; j < columns; j += panelColumns) {
      int64_t wholeColumns = roundDown((j < direct ? direct : columns) - j, kPanel);
      bool isRow = plan.access == Access::Stream && part.rows == 1 && wholeColumns > 0;
      panelColumns = isRow ? min(kRowTilePanels * kPanel, wholeColumns) : min(kPanel, columns - j);
      Matrix panel = computed ? right.from(0, j) : panelAt(k, column + j);
      Product<Sum> product{.rows = part.rows,
                           .columns = panelColumns,
                           .depth = depthAt(k),
                           .a = left,
                           .b = preparePanel(panel, depthAt(k), panelColumns),
                           .c = (j < direct ? result : sums).from(0, j),
                           .earlier = k > 0 ? sums.from(0, j) : Rows<Sum>{}};
      bool isCold = panelColumns == kPanel && problem.b.layout == Layout::Packed && !plan.isWarm &&
                    !plan.isTall && product.b.data == panel.data && panel.data != prefetched;
      if (product.depth > plan.run) [[unlikely]]
        product = multiplyFirstRuns(product, sums.from(0, j), k, isRow, isCold);
      if (isRow) {
        multiplyRow(product, {.rows = problem.k, .first = k + depthAt(k) - product.depth},
                    plan.isWarm);
      } else if (plan.usesDotTiles()) {
        multiplyByColumns(product);
      } else {
        if (isCold)
          product = streamFirstTile(product);
        if (product.rows > 0)
          multiplyByRows(product, prefetchAfter(k, column + j, column, column + columns));
      }
    }
  }

  /// Adds all runs of `product` but the last to `sums`. Returns what is left to do.
  Product<Sum> multiplyFirstRuns(Product<Sum> product, Rows<Sum> sums, int64_t k, bool isRow,
                                 bool isCold) const {
    for (; product.depth > plan.run; k += plan.run) {
      Product<Sum> run = product;
      run.depth = plan.run;
      run.c = sums;
      if (isRow)
        multiplyRow(run, {.rows = problem.k, .first = k}, plan.isWarm);
      else if (plan.usesDotTiles())
        multiplyByColumns(run);
      else if (isCold) // Only a block with one tile of rows is this deep.
        streamFirstTile(run);
      else
        multiplyByRows(run, {});
      product.depth -= plan.run;
      product.a = product.a.from(0, plan.run);
      product.b = product.b.from(plan.run, 0);
      product.earlier = sums;
    }
    return product;
  }

  const Contraction &problem;
  const Plan<Sum> &plan;
  Part part;
  Matrix a, b;
  Sum *leftSpace, *rightSpace, *sumsSpace;
  /// Only a hint: any value gives the same sums.
  const void *&prefetched;
  int64_t width;
};

template <typename Sum>
void runPart(const Contraction &problem, const Plan<Sum> &plan, Part part, void *workspace) {
  int64_t end = part.row + part.rows;
  for (int64_t blocks = ceilDiv(part.rows, plan.rows); blocks > 0 && !isCancelled(problem);
       --blocks) {
    part.rows = ceilDiv(end - part.row, blocks);
    RowBlock<Sum>(problem, plan, part, workspace).run();
    part.row += part.rows;
  }
}

bool isEmpty(const Contraction &problem) {
  return problem.batches == 0 || problem.m == 0 || problem.n == 0;
}

/// A tiny product, as in the body of a loop, would spend more time on its plan than on its sums. If
/// it is one panel that is ready for the tiles, they run at once.
template <typename Sum>
bool tryAtOnce(const Contraction &problem) {
  const auto &[batches, m, n, k, a, b, c, finish, finishOps, cycleBytes, environment, call] =
      problem;
  bool isPacked = b.layout == Layout::Packed;
  if (k == 0 || k > kTermsPerLane || n > kPanelWidth<Sum> || n % kLanes<Sum> != 0 ||
      !isReadyLeft<Sum>(a) || !c.locate ||
      !(isPacked || (b.layout == Layout::Strided && b.columnStride == 1)) ||
      workOf<Sum>(problem) >= kLeastSharedWork)
    return false;
  for (int64_t batch = 0; batch < batches; ++batch) {
    auto *sums = static_cast<Sum *>(const_cast<void *>(c.locate(environment, batch)));
    multiplyByRows<Sum>({.rows = m,
                         .columns = n,
                         .depth = k,
                         .a = {static_cast<const Sum *>(a.locate(environment, batch)), a.rowStride},
                         .b = {b.locate(environment, batch), b.element,
                               isPacked ? kPanelWidth<Sum> : b.rowStride, 1},
                         .c = {sums, c.rowStride}},
                        {});
    const Block block{batch, 0, m, 0, n, sums, c.rowStride};
    if (!c.isFinal)
      finish(environment, &block);
  }
  return true;
}

template <typename Sum>
void contract(abi::Call *call, const Contraction &problem) {
  if (isEmpty(problem) || tryAtOnce<Sum>(problem))
    return;
  Plan<Sum> plan(problem, call->threads);
  Partition<Sum> parts(problem, plan, call->threads);
  auto runParts = [&](int64_t begin, int64_t end, void *workspace) {
    for (int64_t index = begin; index < end && !isCancelled(problem); ++index)
      runPart(problem, plan, parts[index], workspace);
  };
  abi::Task task = [](void *closure, int64_t begin, int64_t end, void *workspace) {
    (*static_cast<decltype(runParts) *>(closure))(begin, end, workspace);
  };
  call->services->parallel(call, task, &runParts, parts.size(), parts.pieceSize(), kWorkspaceBytes);
}

template <typename Sum>
void contractRows(const Contraction &problem, int64_t begin, int64_t end, void *workspace) {
  if (isEmpty(problem))
    return;
  Plan<Sum> plan(problem, /*threads=*/1);
  while (begin < end) {
    int64_t row = begin % problem.m;
    int64_t rows = min(problem.m - row, end - begin);
    runPart(problem, plan, {begin / problem.m, row, rows, 0, problem.n}, workspace);
    begin += rows;
  }
}

} // namespace

void pliant_contract_f32(abi::Call *call, const Contraction *problem) {
  contract<float>(call, *problem);
}

void pliant_contract_f64(abi::Call *call, const Contraction *problem) {
  contract<double>(call, *problem);
}

void pliant_contract_rows_f32(const Contraction *problem, int64_t begin, int64_t end,
                              void *workspace) {
  contractRows<float>(*problem, begin, end, workspace);
}

void pliant_contract_rows_f64(const Contraction *problem, int64_t begin, int64_t end,
                              void *workspace) {
  contractRows<double>(*problem, begin, end, workspace);
}

} // namespace pliant::kernels
