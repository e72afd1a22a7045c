//===- FormKernels.cpp - Group the stages that work on the same rows ------===//
// If each stage reads only its own row of the stages before it, they can all run
// on one block of rows at a time, and what passes between them never leaves the
// cache. That is every softmax and norm, and with a contraction at each end it is
// attention, with no score matrix in memory:
//
//   s[h,i,j] = sum_d q[h,i,d] k[h,j,d]          rows: h,i
//   m[h,i]   = max_j s[h,i,j]
//   e[h,i,j] = exp(s[h,i,j] - m[h,i])
//   t[h,i]   = 1 / sum_j e[h,i,j]
//   y[i,h,d] = sum_j e[h,i,j] t[h,i] v[h,j,d]   its rows are its axes 1,0
//
// A convolution, a window over it and a pointwise product also form a kernel, a
// *chain*. It goes by strips of an image's rows, and the first stage computes the
// rows that two strips share for each of them.
//
// Expects: fused formulas in their final layouts.
// Ensures: each generate and update is in a kernel, and the host only launches.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
#include "compiler/ir/Halo.h"
#include "compiler/ir/Pick.h"
#include "compiler/target/LoopCosts.h"
#include "compiler/transforms/InPlace.h"
#include "compiler/transforms/Outline.h"
#include "compiler/transforms/Passes.h"

#include <deque>

using namespace mlir;

