//===- ScaledTiles.h - Tiles that read codes with scales ------------------===//
// Both kinds sum the products of a block's codes in registers, and then add that sum,
// scaled, to C in memory.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/ScaledFactors.h"

namespace pliant::kernels {

/// The codes of B have to be taken apart, which needs registers of its own.
inline constexpr int kScaledRows = 4;

/// Sets the tile of C at `row` to what earlier blocks have summed.
template <int Width, int Height, typename Op, typename T>
[[gnu::always_inline]] inline Rows<F32> startSums(const Product<Op, T> &product, int64_t row) {
  const Rows<F32> c = product.c.from(row, 0), earlier = product.earlier.from(row, 0);
  unrolled<Height, Width>([&](int i, int j) {
    const int64_t column = j * kLanes<F32>;
    store(c[i] + column, product.earlier.data ? load<F32>(earlier[i] + column) : Vector<F32>{});
  });
  return c;
}

[[gnu::always_inline]] inline void addScaled(F32 *sums, Vector<F32> terms, Vector<F32> scales) {
  store(sums, __builtin_elementwise_fma(terms, scales, load<F32>(sums)));
}

/// Multiplies a few rows of floats with codes that it decodes as it goes. The depth is whole words.
template <int Bits>
struct Decoding {
  using Codes = Panel<Scaled<Bits>>;

  template <int Width, int Height>
  struct Tile {
    /// Each multiply-add waits for the one before, so a single row keeps two sums in turn.
    static constexpr int kChains = Height == 1 ? 2 : 1;

    static void run(const Product<Fma<F32>, Scaled<Bits>> &product, int64_t row) {
      const Rows<const F32> a = product.a.from(row, 0);
      const Rows<F32> c = startSums<Width, Height>(product, row);
      const Codes b = product.b;
      b.forEachBlock(product.depth, [&](int64_t first, int64_t count, int64_t block) {
        Vector<F32> sums[kChains * Height][Width] = {}, zeros[Width];
        unrolled<Width>([&](int j) { zeros[j] = b.zerosAt(block, j); });
#pragma nounroll
        for (int64_t k = first; k < first + count; k += Codes::kTermsPerWord) {
          Words words[Width];
          b.loadWords(k, words);
          unrolled<Codes::kTermsPerWord>([&](int term) {
            Vector<F32> right[Width];
            unrolled<Width>([&](int j) { right[j] = Codes::centered(words[j], term, zeros[j]); });
            unrolled<Height, Width>([&](int i, int j) {
              Vector<F32> &sum = sums[i + term % kChains][j];
              sum = Fma<F32>::multiplyAdd(a[i][k + term], right[j], sum);
            });
            unrolled<Height, Width>([&](int i, int j) { pin(sums[i + term % kChains][j]); });
          });
        }
        unrolled<Width>([&](int j) {
          const Vector<F32> scales = b.scales.at(block, j);
          unrolled<Height>([&](int i) {
            addScaled(c[i] + j * kLanes<F32>, kChains == 1 ? sums[i][j] : sums[0][j] + sums[1][j],
                      scales);
          });
        });
      });
    }
  };
};

/// Multiplies the codes of a scaled A with those of B, exactly. For one step,
///
///   sum of (a sa) (b - z) sb  =  ((sum of a b) sa - (sum of a sa) z) sb
template <typename Op, int Bits>
struct Dotting {
  using Codes = Panel<Scaled<Bits>>;
  static constexpr int kStepWords = Op::kTerms / Codes::kTermsPerWord;
  static constexpr I32 kNibbles = 0x0f0f0f0f;

  /// What is taken from each code before it is multiplied, to make it a signed byte.
  static constexpr F32 kBias = [] {
    if constexpr (requires { Op::kTakesUnsigned; })
      return Bits == 8 && !Op::kTakesUnsigned ? 128 : 0;
    return 0;
  }();

  template <int Width, int Height>
  struct Tile {
    using Dots = Words[Height][Width];

