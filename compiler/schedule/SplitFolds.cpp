//===- SplitFolds.cpp - Fold blocks of terms first, and then the blocks ---===//
//   y[c] = sum_t x[t,c]   =>   p[b,c] = sum_{t in block b} x[t,c];  y[c] = sum_b p[b,c]
//
// A fold down columns would cross all of memory for each vector of them. By blocks,
// it reads memory once and nearly in order. A fold with few results would keep
// few threads busy, and the blocks are work for all. Their lengths depend on
// the sizes alone, and so does the result.
//
// Expects: final layouts.
// Leaves:  folds whose order matters, and those over padding.
//===----------------------------------------------------------------------===//

#include "compiler/analysis/Stages.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/schedule/Schedule.h"
#include "compiler/target/LoopCosts.h"
#include "compiler/transforms/Restatement.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

namespace {

class FoldSplitter {
public:
  FoldSplitter(ir::GenerateOp stage, ir::ReduceOp fold, Program &program)
      : builder(program, stage), sizes(builder.sizes), stage(stage), fold(fold),
        points(loopsOf(stage, sizes)), combiners(combinersOf(fold)) {}

  void run() {
    const int64_t length = chooseBlocks();
    // A loop on the host mostly takes short pieces, such as bags, and would notice a second launch.
    const Range terms = tripsOf(cut, sizes).range();
    const int64_t expected =
        stage->getParentOfType<LoopLikeOpInterface>() ? terms.lowest : terms.highest;
    if (length != 0 && expected > 4 * length)
      combineBlocks(foldBlocks(length));
  }

private:
  /// Whether the fold reads a tensor with the stride 1 along `run`, and a longer one along
  /// `across`. That has to move with all the points too, or the partial results could be larger
  /// than it.
  bool readsAlong(ArrayRef<Loop> run, const Loop &across) {
    return llvm::any_of(fold.getOps<ir::LoadOp>(), [&](ir::LoadOp load) {
      const Size address = sizes.addressOf(load.getTensor(), load.getIndex());
      const std::optional<Size> step = strideThroughout(stage, address, run, sizes);
      const std::optional<Size> jump = strideThroughout(stage, address, across, sizes);
      auto moves = [&](const Loop &loop) { return address.contains(*sizes.of(loop.index).atom()); };
      return llvm::all_of(points, moves) && step && *step != 0 && step->range().within(0, 1) &&
             jump && !jump->range().within(0, 1);
    });
  }

  /// Sorts the loops of the fold, and returns the length of a block, or 0 if it is better whole.
  int64_t chooseBlocks() {
    Loops terms = loopsOf(fold);
    llvm::erase_if(terms, [&](const Loop &loop) { return sizes.of(loop.extent) == 1; });
    if (terms.empty())
      return 0;
    // As the channels of a group do, in an image that has them last.
    if (terms.size() > 1 && !points.empty() &&
        readsAlong({points.back(), terms.front()}, terms.back()))
      kept.push_back(terms.front());
    const ArrayRef<Loop> rest = ArrayRef(terms).drop_front(kept.size());
    const Ops step = opsFor(fold.getBody(), fold.getBody()->back().getOperands());
    const size_t together = collapsibleLoops(rest, step, {}, sizes);
    outer = Loops(rest.drop_back(together));
    cut = Loops(rest.take_back(together));

    goesDownColumns = !kept.empty() || (!points.empty() && readsAlong(points.back(), cut.back()));
    if (goesDownColumns)
      return costs::kRowsInPartialFold;
    const bool hasFewResults =
        tripsOf(points, sizes).range().highest < costs::kFewestResultsForThreads;
    return hasFewResults ? costs::kTermsInPartialFold : 0;
  }

  Sizes extentsOf(ArrayRef<Loop> loops) {
    return llvm::map_to_vector<4>(loops, [&](const Loop &loop) { return sizes.of(loop.extent); });
  }

  /// The axes of the partial results, in the order of the memory that they come from.
  Sizes arranged(ArrayRef<Size> point, ArrayRef<Size> blocks, ArrayRef<Size> near) const {
    const size_t leading = point.size() - goesDownColumns;
    return joined({point.take_front(leading), blocks, point.drop_front(leading), near});
  }

  Scalar constantLike(Operation *combiner) {
    const Value neutral = builder.compute<arith::ConstantOp>(*arith::getNeutralElement(combiner));
    return {neutral, dtypeOf(neutral.getType())};
  }

