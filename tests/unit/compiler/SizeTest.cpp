//===- SizeTest.cpp - The size algebra against plain integers -------------===//

#include "compiler/sizes/Size.h"

#include "llvm/Support/MathExtras.h"

#include <gtest/gtest.h>

#include <random>

namespace pliant {
namespace {

struct SizeTest : testing::Test {
  AtomTable table;
  Size m = table.symbol({0, kLargestSize}, "m"), n = table.symbol({0, kLargestSize}, "n");
};

TEST_F(SizeTest, EqualPolynomialsAreEqual) {
  EXPECT_EQ((m + n) * (m - n), m * m - n * n);
  EXPECT_EQ(exactQuotient(m * n * 6, n * 2), m * 3);
  EXPECT_NE(m, n);
}

TEST_F(SizeTest, SplittingAndMergingAnIndexCancel) {
  EXPECT_EQ(floorDiv(m, 64) * 64 + mod(m, 64), m);
}

TEST_F(SizeTest, BroadcastingAgainChangesNothing) {
  Size both = broadcastOf({m, n});
  EXPECT_EQ(broadcastOf({n, both, 1}), both);
}

TEST_F(SizeTest, AStrideIsACoefficient) {
  EXPECT_EQ((m * n * 4 + n + 7).coefficientOf(*m.atom()), n * 4);
  EXPECT_EQ(floorDiv(m, 2).coefficientOf(*m.atom()), std::nullopt);
}

/// A random expression, both simplified and worked out at given values.
struct Sample {
  Size size;
  int64_t value;
};

Sample randomSample(std::mt19937 &random, llvm::ArrayRef<Sample> symbols, int depth) {
  if (depth == 0) {
    auto constant = static_cast<int64_t>(random() % 9) - 3;
    return random() % 3 == 0 ? Sample{constant, constant} : symbols[random() % symbols.size()];
  }
  Sample a = randomSample(random, symbols, depth - 1),
         b = randomSample(random, symbols, static_cast<int>(random() % depth));
  switch (random() % 6) {
  case 0:
    return {a.size + b.size, a.value + b.value};
  case 1:
    return {a.size - b.size, a.value - b.value};
  case 2:
    return {a.size * b.size, a.value * b.value};
  case 3:
    return {min(a.size, b.size), std::min(a.value, b.value)};
  case 4:
    return {max(a.size, b.size), std::max(a.value, b.value)};
  default:
    return b.value == 0
               ? a
               : Sample{floorDiv(a.size, b.size), llvm::divideFloorSigned(a.value, b.value)};
  }
}

TEST_F(SizeTest, SimplifyingKeepsValuesAndProofsHold) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    const Sample symbols[] = {{m, static_cast<int64_t>(random() % 7)},
                              {n, static_cast<int64_t>(random() % 7)}};
    Sample a = randomSample(random, symbols, 3), b = randomSample(random, symbols, 2);
    Size worked = a.size.substitute([&](const Atom &atom) -> std::optional<Size> {
      for (const Sample &symbol : symbols)
        if (symbol.size.atom() == &atom)
          return symbol.value;
      return std::nullopt;
    });
    ASSERT_EQ(worked.constant(), a.value) << a.size.str();
    ASSERT_TRUE((Range{a.value, a.value}).within(a.size.range().lowest, a.size.range().highest))
        << a.size.str();
    ASSERT_TRUE(!provablyAtMost(a.size, b.size) || a.value <= b.value)
        << a.size.str() << " <= " << b.size.str();
  }
}

} // namespace
} // namespace pliant
