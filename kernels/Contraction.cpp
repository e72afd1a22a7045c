//===- Contraction.cpp - The entry points of each row of the table --------===//
// From the outside in: Partition.h or Groups.h cuts a contraction into parts for the
// threads, this file cuts those into blocks of rows, RowBlock.h loops over a block's
// columns and terms, Multiply.h covers a panel with tiles, and Tiles.h has those.
// Runs.h, Pairs.h, Squares.h, ScaledTiles.h and Crossed.h have those for codes alone.
//===----------------------------------------------------------------------===//
#include "kernels/Contraction.h"

#include "kernels/Flat.h"
#include "kernels/Groups.h"
#include "kernels/Partition.h"
#include "kernels/RowBlock.h"

namespace pliant::kernels {
namespace {

bool isEmpty(const Contraction &problem) {
  return problem.batches == 0 || problem.m == 0 || problem.n == 0;
}

template <bool Condition, typename IfTrue, typename IfFalse>
using Either = decltype([] {
  if constexpr (Condition)
    return IfTrue();
  else
    return IfFalse();
}());

/// Calls `run(index, workspace)` for each of `parts`, on the call's threads.
void share(const Contraction &problem, const auto &parts, auto run) {
  auto runParts = [&](int64_t begin, int64_t end, void *workspace) {
    for (int64_t index = begin; index < end && !isCancelled(problem); ++index)
      run(index, workspace);
  };
  abi::Task task = [](void *closure, int64_t begin, int64_t end, void *workspace) {
    (*static_cast<decltype(runParts) *>(closure))(begin, end, workspace);
  };
  abi::Call *call = problem.call;
  call->services->parallel(call, task, &runParts, parts.size(), parts.pieceSize(), kWorkspaceBytes);
}

/// Multiplies with the instruction `Op` factors that are stored as `A` and `B`.
template <typename Op, typename A, typename B>
class Kernel {
  using Sum = Op::Sum;

public:
  static void runWhole(const Contraction &problem) {
    if (isEmpty(problem))
      return;
    if (needsTwin(problem))
      return Twin::runWhole(problem);
    if constexpr (__is_same(A, Sum) && kIsFloat<B>)
      if (problem.plan->blockRows == 0)
        return runWithoutBlocks(problem);
    runOnThreads(problem);
  }

  static void runRows(const Contraction &problem, int64_t begin, int64_t end, void *workspace) {
    if (isEmpty(problem))
      return;
    if (needsTwin(problem))
      return Twin::runRows(problem, begin, end, workspace);
    const Blocks<Op> blocks(problem);
    // Another stage of the same launch may have been here last.
    static_cast<Recollection *>(workspace)->rows = 0;
    while (begin < end) {
      int64_t row = begin % problem.m;
      int64_t rows = min(problem.m - row, end - begin);
      runPart(problem, blocks, {begin / problem.m, row, rows, 0, problem.n}, workspace);
      begin += rows;
    }
  }

  static void runGroups(const Contraction &problem) {
    if (isEmpty(problem))
      return;
    for (int64_t position = 0; position < problem.batches * problem.m && !isCancelled(problem);) {
      const Groups<Sum> groups(problem, position);
      share(problem, groups, [&](int64_t index, void *workspace) {
        groups.visitPart(index, [&](const Contraction &group, const Part &part) {
          runPartOfGroup(group, part, workspace);
        });
      });
      position = groups.end();
    }
  }

  static void runPartOfGroup(const Contraction &group, const Part &part, void *workspace) {
    if (needsTwin(group))
      return Twin::runPartOfGroup(group, part, workspace);
    runPart(group, Blocks<Op>(group), part, workspace);
  }

private:
  static constexpr bool kPairsFloats = kIsFloat<A> && Op::kTerms == 2;
  static constexpr bool kMayCross = __is_same(Op, Maddubs<F32>) && __is_same(B, ScaledU8);

  /// The kernel for some plans of the same factors, which takes another instruction.
  using Twin = Kernel<Either<kPairsFloats, Fma<Sum>, Either<kMayCross, Crossed, Op>>, A, B>;

