//===- CodesTest.cpp - The tile kernels for codes against a triple loop ---===//
// Built once for each instruction set. Results must be equal.
//===----------------------------------------------------------------------===//
#include "tests/unit/kernels/Codes.h"
#include "tests/unit/kernels/Problem.h"

namespace pliant::kernels {
namespace {

Draw always(int code) {
  return [code] { return code; };
}

class CodesTest : public KernelTest {
protected:
  Draw between(int lowest, int highest) {
    return [=, this] { return lowest + static_cast<int>(random() % (highest - lowest + 1)); };
  }

  Plan randomPlan(Access a, Access b) {
    Plan plan = randomLimits(random);
    plan.a = a;
    plan.b = b;
    plan.isPacked = 1;
    // Room for a panel that has been widened or unpacked, and for the bytes of a block of A.
    if (b == Access::Copied)
      plan.blockDepth = std::min<int64_t>(plan.blockDepth, 32);
    plan.cache.bBytes = std::max<int64_t>(plan.cache.bBytes, 192 << 10);
    return plan;
  }

  /// Every height and width of a tile, on any instruction set.
  static std::vector<Sizes> tileShapes(int64_t k) {
    std::vector<Sizes> all;
    for (int64_t m = 1; m <= 13; ++m)
      for (int64_t n = 1; n <= 65; n += n < 5 ? 1 : 4)
        all.push_back({1, m, n, k});
    return all;
  }
};

//===----------------------------------------------------------------------===//
// Exact sums of bytes
//===----------------------------------------------------------------------===//

class Bytes : public CodesTest {
protected:
  /// `left` is from 0 to 255. It is moved down by 128 for a kernel whose A has a sign.
  void check(Sizes sizes, const Draw &left, const Draw &right) {
    for (const TileKernel *kernel : kernelsFor({Encoding::I8, Encoding::SurveyedI8})) {
      SCOPED_TRACE(testing::Message() << kernel->name << ", " << sizes);
      const int lowest = kernel->a == Encoding::I8 ? -128 : 0;
      const LeftCodes<int32_t> a(sizes, [&] { return lowest + left(); }, random);
      const RightCodes<int32_t> b(sizes, 8, {}, right, random);
      Problem<int32_t, LeftCodes<int32_t>, RightCodes<int32_t>> problem(*kernel, sizes, a, b);
      expectSums(problem, plansFor(*kernel, sizes));
    }
  }

  /// With panels that are shared and with those that are not.
  std::vector<Plan> plansFor(const TileKernel &kernel, Sizes sizes) {
    const bool hasRowTile = sizes.m == 1 && !std::string_view(kernel.name).starts_with("Madd");
    std::vector<Plan> plans;
    for (int variant = 0; variant < 4; ++variant) {
      const bool isInPlace = sizes.k % termsPerWord(8) == 0 && random() % 3 != 0;
      Plan plan = randomPlan(isInPlace ? Access::InPlace : Access::Computed, Access::InPlace);
      plan.widenAboveRows = variant / 2;
      plan.tile = hasRowTile && variant % 2 == 0 ? Tile::Row : Tile::Outer;
      plans.push_back(plan);
    }
    return plans;
  }

  /// Weights of up to `most`, and one in `rarity` at an extreme.
  Draw tame(int most, unsigned rarity) {
    return [=, this, usual = between(-most, most)] {
      return random() % rarity == 0 ? pick(std::array{-128, 127}, random) : usual();
    };
  }

  /// For each length of run, weights that are mostly safe for it. Then some that are never safe.
  std::vector<Draw> kindsOfWeights() {
    return {between(-8, 8), between(-24, 24), between(-32, 32), between(-64, 64),  tame(8, 2000),
            tame(16, 2000), tame(32, 500),    tame(64, 100),    between(-128, 127)};
  }

