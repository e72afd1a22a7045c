//===- ContractionTest.cpp - The tile kernels against a triple loop -------===//
// Built once for each instruction set. The operands are small multiples of 1/8,
// so that every sum is exact in any order and results must be equal.
//===----------------------------------------------------------------------===//
#include "tests/unit/kernels/Problem.h"

#include <array>

namespace pliant::kernels {
namespace {

constexpr int kLeftForms = static_cast<int>(Form::Packed);
constexpr int kRightForms = kLeftForms + 1;
constexpr std::array kElements = {Element::F32, Element::F16, Element::BF16, Element::F64};
/// One form of B for each way in which the kernels read it.
constexpr std::array kMainForms = {Form::Packed, Form::RowMajor, Form::ColumnMajor, Form::Computed};

bool hostRunsKernels() {
#ifdef __x86_64__
  return PLIANT_NEEDS_AVX512 ? __builtin_cpu_supports("x86-64-v4")
                             : __builtin_cpu_supports("x86-64-v3");
#else
  return true;
#endif
}

class Kernels : public testing::Test {
protected:
  void SetUp() override {
    if (!hostRunsKernels())
      GTEST_SKIP() << "this processor lacks the instruction set";
  }

  template <typename Values>
  auto pick(const Values &values) {
    return values[random() % values.size()];
  }

  void check(Sizes sizes, Storage left, Storage right) {
    SCOPED_TRACE(testing::Message()
                 << sizes.batches << " of " << sizes.m << "x" << sizes.n << "x" << sizes.k
                 << ", forms " << static_cast<int>(left.form) << " and "
                 << static_cast<int>(right.form) << ", elements " << static_cast<int>(left.element)
                 << " and " << static_cast<int>(right.element));
    if (right.element == Element::F64)
      checkSums<double>(sizes, left, right);
    else
      checkSums<float>(sizes, left, right);
  }

  /// Checks each main form of B, with a random form of A and random types.
  void checkMainForms(Sizes sizes) {
    for (Form form : kMainForms) {
      Element right = pick(kElements);
      Element left = right == Element::F64 ? right : kElements[random() % 3];
      check(sizes, {static_cast<Form>(random() % kLeftForms), left}, {form, right});
    }
  }

  template <typename Sum>
  void checkSums(Sizes sizes, Storage left, Storage right) {
    Problem<Sum> problem(sizes, left, right, random);
    std::vector<Sum> expected = problem.reference();
    EXPECT_EQ(problem.contract(pick(std::array{1, 2, 5})), expected);
    if (right.form != Form::Packed)
      EXPECT_EQ(problem.contractRows(pick(std::array{5, 64, 1000})), expected);
  }

  std::mt19937 random{1};
};

TEST_F(Kernels, EveryPairOfLayoutsAndTypes) {
  constexpr std::array kRows = {1, 2, 5, 7, 13, 17};
  constexpr std::array kColumns = {1, 3, 4, 5, 15, 17, 33, 65, 131};
  constexpr std::array kDepths = {1, 7, 16, 33, 65, 97};
  for (int left = 0; left < kLeftForms; ++left)
    for (int right = 0; right < kRightForms; ++right)
      for (Element a : kElements)
        for (Element b : kElements)
          if ((a == Element::F64) == (b == Element::F64))
            check({2, pick(kRows), pick(kColumns), pick(kDepths)}, {static_cast<Form>(left), a},
                  {static_cast<Form>(right), b});
}

TEST_F(Kernels, EveryTileShape) {
  for (Element element : kElements) {
    for (int64_t m = 1; m <= 13; ++m) {
      for (int64_t n = 1; n <= 65; n += n < 5 ? 1 : 4)
        check({1, m, n, 9}, {Form::RowMajor, element}, {Form::Packed, element});
      check({1, m, 6, 251}, {Form::RowMajor, element}, {Form::ColumnMajor, element});
    }
  }
}

TEST_F(Kernels, TinyProductsOfWholeVectors) {
  for (Element element : kElements) {
    Storage left{Form::RowMajor, element == Element::F64 ? element : Element::F32};
    for (int64_t n : {4, 8, 16, 32, 48, 64})
      for (int64_t m : {1, 2, 11, 12})
        for (Form form : {Form::Packed, Form::RowMajor})
          check({2, m, n, 19}, left, {form, element});
  }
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
  for (Sizes sizes : {Sizes{1, 1, 700, 900}, Sizes{1, 14, 200, 2100}, Sizes{1, 200, 130, 500},
                      Sizes{7, 30, 70, 90}, Sizes{1, 400, 2, 700}}) {
    for (Form form : kMainForms) {
      Problem<float> problem(sizes, {Form::RowMajor, Element::F32}, {form, Element::F32}, random,
                             /*inexact=*/true);
      std::vector<float> alone = problem.contract(1);
      for (int64_t threads : {2, 3, 16, 200})
        EXPECT_EQ(problem.contract(threads), alone) << threads << " threads";
      if (form != Form::Packed)
        EXPECT_EQ(problem.contractRows(5), alone);
    }
  }
}

} // namespace
} // namespace pliant::kernels