  Scalars combine(const Scalars &running, function_ref<Scalar(size_t)> term) {
    Scalars next;
    for (auto [number, combiner] : llvm::enumerate(combiners)) {
      const std::array operands{running[number].value(), term(number).value()};
      Operation *op = builder.ops.clone(*combiner);
      op->setOperands(operands);
      next.emplace_back(op->getResult(0), running[number].dtype());
    }
    return next;
  }

  Tensors foldBlocks(int64_t shortest) {
    const Size total = tripsOf(cut, sizes);
    const Size length = max(ceilDiv(total, costs::kMostPartialFolds), max(min(total, shortest), 1));
    blocks = joined({extentsOf(outer), ceilDiv(total, length)});
    const Shape shape = arranged(extentsOf(points), blocks, extentsOf(kept));
    return generateKernel(shape, [&](const Index &i) {
      // The loops in the order of those axes. The one that is cut counts through all of `cut`.
      Loops loops = points;
      loops.insert(loops.end() - goesDownColumns, outer.begin(), outer.end());
      const size_t block = loops.size() - goesDownColumns;
      loops.insert(loops.begin() + block, cut.back());
      loops.append(kept);

      const Size start = i[block] * length;
      const auto initial =
          llvm::map_to_vector<4>(combiners, [&](Operation *op) { return constantLike(op); });
      return foldAllOver(
          {min(total - start, length)}, initial, [&](const Index &k, const Scalars &running) {
            Restatement at(stage);
            for (auto [loop, position] : llvm::zip_equal(loops, replaced(i, block, start + k[0])))
              at.bind(loop.index, position);
            return combine(running, [&](size_t number) {
              const auto operands = combiners[number]->getOperands();
              return at(operands[operands[0] == fold.getRunning()[number] ? 1 : 0]);
            });
          });
    });
  }

  void combineBlocks(const Tensors &partial) {
    const Sizes terms = joined({blocks, extentsOf(kept)});
    // The sizes belong outside the stage.
    builder.valuesOf(terms);
    const Builder::Inside inside(stage.getBody(), Builder::Inside::Kernel);
    builder.ops.setInsertionPoint(fold);
    const auto point =
        llvm::map_to_vector<4>(points, [&](const Loop &it) { return sizes.of(it.index); });
    const auto initial = llvm::map_to_vector<4>(
        fold.getInitial(), [](Value value) { return Scalar(value, dtypeOf(value.getType())); });
    const Scalars totals =
        foldAllOver(terms, initial, [&](ArrayRef<Size> k, const Scalars &running) {
          const Index place =
              arranged(point, k.take_front(blocks.size()), k.drop_front(blocks.size()));
          return combine(running, [&](size_t number) { return partial[number].at(place); });
        });
    fold->replaceAllUsesWith(valuesOf(totals));
  }

  Builder builder;
  SizeAnalysis &sizes;
  ir::GenerateOp stage;
  ir::ReduceOp fold;
  const Loops points;
  const Ops combiners;
  /// The fold's loops: those that run as one and are cut into blocks, the ones around them, and one
  /// that is contiguous and so stays an axis of the partial results.
  Loops cut, outer, kept;
  /// Whether it is the stage's last axis that runs along memory.
  bool goesDownColumns = false;
  /// How many blocks there are, along `outer` and then along `cut`.
  Sizes blocks;
};

} // namespace

/// The only fold of `stage`, if it may take its terms in any order and has the same ones to take
/// at each point.
static ir::ReduceOp splittableFoldOf(ir::GenerateOp stage) {
  const Ops folds = outermostFoldsIn(stage);
  auto fold = folds.size() == 1 ? dyn_cast<ir::ReduceOp>(folds.front()) : nullptr;
  if (!fold || fold->getParentOp() != stage || !outermostFoldsIn(fold).empty() ||
      combinersOf(fold).empty() || holds<ir::CheckOp, scf::WhileOp, ir::AttendOp>(stage))
    return {};
  SizeAnalysis sizes;
  auto isFixed = [&](Value extent) {
    return !variesIn(stage, sizes.of(extent)) && sizes.of(extent).range().lowest >= 0;
  };
  auto isGuarded = [](ir::LoadOp load) { return bool(load.getGuard()); };
  return llvm::all_of(fold.getSizes(), isFixed) &&
                 llvm::none_of(fold.getOps<ir::LoadOp>(), isGuarded)
             ? fold
             : nullptr;
}

void splitFolds(Program &program, const Target &target) {
  // A GPU's scheduler cuts long folds for itself.
  if (target.gpu)
    return;
  for (ir::GenerateOp stage : formulasOf(*program.module))
    if (ir::ReduceOp fold = splittableFoldOf(stage))
      FoldSplitter(stage, fold, program).run();
}

} // namespace pliant