  Draw anyByte = between(0, 255);
};

TEST_F(Bytes, ExtremeValues) {
  for (int left : {0, 255})
    for (int right : {-128, 127})
      for (Sizes sizes : {Sizes{1, 1, 70, 260}, Sizes{1, 13, 70, 259}})
        check(sizes, always(left), always(right));
}

/// With 255, a run of weights that total 128 fills 16 bits, and one more overflows them.
TEST_F(Bytes, WeightsOnEitherSideOfWhatARunCanHold) {
  for (int weight : {8, 9, 16, 17, 32, 33, 64, 65})
    for (int sign : {-1, 1})
      for (int64_t k : {256, 284})
        check({1, 12, 64, k}, always(255), always(sign * weight));
}

TEST_F(Bytes, EveryWeightTimesTheLargestByte) {
  int64_t count = 0;
  constexpr int64_t kTerms = 96;
  check({1, 6, 256, kTerms}, always(255), [&] { return count++ / kTerms % 256 - 128; });
}

TEST_F(Bytes, EveryKindOfWeights) {
  for (const Draw &weights : kindsOfWeights())
    for (Sizes sizes : {Sizes{1, 1, 130, 900}, Sizes{2, 11, 70, 515}, Sizes{1, 25, 130, 1000}}) {
      check(sizes, anyByte, weights);
      check(sizes, always(255), weights);
    }
}

TEST_F(Bytes, EveryTileShape) {
  for (Sizes sizes : tileShapes(76))
    check(sizes, anyByte, pick(kindsOfWeights(), random));
}

TEST_F(Bytes, EveryRemainderOfAWordAndOfAGroup) {
  for (int64_t k = 0; k <= 70; ++k)
    for (const Draw &weights : {between(-8, 8), between(-128, 127)})
      check({2, pick(std::array{1, 2, 7}, random), 35, k}, anyByte, weights);
}

TEST_F(Bytes, SizesOfZeroAndOne) {
  for (int64_t bits = 0; bits < 16; ++bits)
    check({bits & 1, bits >> 1 & 1, bits >> 2 & 1, bits >> 3}, anyByte, between(-128, 127));
}

TEST_F(Bytes, SeveralBlocksAlongEachAxis) {
  for (Sizes sizes : {Sizes{1, 150, 310, 801}, Sizes{1, 20, 70, 4100}, Sizes{1, 2, 9001, 3},
                      Sizes{1, 1000, 1, 72}, Sizes{300, 9, 10, 11}})
    check(sizes, anyByte, tame(32, 500));
}

TEST_F(Bytes, SumsWrap) {
  for (int left : {0, 255})
    check({1, 2, 3, 140'000}, always(left), always(-128));
}

//===----------------------------------------------------------------------===//
// Codes with scales
//===----------------------------------------------------------------------===//

constexpr std::array kScaleEncodings = {Encoding::F32, Encoding::F16, Encoding::BF16};
constexpr std::array kZeroEncodings = {Encoding::F32, Encoding::F16, Encoding::BF16, Encoding::U8};

class ScaledCodes : public CodesTest {
protected:
  static std::vector<const TileKernel *> kernels() {
    return kernelsFor({Encoding::ScaledU4, Encoding::ScaledU8});
  }

  static int highestCode(const TileKernel &kernel) { return (1 << bitsOf(kernel.b)) - 1; }

  Scaling randomScaling(const TileKernel &kernel) {
    const int64_t unit = kernel.a == Encoding::F32 ? termsPerWord(4) : kTermsPerScaleOfA;
    return {.terms = unit * pick(std::array{1, 2, 3, 4, 16, 1000}, random),
            .scales = pick(kScaleEncodings, random),
            .zeros = pick(kZeroEncodings, random),
            .hasZeros = static_cast<int64_t>(random() % 2),
            .zero = pick(std::array{0, highestCode(kernel) / 2 + 1}, random)};
  }

  /// Long sums take small codes of A, so that they stay exact.
  void check(const TileKernel &kernel, Sizes sizes, Scaling scaling) {
    check(kernel, sizes, scaling, sizes.k <= 512 ? between(-128, 127) : between(-8, 8),
          between(0, highestCode(kernel)));
  }

  void checkEachKernel(Sizes sizes) {
    for (const TileKernel *kernel : kernels())
      check(*kernel, sizes, randomScaling(*kernel));
  }

  /// A scaled A is padded to whole steps. An A of floats does not use `left`.
  void check(const TileKernel &kernel, Sizes sizes, Scaling scaling, const Draw &left,
             const Draw &right) {
    sizes.k = countOf(sizes.k, termsPerStep(kernel.a)) * termsPerStep(kernel.a);
    SCOPED_TRACE(testing::Message()
                 << kernel.name << ", " << sizes << ", a scale for each " << scaling.terms);
    const RightCodes<float> b(sizes, bitsOf(kernel.b), scaling, right, random);
    auto run = [&]<typename A>(const A &a, std::vector<Plan> plans) {
      for (Plan &plan : plans)
        plan.scaling = scaling;
      Problem<float, A, RightCodes<float>> problem(kernel, sizes, a, b);
      expectSums(problem, plans);
    };
    if (kernel.a == Encoding::ScaledI8) {
      std::vector plans{randomPlan(Access::InPlace, Access::InPlace),
                        randomPlan(Access::InPlace, Access::Copied)};
      if (sizes.m == 1)
        plans.emplace_back(randomPlan(Access::InPlace, Access::InPlace)).tile = Tile::Row;
      return run(LeftCodes<float>(sizes, left, random), plans);
    }

    const auto [form, access] = pick(std::array{std::pair{Form::RowMajor, Access::InPlace},
                                                std::pair{Form::ColumnMajor, Access::Copied},
                                                std::pair{Form::Computed, Access::Computed}},
                                     random);
    std::vector plans{randomPlan(access, Access::Copied)};
    if (sizes.k % termsPerWord(bitsOf(kernel.b)) == 0)
      plans.push_back(randomPlan(access, Access::InPlace));
    run(Matrices<float>({form, kernel.a}, sizes.batches, sizes.m, sizes.k, false, random), plans);
  }
};

TEST_F(ScaledCodes, ExtremeValues) {
  for (const TileKernel *kernel : kernels())
    for (int left : {-128, 127})
      for (int right : {0, highestCode(*kernel)})
        for (int64_t m : {1, 7})
          check(*kernel, {1, m, 70, 64}, randomScaling(*kernel), always(left), always(right));
}

TEST_F(ScaledCodes, EachEncodingOfScalesAndZeroPoints) {
  for (const TileKernel *kernel : kernels())
    for (Encoding scales : kScaleEncodings)
      for (Encoding zeros : kZeroEncodings)
        for (int64_t hasZeros : {0, 1})
          check(*kernel, {2, 5, 70, 96}, {32, scales, zeros, hasZeros, 3});
}

TEST_F(ScaledCodes, EveryTileShape) {
  for (Sizes sizes : tileShapes(72))
    checkEachKernel(sizes);
}

TEST_F(ScaledCodes, OneRowTimesAnyNumberOfPanels) {
  for (int64_t n = 16; n <= 300; n += 13)
    checkEachKernel({2, 1, n, 160});
}

TEST_F(ScaledCodes, EveryRemainderOfAWordAndOfABlock) {
  for (int64_t k = 0; k <= 70; ++k)
    checkEachKernel({2, pick(std::array{1, 2, 7}, random), 35, k});
}

TEST_F(ScaledCodes, SizesOfZeroAndOne) {
  for (int64_t bits = 0; bits < 16; ++bits)
    checkEachKernel({bits & 1, bits >> 1 & 1, bits >> 2 & 1, bits >> 3});
}

/// A block of the loops may then start within the terms of one scale.
TEST_F(ScaledCodes, SeveralBlocksAlongEachAxis) {
  for (Sizes sizes : {Sizes{1, 150, 210, 520}, Sizes{1, 2, 9001, 8}, Sizes{1, 1000, 1, 72},
                      Sizes{300, 9, 10, 11}})
    checkEachKernel(sizes);
  for (int repeat = 0; repeat < 8; ++repeat)
    checkEachKernel({1, pick(std::array{1, 3, 9}, random), 70, 2500 + 100 * repeat});
}

} // namespace
} // namespace pliant::kernels
