//===- Attention.cpp - Share attention among threads ----------------------===//
// A prompt has rows enough for all threads, which take a block of them at a time.
// A step has few, so its keys are cut into parts, whose softmaxes are then merged in
// order. The cuts depend on the sizes alone, and so does the result.
//===----------------------------------------------------------------------===//
#include "kernels/Attention.h"

#include "kernels/QueryBlock.h"

namespace pliant::kernels {
namespace {

class AttentionRun {
public:
  explicit AttentionRun(const Attention &problem)
      : problem(problem), plan(*problem.plan), call(problem.call), height(heightOfBlocks()) {}

  void run() const {
    const int64_t blocks = ceilDiv(problem.keys, plan.blockKeys);
    const int64_t parts = min(blocks, plan.mostParts / problem.batches);
    if (problem.rows <= plan.bandRows && parts > 1)
      return runByParts(ceilDiv(blocks, parts) * plan.blockKeys);
    const int64_t inBatch = ceilDiv(problem.rows, height);
    share(problem.batches * inBatch, height * problem.keys,
          [&](int64_t item, const AttentionWorkspace &memory) {
            // Under a causal mask the last rows take longest, so they should not start last.
            const int64_t first = (inBatch - 1 - item % inBatch) * height;
            runRows(item / inBatch, {first, min(first + height, problem.rows)}, memory);
          });
  }

private:
  /// As high as leaves each thread a few blocks.
  [[nodiscard]] int64_t heightOfBlocks() const {
    constexpr int64_t kBlocksPerThread = 3;
    const int64_t wanted = ceilDiv(kBlocksPerThread * (call->threads - 1), problem.batches);
    const int64_t blocks = max(wanted, ceilDiv(problem.rows, plan.blockRows));
    return min(roundUp(ceilDiv(problem.rows, blocks), plan.bandRows), problem.rows);
  }

  /// Calls `visit` for each item, which has about so many `scores`.
  template <typename Visit>
  void share(int64_t items, int64_t scores, Visit visit) const {
    auto runItems = [&](int64_t begin, int64_t end, void *workspace) {
      const AttentionWorkspace memory(problem, height, workspace);
      for (int64_t item = begin; item < end && !isCancelled(problem); ++item)
        visit(item, memory);
    };
    abi::Task task = [](void *closure, int64_t begin, int64_t end, void *workspace) {
      (*static_cast<decltype(runItems) *>(closure))(begin, end, workspace);
    };
    const int64_t perScore = problem.features + problem.columns;
    const int64_t grain = ceilDiv(plan.leastPieceWork / perScore, scores + plan.scoresPerItem);
    call->services->parallel(call, task, &runItems, items, max(grain, 1),
                             AttentionWorkspace(problem, height, nullptr).bytes);
  }

  void runRows(int64_t batch, Interval rows, const AttentionWorkspace &memory) const {
    const QueryBlock block(problem, memory, batch, rows);
    block.start();
    block.add({0, problem.keys}, /*skipsHidden=*/plan.hasMask);
    block.finish();
  }

  void runByParts(int64_t length) const {
    const int64_t parts = ceilDiv(problem.keys, length);
    // What a part leaves: each row's sums, with its softmax in a line before them.
    constexpr int64_t kLine = kLineBytes / kBytes<F32>;
    const int64_t sizes[] = {problem.batches, parts, problem.rows,
                             kLine + roundUp(problem.columns, kLine)};
    void *buffer =
        call->services->allocate(call, sizes, 4, kBytes<F32>, abi::Use::Temporary, "attention");
    if (hasStopped())
      return;
    const Rows<F32> records{static_cast<F32 *>(buffer), sizes[3]};
    const Interval rows{0, problem.rows};

    share(problem.batches * parts, problem.rows * length,
          [&](int64_t item, const AttentionWorkspace &memory) {
            const QueryBlock block(problem, memory, item / parts, rows);
            const int64_t first = item % parts * length;
            block.start();
            block.add({first, first + length}, /*skipsHidden=*/plan.hasMask);
            const Rows<F32> own = records.from(item * problem.rows, 0);
            for (int64_t i = 0; i < problem.rows; ++i)
              __builtin_memcpy(own[i], &memory.softmaxes[i], sizeof(RunningSoftmax));
            copy(memory.sums.matrix(), problem.rows, problem.columns, own.from(0, kLine));
          });
    if (hasStopped())
      return;
    share(problem.batches, problem.rows * parts,
          [&](int64_t batch, const AttentionWorkspace &memory) {
            const QueryBlock block(problem, memory, batch, rows);
            block.reset(rows);
            const Rows<F32> own = records.from(batch * parts * problem.rows, 0);
            for (int64_t part = 0, record = 0; part < parts; ++part)
              for (int64_t i = 0; i < problem.rows; ++i, ++record)
                memory.softmaxes[i].merge(memory.sums[i], {own[record][0], own[record][1]},
                                          own[record] + kLine, problem.columns);
            block.finish();
          });
    call->services->release(call, buffer);
  }

  [[nodiscard]] bool hasStopped() const {
    return __atomic_load_n(&call->failed, __ATOMIC_RELAXED) != 0;
  }

  const Attention &problem;
  const AttentionPlan &plan;
  abi::Call *call;
  int64_t height;
};

} // namespace

void pliant_attend(const Attention *problem) {
  if (problem->batches > 0 && problem->rows > 0 && problem->columns > 0)
    AttentionRun(*problem).run();
}

} // namespace pliant::kernels
