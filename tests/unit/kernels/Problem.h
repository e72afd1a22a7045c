//===- Problem.h - A contraction with random factors, and its plain twin --===//
#pragma once

#include "tests/unit/kernels/Plans.h"

#include <sys/auxv.h>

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

/// The factors are those of Matrices.h or of Codes.h.
template <typename Sum, typename A = Matrices<Sum>, typename B = A>
class Problem {
public:
  Problem(const TileKernel &kernel, Sizes sizes, const A &a, const B &b)
      : entries(kEntries[&kernel - kTileKernels]), sizes(sizes), a(a), b(b) {}

  /// The triple loop. Integers wrap.
  [[nodiscard]] std::vector<Sum> reference() const {
    using Wide = std::conditional_t<std::is_integral_v<Sum>, int64_t, Sum>;
    std::vector<Wide> c(sizes.batches * sizes.m * sizes.n);
    for (int64_t batch = 0; batch < sizes.batches; ++batch) {
      for (int64_t i = 0; i < sizes.m; ++i) {
        Wide *sums = c.data() + (batch * sizes.m + i) * sizes.n;
        for (int64_t k = 0; k < sizes.k; ++k) {
          Wide left = a.row(batch, i)[k];
          const Sum *right = b.row(batch, k);
          for (int64_t j = 0; j < sizes.n; ++j)
            sums[j] += left * right[j];
        }
      }
    }
    return {c.begin(), c.end()};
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
    std::memset(workspace, 0, sizeof(int64_t));
    for (int64_t begin = (count - 1) / grain * grain; begin >= 0; begin -= grain)
      task(environment, begin, std::min(begin + grain, count), workspace);
  }

  static const A &left(void *self) { return static_cast<Problem *>(self)->a; }
  static const B &right(void *self) { return static_cast<Problem *>(self)->b; }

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
            .a = a.template describe<left>(),
            .b = b.template describe<right>(),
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
  const A &a;
  const B &b;
  std::vector<Sum> result;
  std::vector<int> finishes;
};

/// Skips its tests on a processor that lacks this build's instruction set.
class KernelTest : public testing::Test {
protected:
  void SetUp() override {
#ifdef __x86_64__
    if (PLIANT_NEEDS_AVX512 ? !__builtin_cpu_supports("x86-64-v4")
                            : !__builtin_cpu_supports("x86-64-v3"))
      GTEST_SKIP() << "this processor lacks the instruction set";
#endif
  }

  /// Those rows of the table that can run here, and whose B is in one of `encodings`.
  static std::vector<const TileKernel *> kernelsFor(std::initializer_list<Encoding> encodings) {
    std::vector<const TileKernel *> rows;
    for (const TileKernel &row : kTileKernels)
      if (row.runsOn(kInstructionSet, extensions()) && std::ranges::count(encodings, row.b) > 0)
        rows.push_back(&row);
    return rows;
  }

  /// Runs the whole problem on some threads, or else some rows at a time.
  template <typename Sum, typename A, typename B>
  void expectSums(Problem<Sum, A, B> &problem, const std::vector<Plan> &plans) {
    const std::vector<Sum> expected = problem.reference();
    for (const Plan &plan : plans) {
      SCOPED_TRACE(testing::Message() << "tile " << static_cast<int>(plan.tile) << ", access "
                                      << static_cast<int>(plan.b) << ", blocks of "
                                      << plan.blockRows << "x" << plan.blockDepth);
      if (plan.blockRows > 0 && random() % 3 == 0)
        EXPECT_EQ(problem.contractRows(plan, pick(std::array{5, 64, 1000}, random)), expected);
      else
        EXPECT_EQ(problem.contract(plan, pick(std::array{1, 2, 5}, random)), expected);
    }
  }

  std::mt19937 random{1};

private:
  static Extensions extensions() {
#if defined(PLIANT_PLAIN_CODE)
    return HasVnni | HasBf16;
#elif defined(__x86_64__)
    const bool hasVnni = PLIANT_NEEDS_AVX512 ? __builtin_cpu_supports("avx512vnni")
                                             : __builtin_cpu_supports("avxvnni");
    return (hasVnni ? HasVnni : Plain) | (__builtin_cpu_supports("avx512bf16") ? HasBf16 : Plain);
#else
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? HasDot : Plain) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? HasI8mm : Plain);
#endif
  }
};

inline std::ostream &operator<<(std::ostream &out, Sizes sizes) {
  return out << sizes.batches << " of " << sizes.m << "x" << sizes.n << "x" << sizes.k;
}

} // namespace pliant::kernels
