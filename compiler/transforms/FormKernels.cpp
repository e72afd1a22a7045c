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
// Expects: fused formulas in their final layouts.
// Ensures: each generate and update is in a kernel, and the host only launches.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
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
  /// Empty while there is one stage.
  SmallVector<RowAxes> rows;
};

} // namespace

/// Whether `stage` works well a block of `rows` at a time.
static bool canRunByRows(ir::GenerateOp stage, ArrayRef<int64_t> rows) {
  if (std::optional<Contraction> contraction = Contraction::match(stage)) {
    // B is packed again for each block, which is only cheap if it is one head's keys or values.
    return !contraction->batch.empty() && !contraction->isPacked() &&
           llvm::equal(rows, llvm::concat<int64_t>(contraction->batch, contraction->rows));
  }
  // Splitting a reduction's results any more coarsely would leave threads idle.
  return !holds<ir::ReduceOp>(stage) || rows.size() == spanningAxes(stage).size();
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
  return llvm::none_of(
             formulas,
             [](ir::GenerateOp stage) { return Contraction::match(stage).has_value(); }) &&
         llvm::any_of(formulas,
                      [&](ir::GenerateOp stage) { return spanningAxes(stage).size() > rowAxes; }) &&
         llvm::any_of(stages, holds<ir::ReduceOp>);
}

static bool tryToJoin(Group &group, ir::GenerateOp reader, SizeAnalysis &sizes,
                      const Target &target) {
  if (group.stages.size() == kMostStages || !canWaitFor(group, reader))
    return false;
  SmallVector<RowAxes> rows = group.rows;
  if (rows.empty())
    rows.push_back(spanningAxes(cast<ir::GenerateOp>(group.stages.front())));

  std::optional<RowAxes> own;
  reader.walk([&](ir::LoadOp load) {
    auto *found = llvm::find(group.stages, load.getTensor().getDefiningOp());
    if (found == group.stages.end())
      return;
    auto producer = cast<ir::GenerateOp>(*found);
    RowAxes shared = sharedAxes(load, producer, reader, sizes);
    // A block of a stage's rows is only contiguous if they are its leading axes.
    auto commonLength = [](ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
      return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
    };
    size_t leading = commonLength(rows[found - group.stages.begin()], spanningAxes(producer));
    shared.truncate(std::min({shared.size(), leading, commonLength(shared, own.value_or(shared))}));
    own = shared;
  });
  if (own->empty())
    return false;

  Group joined{group.stages, std::move(rows)};
  joined.stages.push_back(reader);
  joined.rows.push_back(*own);
  for (auto [stage, axes] : llvm::zip_equal(joined.stages, joined.rows)) {
    axes.truncate(own->size());
    if (!canRunByRows(cast<ir::GenerateOp>(stage), axes))
      return false;
  }
  if (target.gpu && !suitsBlockPerRow(joined.stages, own->size()))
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
      group = &groups.emplace_back(Group{{reader}, {}});
    groupOf[reader] = group;
  }
}

void formKernels(Program &program, const Target &target) {
  std::deque<Group> groups;
  program.module->walk([&](Block *block) { groupStages(*block, groups, target); });
  Outliner outliner(*program.module);
  for (const Group &group : groups) {
    for (auto [stage, axes] : llvm::zip(group.stages, group.rows))
      cast<ir::GenerateOp>(stage).setRows(axes);
    outliner.outline(group.stages);
  }
}

} // namespace pliant
