//===- SizePropertyTest.cpp - Random sizes against plain integers ---------===//
// Each expression is built twice: in the algebra, and in wrapping 64-bit
// integers at one value of each symbol. All that the algebra says must hold there.
//===----------------------------------------------------------------------===//

#include "compiler/sizes/Limits.h"

#include "llvm/Support/MathExtras.h"

#include <gtest/gtest.h>

#include <random>

namespace pliant {
namespace {

constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

int64_t wrapped(__int128 value) { return static_cast<int64_t>(value); }

int64_t plainQuotient(int64_t a, int64_t b) {
  return b == -1 ? wrapped(-__int128{a}) : llvm::divideFloorSigned(a, b);
}

struct Sample {
  Size size;
  int64_t value;
};

/// Makes expressions of small sizes, or else of data at the edges of its range.
class Sampler {
public:
  Sampler(unsigned seed, bool withData) : random(seed), withData(withData) {
    for (const char *name : {"m", "n", "k"})
      leaves.push_back(symbol({0, kLargestSize}, draw(7), name));
    leaves.push_back(symbol({-5, 5}, draw(11) - 5, "s"));
    if (!withData)
      return;
    leaves.push_back(symbol({}, edge(), "x"));
    leaves.push_back(symbol({}, edge(), "y"));
    leaves.push_back(symbol({0, kLargestSize}, kLargestSize >> draw(30), "large"));
  }

  Sample expression(int64_t depth) {
    if (depth == 0) {
      const int64_t constant = withData && draw(2) == 0 ? edge() : draw(12) - 3;
      return draw(3) == 0 ? Sample{constant, constant} : leaves[draw(std::ssize(leaves))];
    }
    Sample a = expression(depth - 1);
    Sample b = expression(draw(depth));
    switch (draw(8)) {
    case 0:
      return arithmetic(a.size + b.size, __int128{a.value} + b.value);
    case 1:
      return arithmetic(a.size - b.size, __int128{a.value} - b.value);
    case 2:
      return arithmetic(a.size * b.size, __int128{a.value} * b.value);
    case 3:
      return {min(a.size, b.size), std::min(a.value, b.value)};
    case 4:
      return {max(a.size, b.size), std::max(a.value, b.value)};
    case 5:
      return b.value == 0 ? a : Sample{floorDiv(a.size, b.size), plainQuotient(a.value, b.value)};
    case 6:
      return b.value == 0
                 ? a
                 : arithmetic(mod(a.size, b.size),
                              a.value - __int128{plainQuotient(a.value, b.value)} * b.value);
    default:
      return broadcast(a, b);
    }
  }

  /// Works `size` out with no help from the algebra.
  int64_t valueOf(const Size &size) const {
    int64_t sum = 0;
    for (const Size::Term &term : size.terms()) {
      int64_t product = term.coefficient;
      for (const Atom *factor : term.factors)
        product = wrapped(__int128{product} * valueOf(*factor));
      sum = wrapped(__int128{sum} + product);
    }
    return sum;
  }

  /// Replaces about half of the symbols with their values.
  Size partlyKnown(const Size &size) {
    const uint64_t chosen = random();
    return size.substitute([&](const Atom &atom) -> std::optional<Size> {
      if (atom.kind == Atom::Kind::Symbol && (chosen >> (atom.id % 64)) % 2 == 1)
        return valueOf(atom);
      return std::nullopt;
    });
  }

private:
  int64_t draw(int64_t count) { return static_cast<int64_t>(random() % count); }

  int64_t edge() {
    const int64_t power = int64_t{1} << std::array{8, 31, 32, 40, 56, 60, 61, 62}[draw(8)];
    return std::array{kMin, kMax, power, -power, power - 1, power + 1, draw(9) - 4}[draw(7)];
  }

  Sample symbol(Range range, int64_t value, const char *name) {
    Size size = table.symbol(range, name);
    values[size.atom()] = value;
    return {size, value};
  }

  /// With data about, what might overflow is admitted as SizeAnalysis admits it.
  Sample arithmetic(const Size &size, __int128 exact) {
    return !withData || isSafeIfWrapped(size) ? Sample{size, wrapped(exact)}
                                              : symbol({}, wrapped(exact), "wrapped");
  }

  static Sample broadcast(const Sample &a, const Sample &b) {
    auto isSize = [](const Sample &x) { return x.size.range().within(0, kLargestSize); };
    if (!isSize(a) || !isSize(b) || (a.value != b.value && a.value != 1 && b.value != 1))
      return a;
    return {broadcastOf({a.size, b.size}), a.value == 1 ? b.value : a.value};
  }

  int64_t valueOf(const Atom &atom) const {
    if (atom.kind == Atom::Kind::Symbol)
      return values.at(&atom);
    int64_t result = valueOf(atom.operands.front());
    for (const Size &operand : llvm::ArrayRef(atom.operands).drop_front()) {
      const int64_t next = valueOf(operand);
      if (atom.kind == Atom::Kind::FloorDiv)
        result = plainQuotient(result, next == 0 ? 1 : next);
      else if (atom.kind == Atom::Kind::Broadcast)
        result = result == 1 ? next : result;
      else
        result = atom.kind == Atom::Kind::Min ? std::min(result, next) : std::max(result, next);
    }
    return result;
  }

  std::mt19937_64 random;
  bool withData;
  AtomTable table;
  std::vector<Sample> leaves;
  std::map<const Atom *, int64_t> values;
};

void expectTrueOf(const Size &size, int64_t value, const Sampler &sampler) {
  EXPECT_EQ(sampler.valueOf(size), value) << size.str();
  EXPECT_LE(size.range().lowest, value) << size.str();
  EXPECT_GE(size.range().highest, value) << size.str();
}

struct SizePropertyTest : testing::TestWithParam<bool> {};

TEST_P(SizePropertyTest, ValuesRangesAndProofsHold) {
  for (unsigned seed = 0; seed < 20'000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sampler sampler(seed, /*withData=*/GetParam());
    const Sample a = sampler.expression(4), b = sampler.expression(seed % 3);
    expectTrueOf(a.size, a.value, sampler);
    expectTrueOf(sampler.partlyKnown(a.size), a.value, sampler);
    for (const auto &[x, y] : {std::pair(a, b), std::pair(b, a)}) {
      EXPECT_TRUE(!provablyAtMost(x.size, y.size) || x.value <= y.value)
          << x.size.str() << " <= " << y.size.str();
      EXPECT_TRUE(!provablyLess(x.size, y.size) || x.value < y.value)
          << x.size.str() << " < " << y.size.str();
    }
    if (const std::optional<Size> quotient = exactQuotient(a.size, b.size))
      EXPECT_EQ(wrapped(__int128{sampler.valueOf(*quotient)} * b.value), a.value);
  }
}

INSTANTIATE_TEST_SUITE_P(, SizePropertyTest, testing::Bool(),
                         [](const auto &info) { return info.param ? "Data" : "Sizes"; });

} // namespace
} // namespace pliant
