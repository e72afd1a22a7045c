//===- Problem.h - A contraction with random factors, and its plain twin --===//
#pragma once

#include "tests/unit/kernels/Plans.h"

#include <algorithm>

namespace pliant::kernels {

struct Entries {
  WholeEntry *whole;
  RowsEntry *rows;
};

/// In the order of `kTileKernels`.
inline constexpr Entries kEntries[] = {
#define PLIANT_TILE_KERNEL(sets, needs, Instruction, A, B, Sums)                                   \
  {pliant_contract_##Instruction##_##A##_##B##_##Sums,                                             \
   pliant_contract_rows_##Instruction##_##A##_##B##_##Sums},
#include "kernels/Table.def"
};

template <typename Sum>
class Problem {
public:
  Problem(const TileKernel &kernel, Sizes sizes, Form left, Form right, std::mt19937 &random,
          bool inexact = false)
      : entries(kEntries[&kernel - kTileKernels]), sizes(sizes),
        a({left, kernel.a}, sizes.batches, sizes.m, sizes.k, inexact, random),
        b({right, kernel.b}, sizes.batches, sizes.k, sizes.n, inexact, random) {}

  /// The triple loop.
  [[nodiscard]] std::vector<Sum> reference() const {
    std::vector<Sum> c(sizes.batches * sizes.m * sizes.n);
    for (int64_t batch = 0; batch < sizes.batches; ++batch) {
      for (int64_t i = 0; i < sizes.m; ++i) {
        Sum *sums = c.data() + (batch * sizes.m + i) * sizes.n;
        for (int64_t k = 0; k < sizes.k; ++k) {
          Sum left = a.row(batch, i)[k];
          const Sum *right = b.row(batch, k);
          for (int64_t j = 0; j < sizes.n; ++j)
            sums[j] += left * right[j];
        }
      }
    }
    return c;
  }

  /// Runs the kernels as they would run on `threads` threads, but one piece after another.
  std::vector<Sum> contract(const Plan &plan, int64_t threads) {
    abi::Services services{.parallel = runBackwards};
    abi::Call call{.services = &services, .threads = threads};
    Contraction contraction = start(plan, call);
    entries.whole(&contraction);
    return collect(plan);
  }

  /// Runs the kernels on `step` rows at a time.
  std::vector<Sum> contractRows(const Plan &plan, int64_t step) {
    abi::Call call{.threads = 1};
    Contraction contraction = start(plan, call);
    int64_t rows = sizes.batches * sizes.m;
    for (int64_t row = 0; row < rows; row += step)
      entries.rows(&contraction, row, std::min(row + step, rows), workspace);
    return collect(plan);
  }

private:
  /// It ends at a fence, after no more than the plan's budget.
  static inline void *workspace = nullptr;

  static void placeWorkspace(const CacheBudget &cache) {
    static const Fenced kMemory(kWorkspaceBytes, /*fenceAtEnd=*/true);
    workspace = kMemory.data() + kMostCacheBudget - (cache.aBytes + cache.bBytes + cache.sumsBytes);
  }

  static void runBackwards(abi::Call * /*call*/, abi::Task task, void *environment, int64_t count,
                           int64_t grain, int64_t scratchBytes) {
    ASSERT_LE(scratchBytes, kWorkspaceBytes);
    for (int64_t begin = (count - 1) / grain * grain; begin >= 0; begin -= grain)
      task(environment, begin, std::min(begin + grain, count), workspace);
  }

  template <Matrices<Sum> Problem::*Member>
  [[nodiscard]] Factor describe() const {
    auto locate = [](void *self, int64_t batch) -> void * {
      return (static_cast<Problem *>(self)->*Member).locate(batch);
    };
    auto compute = [](void *self, const Block *block) {
      (static_cast<Problem *>(self)->*Member).compute(*block);
    };
    return (this->*Member).describe(locate, compute);
  }

  static void *locateResult(void *self, int64_t batch) {
    auto &problem = *static_cast<Problem *>(self);
    return problem.result.data() + batch * problem.sizes.m * problem.sizes.n;
  }

  Contraction start(const Plan &plan, abi::Call &call) {
    placeWorkspace(plan.cache);
    result.assign(sizes.batches * sizes.m * sizes.n, 0);
    finishes.assign(result.size(), 0);
    return {.plan = &plan,
            .batches = sizes.batches,
            .m = sizes.m,
            .n = sizes.n,
            .k = sizes.k,
            .a = describe<&Problem::a>(),
            .b = describe<&Problem::b>(),
            .c = {.locate = plan.epilogue == Epilogue::Separate ? nullptr : locateResult,
                  .rowStride = sizes.n},
            .epilogue = [](void *self,
                           const Block *block) { static_cast<Problem *>(self)->finish(*block); },
            .environment = this,
            .call = &call};
  }

  void finish(const Block &block) {
    ASSERT_TRUE(block.batch >= 0 && block.batch < sizes.batches);
    ASSERT_TRUE(block.rows > 0 && block.row >= 0 && block.row + block.rows <= sizes.m);
    ASSERT_TRUE(block.columns > 0 && block.column >= 0 && block.column + block.columns <= sizes.n);
    for (int64_t i = 0; i < block.rows; ++i) {
      int64_t first = (block.batch * sizes.m + block.row + i) * sizes.n + block.column;
      for (int64_t j = 0; j < block.columns; ++j) {
        result[first + j] = static_cast<const Sum *>(block.data)[i * block.stride + j];
        ++finishes[first + j];
      }
    }
  }

  std::vector<Sum> collect(const Plan &plan) {
    auto isRight = [&](int count) {
      return count == 1 || (count == 0 && plan.epilogue == Epilogue::None);
    };
    EXPECT_TRUE(std::ranges::all_of(finishes, isRight)) << "each sum is finished once";
    return std::move(result);
  }

  Entries entries;
  Sizes sizes;
  Matrices<Sum> a, b;
  std::vector<Sum> result;
  std::vector<int> finishes;
};

} // namespace pliant::kernels