    static void run(const Product<Op, Scaled<Bits>> &product, int64_t row) {
      const Rows<const ScaledStep> a = product.a.from(row, 0);
      const Rows<F32> c = startSums<Width, Height>(product, row);
      const Codes b = product.b;
      int64_t block = 0, room = b.termsInFirstBlock;
#pragma nounroll
      for (int64_t step = 0; step < product.depth; ++step) {
        Dots dots;
        multiplyStep(dots, a.from(0, step), b, step * Op::kTerms);
        unrolled<Width>([&](int j) {
          const Vector<F32> scales = b.scales.at(block, j), zeros = b.zerosAt(block, j) - kBias;
          unrolled<Height>([&](int i) {
            const ScaledStep &left = a[i][step];
            const Vector<F32> dot = __builtin_convertvector(dots[i][j], Vector<F32>) * left.scale;
            addScaled(c[i] + j * kLanes<F32>,
                      __builtin_elementwise_fma(-zeros, Vector<F32>(left.sum), dot), scales);
          });
        });
        if ((room -= Op::kTerms) == 0)
          ++block, room = b.termsPerBlock;
      }
    }

    /// Calls `use(i, j, left, right, isFirst)` with each word of the step in A, and the bytes that
    /// `bytesOf(words, half)` makes of the same terms in B.
    [[gnu::always_inline]] static void forWords(Rows<const ScaledStep> a, const Codes &b,
                                                int64_t term, auto bytesOf, auto use) {
      constexpr int kHalves = 8 / Bits;
      unrolled<kStepWords>([&](int word) {
        Words words[Width];
        b.loadWords(term + word * Codes::kTermsPerWord, words);
        unrolled<kHalves>([&](int half) {
          Words right[Width];
          unrolled<Width>([&](int j) { right[j] = bytesOf(words[j], half); });
          unrolled<Height>([&](int i) {
            const Words left = a[i]->words[word * kHalves + half];
            unrolled<Width>([&](int j) { use(i, j, left, right[j], word + half == 0); });
          });
        });
      });
    }

    static Words nibblesOf(Words words, int half) { return words >> 4 * half & kNibbles; }

    [[gnu::always_inline]] static void multiplyStep(Dots &dots, Rows<const ScaledStep> a,
                                                    const Codes &b, int64_t term) {
      auto bytesOf = [](Words words, int half) {
        return Bits == 4 ? nibblesOf(words, half) : as<I32>(as<U8>(words) - U8(kBias));
      };
      forWords(a, b, term, bytesOf, [&](int i, int j, Words left, Words right, bool isFirst) {
        pin(dots[i][j] = Op::multiplyAdd(right, left, isFirst ? Words{} : dots[i][j]));
      });
    }

    /// A half gets 16 products of a nibble and a byte, which cannot overflow it. So wider codes are
    /// taken a nibble at a time.
    [[gnu::always_inline]] static void multiplyStep(Dots &dots, Rows<const ScaledStep> a,
                                                    const Codes &b, int64_t term)
      requires(__is_same(Op, Maddubs<F32>))
    {
      unrolled<Bits / 4>([&](int digit) {
        typename Op::Halves halves[Height][Width];
        auto bytesOf = [&](Words words, int half) { return nibblesOf(words, half + digit); };
        forWords(a, b, term, bytesOf, [&](int i, int j, Words left, Words right, bool isFirst) {
          const auto products = Op::multiply(right, left);
          pin(halves[i][j] = isFirst ? products : halves[i][j] + products);
        });
        unrolled<Height, Width>([&](int i, int j) {
          dots[i][j] =
              digit == 0 ? Op::join(halves[i][j]) : dots[i][j] + Op::join(halves[i][j], 16);
        });
      });
    }
  };
};

/// These tiles fetch ahead for themselves.
template <typename Op, int Bits>
void multiply(Product<Op, Scaled<Bits>> &product, Tile, bool, auto) {
  if constexpr (Op::kTerms == 1)
    runTilesOfAnyShape<Decoding<Bits>::template Tile, kScaledRows>(product);
  else
    runTilesOfAnyShape<Dotting<Op, Bits>::template Tile, kScaledRows>(product);
}

} // namespace pliant::kernels
