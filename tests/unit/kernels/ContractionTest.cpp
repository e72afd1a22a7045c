//===- ContractionTest.cpp - The tile kernels against a triple loop -------===//
// Built once for each instruction set. The factors are small multiples of 1/8,
// so that every sum is exact in any order and results must be equal.
//===----------------------------------------------------------------------===//
#include "tests/unit/kernels/Problem.h"

namespace pliant::kernels {
namespace {

constexpr int kLeftForms = static_cast<int>(Form::Packed);
constexpr int kRightForms = kLeftForms + 1;
/// One form of B for each way in which the kernels read it.
constexpr std::array kMainForms = {Form::Packed, Form::RowMajor, Form::ColumnMajor, Form::Computed};

class Kernels : public KernelTest {
protected:
  static std::vector<const TileKernel *> kernels() {
    return kernelsFor({Encoding::F16, Encoding::BF16, Encoding::F32, Encoding::F64});
  }

  void check(const TileKernel &kernel, Sizes sizes, Form left, Form right) {
    SCOPED_TRACE(testing::Message()
                 << kernel.name << ", " << sizes << ", forms " << static_cast<int>(left) << " and "
                 << static_cast<int>(right));
    if (kernel.sums == Encoding::F64)
      checkSums<double>(kernel, sizes, left, right);
    else
      checkSums<float>(kernel, sizes, left, right);
  }

  /// Checks each main form of B, with a random form of A and a random kernel.
  void checkMainForms(Sizes sizes) {
    for (Form form : kMainForms)
      check(*pick(kernels(), random), sizes, static_cast<Form>(random() % kLeftForms), form);
  }

  template <typename Sum>
  void checkSums(const TileKernel &kernel, Sizes sizes, Form left, Form right) {
    const Matrices<Sum> a({left, kernel.a}, sizes.batches, sizes.m, sizes.k, false, random);
    const Matrices<Sum> b({right, kernel.b}, sizes.batches, sizes.k, sizes.n, false, random);
    Problem<Sum> problem(kernel, sizes, a, b);
    expectSums(problem, plansFor(sizes, {left, kernel.a}, {right, kernel.b}, kernel.sums, random));
  }
};

TEST_F(Kernels, EveryRowOfTheTableInEveryPairOfLayouts) {
  constexpr std::array kRows = {1, 2, 5, 7, 13, 17};
  constexpr std::array kColumns = {1, 3, 4, 5, 15, 17, 33, 65, 131};
  constexpr std::array kDepths = {1, 7, 16, 33, 65, 97};
  for (const TileKernel *kernel : kernels())
    for (int left = 0; left < kLeftForms; ++left)
      for (int right = 0; right < kRightForms; ++right)
        check(*kernel, {2, pick(kRows, random), pick(kColumns, random), pick(kDepths, random)},
              static_cast<Form>(left), static_cast<Form>(right));
}

TEST_F(Kernels, EveryTileShape) {
  for (const TileKernel *kernel : kernels()) {
    for (int64_t m = 1; m <= 13; ++m) {
      for (int64_t n = 1; n <= 65; n += n < 5 ? 1 : 4)
        check(*kernel, {1, m, n, 9}, Form::RowMajor, Form::Packed);
      check(*kernel, {1, m, 6, 251}, Form::RowMajor, Form::ColumnMajor);
      check(*kernel, {1, m, 200, 70}, Form::RowMajor, Form::Packed);
    }
  }
}

TEST_F(Kernels, TinyProductsOfWholeVectors) {
  for (const TileKernel *kernel : kernels())
    for (int64_t n : {4, 8, 16, 32, 48, 64, 80, 208})
      for (int64_t m : {1, 2, 11, 12})
        for (Form form : {Form::Packed, Form::RowMajor})
          check(*kernel, {2, m, n, 19}, Form::RowMajor, form);
}

TEST_F(Kernels, SizesOfZeroAndOne) {
  for (int64_t bits = 0; bits < 16; ++bits)
    checkMainForms({bits & 1, bits >> 1 & 1, bits >> 2 & 1, bits >> 3});
  checkMainForms({3, 20, 300, 0});
}

TEST_F(Kernels, EdgesOfBlocks) {
  for (int64_t edge : {64, 128, 256, 384}) {
    for (int64_t size : {edge - 1, edge, edge + 1}) {
      checkMainForms({1, 13, 70, size});
      checkMainForms({1, 13, size, 40});
    }
  }
  for (int64_t m : {72, 73, 96, 97, 144, 145, 288, 289})
    checkMainForms({1, m, 70, 35});
}

TEST_F(Kernels, SeveralBlocksAlongEachAxis) {
  checkMainForms({1, 150, 710, 400});
  checkMainForms({1, 290, 65, 801});
  checkMainForms({1, 20, 70, 4100});
  checkMainForms({1, 6, 9, 17000});
  checkMainForms({1, 2, 50001, 3});
  checkMainForms({1, 40, 3, 9000});
  checkMainForms({1, 1000, 1, 70});
  checkMainForms({300, 9, 10, 11});
}

TEST_F(Kernels, SumsThatAreCarriedIntoTotals) {
  checkMainForms({1, 1, 35, 33000});
  checkMainForms({1, 7, 17, 33000});
  checkMainForms({1, 2, 300, 1100});
}

TEST_F(Kernels, BitsDoNotDependOnTheThreads) {
  constexpr Encoding kF32 = Encoding::F32;
  const TileKernel &kernel = *findTileKernel(kInstructionSet, Plain, kF32, kF32, kF32);
  for (Sizes sizes : {Sizes{1, 1, 700, 900}, Sizes{1, 14, 200, 2100}, Sizes{1, 200, 130, 500},
                      Sizes{7, 30, 70, 90}, Sizes{1, 400, 2, 700}}) {
    for (Form form : kMainForms) {
      constexpr bool kInexact = true;
      const Matrices<float> a({Form::RowMajor, kF32}, sizes.batches, sizes.m, sizes.k, kInexact,
                              random);
      const Matrices<float> b({form, kF32}, sizes.batches, sizes.k, sizes.n, kInexact, random);
      Problem<float> problem(kernel, sizes, a, b);
      for (const Plan &plan : plansFor(sizes, {Form::RowMajor, kF32}, {form, kF32}, kF32, random)) {
        std::vector<float> alone = problem.contract(plan, 1);
        for (int64_t threads : {2, 3, 16, 200})
          EXPECT_EQ(problem.contract(plan, threads), alone) << threads << " threads";
        if (plan.blockRows > 0)
          EXPECT_EQ(problem.contractRows(plan, 5), alone);
      }
    }
  }
}

} // namespace
} // namespace pliant::kernels