namespace pliant {

/// Each stage of a kernel may need scratch memory of its own.
static constexpr size_t kMostStages = 16;

namespace {

/// For each of a group's row axes, the stage's axis that runs over it. Axes of size 1 are left out.
using RowAxes = SmallVector<int64_t>;

struct Group {
  SmallVector<Operation *> stages;
  /// For each formula. While one is alone, any of its axes may yet become a row axis.
  SmallVector<RowAxes> rows;
  bool isChain = false;
};

} // namespace

/// Whether `stage` has one more axis than its rows, and folds a few elements for each place on that
/// short axis, as when it finds the scales of a row's blocks.
static bool foldsBlocksOfRow(ir::GenerateOp stage, size_t rowAxes) {
  constexpr int64_t kLongestRow = 1 << 15;
  const SmallVector<int64_t> axes = spanningAxes(stage);
  auto folds = stage.getOps<ir::ReduceOp>();
  if (axes.size() != rowAxes + 1 || !llvm::hasSingleElement(folds))
    return false;
  SizeAnalysis sizes;
  const Sizes terms = sizes.of((*folds.begin()).getSizes());
  return terms.size() == 1 &&
         (terms.front() * sizes.of(stage.getSizes()[axes.back()])).range().highest <= kLongestRow;
}

/// Whether `stage` works well a block of `rows` at a time.
static bool canRunByRows(ir::GenerateOp stage, ArrayRef<int64_t> rows) {
  if (std::optional<Contraction> contraction = contractionOf(stage)) {
    // B is packed again for each block, which is only cheap if it is one head's keys or values.
    return !contraction->batch.empty() && !contraction->isPacked() && !pickOf(contraction->sum) &&
           llvm::equal(rows, llvm::concat<int64_t>(contraction->batch, contraction->rows));
  }
  if (holds<ir::AttendOp>(stage))
    return false;
  // Splitting a reduction's results any more coarsely would leave threads idle.
  return !holdsFold(stage) || rows.size() == spanningAxes(stage).size() ||
         foldsBlocksOfRow(stage, rows.size());
}

/// The axes of `reader` that `load` passes on unchanged as the leading axes of `producer`.
static RowAxes sharedAxes(ir::LoadOp load, ir::GenerateOp producer, ir::GenerateOp reader,
                          SizeAnalysis &sizes) {
  Sizes index = sizes.of(reader.getBody()->getArguments());
  RowAxes shared;
  for (int64_t axis : spanningAxes(producer)) {
    int64_t own = llvm::find(index, sizes.of(load.getIndex()[axis])) - index.begin();
    if (own == std::ssize(index) || llvm::is_contained(shared, own) ||
        sizes.of(reader.getSizes()[own]) != sizes.of(producer.getSizes()[axis]))
      break;
    shared.push_back(own);
  }
  return shared;
}

/// A group runs in the place of its last stage, so nothing else may need its results before that.
static bool canWaitFor(const Group &group, Operation *reader) {
  return llvm::all_of(group.stages, [&](Operation *stage) {
    if (readsWhatIsUpdatedBefore(cast<ir::GenerateOp>(stage), reader))
      return false;
    return llvm::all_of(stage->getUsers(), [&](Operation *user) {
      Operation *op = reader->getBlock()->findAncestorOpInBlock(*user);
      return !op->isBeforeInBlock(reader) || llvm::is_contained(group.stages, op);
    });
  });
}

/// A GPU gives a block of threads to each row. They need elements to share and something to reduce,
/// and cannot be a contraction's tile as well.
static bool suitsBlockPerRow(ArrayRef<Operation *> stages, size_t rowAxes) {
  auto formulas = llvm::map_range(stages, llvm::CastTo<ir::GenerateOp>);
  return llvm::none_of(stages, holds<ir::ContractOp, ir::AttendOp>) &&
         llvm::any_of(formulas,
                      [&](ir::GenerateOp stage) { return spanningAxes(stage).size() > rowAxes; }) &&
         llvm::any_of(stages, holds<ir::ReduceOp>);
}

/// How many axes `a` and `b` start with alike.
static size_t commonPrefix(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

/// The row axes of `reader`: the most for which it reads only its own row of each stage of `group`.
static RowAxes rowsAsReaderOf(const Group &group, ir::GenerateOp reader, SizeAnalysis &sizes) {
  std::optional<RowAxes> rows;
  for (auto [stage, stageRows] : llvm::zip_equal(group.stages, group.rows))
    for (Operation *user : stage->getUsers()) {
      if (!reader->isAncestor(user))
        continue;
      auto producer = cast<ir::GenerateOp>(stage);
      RowAxes shared = sharedAxes(cast<ir::LoadOp>(user), producer, reader, sizes);
      // A block of the producer's rows is only contiguous if they are its leading axes.
      shared.truncate(std::min(shared.size(), commonPrefix(stageRows, spanningAxes(producer))));
      if (rows)
        shared.truncate(commonPrefix(shared, *rows));
      rows = shared;
    }
  return rows.value_or(RowAxes());
}

/// `group` with `reader` as its last stage, and with only as many row axes as that shares.
static Group extendedBy(Group group, ir::GenerateOp reader, const RowAxes &rows) {
  group.stages.push_back(reader);
  group.rows.push_back(rows);
  for (RowAxes &axes : group.rows)
    axes.truncate(rows.size());
  return group;
}

/// Whether a row of `stage` would be scattered through its memory, as a column is.
static bool hasScatteredRows(ir::GenerateOp stage, ArrayRef<int64_t> rows) {
  const SmallVector<int64_t> axes = spanningAxes(stage);
  return rows.size() < axes.size() && llvm::is_contained(rows, axes.back());
}

static bool runsWellByRows(const Group &group, const Target &target) {
  for (auto [stage, rows] : llvm::zip_equal(group.stages, group.rows)) {
    auto formula = cast<ir::GenerateOp>(stage);
    if (!canRunByRows(formula, rows) || (!target.gpu && hasScatteredRows(formula, rows)))
      return false;
  }
  return !target.gpu || suitsBlockPerRow(group.stages, group.rows.front().size());
}

/// Whether `stage` is a product that has its `leading` axes among its rows, and a weight that is
/// small enough to read again for each strip.
static bool suitsStrips(ir::GenerateOp stage, size_t leading) {
  const std::optional<Contraction> product = contractionOf(stage);
  if (!product || !product->isPacked() || !product->batch.empty() || pickOf(product->sum) ||
      product->rows.size() < leading || product->rows.back() > product->columns.front())
    return false;
  SizeAnalysis sizes;
  const Size entries = pliant::product(sizes.of(ir::ContractOp(product->sum).getSizes())) *
                       pliant::product(sizes.of(product->sizesOf(product->columns)));
  return entries.range().highest <= costs::kMostChainedWeights;
}

/// The first `count` axes of `stage` that have more than one element.
static RowAxes leadingAxes(ir::GenerateOp stage, size_t count) {
  return RowAxes(ArrayRef<int64_t>(spanningAxes(stage)).take_front(count));
}

/// Makes `reader` the window of a chain that starts with `group`, or that chain's last product.
static bool tryToChain(Group &group, ir::GenerateOp reader, SizeAnalysis &sizes,
                       const Target &target) {
  auto last = cast<ir::GenerateOp>(group.stages.back());
  if (group.stages.size() == 1) {
    const std::optional<Halo> halo = haloOf(last, reader);
    if (!halo || target.gpu || !suitsStrips(last, halo->axes) || holds<ir::ContractOp>(reader))
      return false;
    group = {
        {last, reader}, {leadingAxes(last, halo->axes), leadingAxes(reader, halo->axes)}, true};
    return true;
  }
  const RowAxes rows = leadingAxes(reader, group.rows.back().size());
  if (!group.isChain || group.stages.size() != 2 || !suitsStrips(reader, rows.size()))
    return false;
  for (Operation *user : last->getUsers())
    if (reader->isAncestor(user) &&
        commonPrefix(sharedAxes(cast<ir::LoadOp>(user), last, reader, sizes), rows) < rows.size())
      return false;
  group = extendedBy(group, reader, rows);
  return true;
}

/// Adds `reader` to `group`, if they can run a block of rows at a time and do well so.
static bool tryToJoin(Group &group, ir::GenerateOp reader, SizeAnalysis &sizes,
                      const Target &target) {
  if (group.stages.size() == kMostStages || !canWaitFor(group, reader))
    return false;
  if (tryToChain(group, reader, sizes, target))
    return true;
  const RowAxes rows = group.isChain ? RowAxes() : rowsAsReaderOf(group, reader, sizes);
  if (rows.empty())
    return false;
  Group joined = extendedBy(group, reader, rows);
  if (!runsWellByRows(joined, target))
    return false;
  group = std::move(joined);
  return true;
}

static void groupStages(Block &block, std::deque<Group> &groups, const Target &target) {
  SizeAnalysis sizes;
  DenseMap<Operation *, Group *> groupOf;
  for (Operation &op : block) {
    if (isa<ir::UpdateOp>(op))
      groups.push_back({{&op}, {}});
    auto reader = dyn_cast<ir::GenerateOp>(op);
    if (!reader)
      continue;
    Operation *latest = nullptr;
    reader.walk([&](ir::LoadOp load) {
      Operation *producer = load.getTensor().getDefiningOp();
      if (groupOf.contains(producer) && (!latest || latest->isBeforeInBlock(producer)))
        latest = producer;
    });
    Group *group = groupOf.lookup(latest);
    if (!group || !tryToJoin(*group, reader, sizes, target))
      group = &groups.emplace_back(Group{{reader}, {spanningAxes(reader)}});
    groupOf[reader] = group;
  }
}

void formKernels(Program &program, const Target &target) {
  std::deque<Group> groups;
  program.module->walk([&](Block *block) { groupStages(*block, groups, target); });
  Outliner outliner(*program.module);
  for (const Group &group : groups) {
    if (group.stages.size() > 1)
      for (auto [stage, axes] : llvm::zip_equal(group.stages, group.rows))
        cast<ir::GenerateOp>(stage).setRows(axes);
    outliner.outline(group.stages);
  }
}

} // namespace pliant
