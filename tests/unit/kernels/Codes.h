//===- Codes.h - Random factors of codes, as the compiler stores them -----===//
// Scales are small powers of two, and zero points are multiples of 1/2, so that
// sums of floats are exact in any order.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Survey.h"
#include "tests/unit/kernels/Plans.h"

#include <functional>

namespace pliant::kernels {

/// Gives the next code.
using Draw = std::function<int()>;

constexpr int64_t countOf(int64_t total, int64_t each) { return (total + each - 1) / each; }

/// Equal shares of fenced memory, one for each matrix of a batch.
class Batch {
public:
  Batch(int64_t count, int64_t bytesOfEach, std::mt19937 &random)
      : bytesOfEach(bytesOfEach), memory(count * bytesOfEach, random() % 2 == 0) {}

  char *operator[](int64_t batch) const { return memory.data() + batch * bytesOfEach; }
  void clear(int64_t batch) const { std::memset((*this)[batch], 0, bytesOfEach); }

private:
  int64_t bytesOfEach;
  Fenced memory;
};

/// An A of bytes, which has scales if the sums are floats.
template <typename Sum>
class LeftCodes {
  static constexpr bool kIsScaled = std::is_floating_point_v<Sum>;

public:
  LeftCodes(Sizes sizes, const Draw &draw, std::mt19937 &random)
      : sizes(sizes), stride(sizes.k + (kIsScaled ? 0 : pick(std::array{0, 4, 64}, random))),
        codes(sizes.batches, sizes.m * stride, random),
        scales(sizes.batches, sizes.m * (sizes.k / kTermsPerScaleOfA) * sizeof(float), random) {
    float scale = 1;
    for (int64_t batch = 0; batch < sizes.batches; ++batch)
      for (int64_t i = 0; i < sizes.m; ++i)
        for (int64_t k = 0; k < sizes.k; ++k) {
          if (kIsScaled && k % kTermsPerScaleOfA == 0) {
            scale = pick(std::array{1.0F, 2.0F}, random);
            reinterpret_cast<float *>(scales[batch])[(i * sizes.k + k) / kTermsPerScaleOfA] = scale;
          }
          const int code = draw();
          codes[batch][i * stride + k] = static_cast<char>(code);
          values.push_back(static_cast<Sum>(scale) * code);
        }
  }

  [[nodiscard]] const Sum *row(int64_t batch, int64_t i) const {
    return values.data() + (batch * sizes.m + i) * sizes.k;
  }

  template <auto Find>
  [[nodiscard]] Factor describe() const {
    return {
        .locate = [](void *self, int64_t batch) -> void * { return Find(self).codes[batch]; },
        .rowStride = stride,
        .columnStride = 1,
        .compute = [](void *self, const Block *block) { Find(self).compute(*block); },
        .locateScales = [](void *self, int64_t batch) -> void * {
          return Find(self).scales[batch];
        },
    };
  }

private:
  /// Like generated code, it leaves rubbish after each row.
  void compute(const Block &block) const {
    ASSERT_TRUE(block.rows > 0 && block.row >= 0 && block.row + block.rows <= sizes.m);
    ASSERT_TRUE(block.columns > 0 && block.column >= 0 && block.column + block.columns <= sizes.k);
    for (int64_t i = 0; i < block.rows; ++i) {
      char *bytes = static_cast<char *>(block.data) + i * block.stride;
      std::memset(bytes + block.columns, 0xff, termsPerWord(8));
      std::memcpy(bytes, codes[block.batch] + (block.row + i) * stride + block.column,
                  block.columns);
    }
  }