  /// Terms are paired or crossed as B is copied. A plan that reads it where it is has too few rows
  /// for that.
  static bool needsTwin(const Contraction &problem) {
    const Plan &plan = *problem.plan;
    const bool copiesB = plan.tile == Tile::Outer && plan.b == Access::Copied;
    if (kPairsFloats)
      return !copiesB || plan.a == Access::Computed || problem.a.columnStride != 1;
    return kMayCross && copiesB && !plan.scaling.hasZeros;
  }

  /// A tiny product, as in the body of a loop, would spend more time on blocks than on its sums.
  static void runWithoutBlocks(const Contraction &problem) {
    const Plan &plan = *problem.plan;
    for (int64_t batch = 0; batch < problem.batches; ++batch) {
      const Matrix<Sum> a = locate<Sum>(problem, problem.a, Access::InPlace, batch);
      const RightFactor<Op, B> b(problem, batch);
      const Rows<Sum> c = locateResult<Sum>(problem, batch);
      for (int64_t j = 0, columns = 0; j < problem.n; j += columns) {
        columns = columnsOfNextProduct<Sum>(plan.tile, problem.n - j);
        Product<Op, B> product{.rows = problem.m,
                               .columns = columns,
                               .depth = problem.k,
                               .a = {a.data, a.rowStride},
                               .b = b.panelAt(0, j),
                               .c = c.from(0, j)};
        multiply(product, plan.tile, /*isCold=*/false, kPrefetchNothing);
      }
      const Block block{batch, 0, problem.m, 0, problem.n, c.data, c.stride};
      if (plan.epilogue != Epilogue::None)
        problem.epilogue(problem.environment, &block);
    }
  }

  [[gnu::noinline]] static void runOnThreads(const Contraction &problem) {
    const Blocks<Op> blocks(problem);
    const Partition<Op> parts(problem, blocks.rows, problem.call->threads);
    share(problem, parts, [&](int64_t index, void *workspace) {
      runPart(problem, blocks, parts[index], workspace);
    });
  }

  /// Cuts `part` into blocks of rows, of even heights.
  static void runPart(const Contraction &problem, const Blocks<Op> &blocks, Part part,
                      void *workspace) {
    if (part.rows <= blocks.rows)
      return runBlock(problem, blocks, part, workspace);
    const int64_t end = part.row + part.rows;
    for (int64_t left = ceilDiv(part.rows, blocks.rows); left > 0 && !isCancelled(problem);
         --left) {
      part.rows = ceilDiv(end - part.row, left);
      runBlock(problem, blocks, part, workspace);
      part.row += part.rows;
    }
  }

  static void runBlock(const Contraction &problem, const Blocks<Op> &blocks, const Part &part,
                       void *workspace) {
    if constexpr (__is_same(A, Sum) && __is_same(B, Sum))
      if (problem.plan->tile == Tile::Flat)
        return runFlat<Sum>(problem, part);
    RowBlock<Op, A, B>(problem, blocks, part, workspace).run();
  }
};

/// Calls `run` with the kernel of a row. A row of other instruction sets is not instantiated, and
/// the compiler never names its entry points.
template <InstructionSets Sets, typename Op, typename A, typename B>
void withKernel(auto run) {
  if constexpr ((Sets & only(kInstructionSet)) != 0)
    run(Kernel<Op, A, B>());
  else
    __builtin_trap();
}

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define PLIANT_TILE_KERNEL(sets, needs, Instruction, A, B, Sums)                                   \
  void pliant_contract_##Instruction##_##A##_##B##_##Sums(const Contraction *problem) {            \
    withKernel<(sets), Instruction<Sums>, A, B>([&](auto kernel) { kernel.runWhole(*problem); });  \
  }                                                                                                \
  void pliant_contract_rows_##Instruction##_##A##_##B##_##Sums(                                    \
      const Contraction *problem, int64_t begin, int64_t end, void *workspace) {                   \
    withKernel<(sets), Instruction<Sums>, A, B>(                                                   \
        [&](auto kernel) { kernel.runRows(*problem, begin, end, workspace); });                    \
  }                                                                                                \
  void pliant_contract_groups_##Instruction##_##A##_##B##_##Sums(const Contraction *problem) {     \
    withKernel<(sets), Instruction<Sums>, A, B>([&](auto kernel) { kernel.runGroups(*problem); }); \
  }
// NOLINTEND(bugprone-macro-parentheses)
#include "kernels/Table.def"

} // namespace pliant::kernels