  Sizes sizes;
  int64_t stride;
  Batch codes, scales;
  std::vector<Sum> values;
};

/// A packed B: signed bytes and their surveys, or if the sums are floats, planes.
template <typename Sum>
class RightCodes {
  static constexpr bool kIsScaled = std::is_floating_point_v<Sum>;
  static constexpr int64_t kStrip = stripWidth(sizeof(Sum));

public:
  RightCodes(Sizes sizes, int64_t bits, Scaling scaling, const Draw &draw, std::mt19937 &random)
      : sizes(sizes), bits(bits), scaling(scaling), strips(countOf(sizes.n, kStrip)),
        rows(countOf(sizes.k, termsPerWord(bits))),
        blocks(kIsScaled ? countOf(sizes.k, scaling.terms) : 0),
        words(sizes.batches, strips * rows * kLineBytes + surveyBytes(), random),
        scales(sizes.batches, strips * blocks * kStrip * bytesOf(scaling.scales), random),
        zeros(sizes.batches, strips * blocks * kStrip * bytesOf(scaling.zeros), random),
        values(sizes.batches * sizes.k * sizes.n) {
    for (int64_t batch = 0; batch < sizes.batches; ++batch) {
      words.clear(batch);
      for (int64_t j = 0; j < sizes.n; ++j)
        fillColumn(batch, j, draw, random);
      if (!kIsScaled)
        survey(words[batch]);
    }
  }

  [[nodiscard]] const Sum *row(int64_t batch, int64_t k) const {
    return values.data() + (batch * sizes.k + k) * sizes.n;
  }

  template <auto Find>
  [[nodiscard]] Factor describe() const {
    return {
        .locate = [](void *self, int64_t batch) -> void * { return Find(self).words[batch]; },
        .locateScales = [](void *self, int64_t batch) -> void * {
          return Find(self).scales[batch];
        },
        .locateZeros = [](void *self, int64_t batch) -> void * { return Find(self).zeros[batch]; },
    };
  }

private:
  [[nodiscard]] int64_t surveyBytes() const {
    return kIsScaled ? 0
                     : countOf(strips * countOf(rows, kGroupWords) * sizeof(Survey), kLineBytes) *
                           kLineBytes;
  }

  static int64_t offsetOf(int64_t row, int64_t rowsInStrip, int64_t j) {
    return (j / kStrip * rowsInStrip + row) * kStrip + j % kStrip;
  }

  void fillColumn(int64_t batch, int64_t j, const Draw &draw, std::mt19937 &random) {
    float scale = 1, zero = kIsScaled ? scaling.zero : 0;
    for (int64_t k = 0; k < sizes.k; ++k) {
      if (kIsScaled && k % scaling.terms == 0) {
        const int64_t entry = offsetOf(k / scaling.terms, blocks, j);
        scale = pick(std::array{-2.0F, -1.0F, 1.0F, 2.0F}, random);
        encode(scale, scaling.scales, scales[batch] + entry * bytesOf(scaling.scales));
        if (scaling.hasZeros) {
          zero = randomZero(random);
          encode(zero, scaling.zeros, zeros[batch] + entry * bytesOf(scaling.zeros));
        }
      }
      const int code = draw();
      const int64_t perWord = termsPerWord(bits);
      reinterpret_cast<uint32_t *>(words[batch])[offsetOf(k / perWord, rows, j)] |=
          static_cast<uint32_t>(code & ((1 << bits) - 1)) << shiftInWord(k % perWord, bits);
      values[(batch * sizes.k + k) * sizes.n + j] = (static_cast<float>(code) - zero) * scale;
    }
  }

  [[nodiscard]] float randomZero(std::mt19937 &random) const {
    const auto whole = static_cast<float>(random() % (1 << bits));
    return scaling.zeros != Encoding::U8 && whole < 128 ? whole + 0.5F : whole;
  }

  void survey(char *matrix) const {
    auto *next = reinterpret_cast<Survey *>(matrix + strips * rows * kLineBytes);
    for (int64_t strip = 0; strip < strips; ++strip)
      for (int64_t row = 0; row < rows; row += kGroupWords)
        *next++ = surveyOf(reinterpret_cast<int8_t *>(matrix + (strip * rows + row) * kLineBytes),
                           rows - row);
  }

  Sizes sizes;
  int64_t bits;
  Scaling scaling;
  int64_t strips, rows, blocks;
  Batch words, scales, zeros;
  std::vector<Sum> values;
};

} // namespace pliant::kernels
