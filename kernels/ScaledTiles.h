//===- ScaledTiles.h - Tiles that read codes with scales ------------------===//
// Both kinds sum the products of a block's codes in registers, and then add that sum,
// scaled, to totals in memory.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/ScaledFactors.h"

namespace pliant::kernels {

/// The codes of B have to be taken apart, which needs registers of its own.
inline constexpr int kScaledRows = 4;

/// The sums of a tile, in memory.
template <int Width, int Height>
class ScaledSums {
public:
  /// A call of `memset` would take a twentieth of a tile's time.
  [[gnu::always_inline]] ScaledSums() { __builtin_memset_inline(sums, 0, sizeof(sums)); }

  [[gnu::always_inline]] void add(int i, int j, Vector<F32> terms, Vector<F32> scales) {
    sums[i][j] = __builtin_elementwise_fma(terms, scales, sums[i][j]);
  }

  /// Adds the `dots` of a step of codes, as `Dotting` says. Each line is done for all of them
  /// before the next, so that none waits for the one before.
  template <bool HasZeros>
  [[gnu::always_inline]] void addStep(const Words (&dots)[Height][Width], const auto &a,
                                      const auto &b) {
    Vector<F32> terms[Height][Width];
    unrolled<Height, Width>(
        [&](int i, int j) { pin(terms[i][j] = __builtin_convertvector(dots[i][j], Vector<F32>)); });
    Vector<F32> zeros[Width];
    if constexpr (HasZeros)
      unrolled<Width>([&](int j) { zeros[j] = b.zeros(j); });
    unrolled<Height>([&](int i) {
      const Vector<F32> scale = a[i]->scale, offset = a[i]->offset;
      unrolled<Width>([&](int j) {
        terms[i][j] =
            __builtin_elementwise_fma(terms[i][j], scale, HasZeros ? zeros[j] * offset : offset);
      });
      unrolled<Width>([&](int j) { pin(terms[i][j]); });
    });
    unrolled<Width>([&](int j) {
      const Vector<F32> scales = b.scales(j);
      unrolled<Height>([&](int i) { add(i, j, terms[i][j], scales); });
    });
  }

  /// Adds them to the earlier ones, for the tile of C at `row`.
  [[gnu::always_inline]] void finish(const auto &product, int64_t row) const {
    const Rows<F32> c = product.c.from(row, 0), earlier = product.earlier.from(row, 0);
    unrolled<Height, Width>([&](int i, int j) {
      const int64_t column = j * kLanes<F32>;
      store(c[i] + column,
            product.earlier.data ? sums[i][j] + load<F32>(earlier[i] + column) : sums[i][j]);
    });
  }

private:
  Vector<F32> sums[Height][Width];
};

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
      ScaledSums<Width, Height> totals;
      keepInMemory(&totals);
      const Codes b = product.b;
      b.forEachBlock(product.depth, [&](int64_t first, int64_t count, int64_t block) {
        Vector<F32> sums[kChains * Height][Width] = {}, zeros[Width];
        unrolled<Width>([&](int j) { zeros[j] = b.zerosAt(block, j); });
#pragma nounroll
        for (int64_t k = first; k < first + count; k += Codes::kTermsPerWord) {
          Words words[Width];
          unrolled<Width>([&](int j) { words[j] = b.wordsAt(k, j); });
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
            totals.add(i, j, kChains == 1 ? sums[i][j] : sums[0][j] + sums[1][j], scales);
          });
        });
      });
      totals.finish(product, row);
    }
  };
};

/// Multiplies the codes of a scaled A with those of B, exactly. For one step,
///
///   sum of (a sa) (b - z) sb  =  ((sum of a b) sa - (sum of a sa) z) sb
///
/// `Steps` walks down a panel of `T`. If all share a zero point, the step of A has the whole second
/// term, and the tile may do without `HasZeros`.
template <typename Op, typename T, typename Steps, bool HasZeros>
struct Dotting {
  template <int Width, int Height>
  struct Tile {
    using Dots = Words[Height][Width];

    static void run(const Product<Op, T> &product, int64_t row, Prefetcher &prefetcher) {
      ScaledSums<Width, Height> totals;
      NearRows<ScaledStep> a(product.a.from(row, 0));
      Steps b(product.b);
#pragma nounroll
      for (int64_t left = product.depth; left > 0; --left, a.advance(1), b.advance()) {
        prefetcher.step();
        keepInMemory(&totals);
        Dots dots;
        unrolled<Steps::kDigits>([&](int digit) { multiply(dots, a, b, digit); });
        totals.template addStep<HasZeros>(dots, a, b);
      }
      totals.finish(product, row);
    }

    /// Calls `use(i, j, left, right, isFirst)` with each word of the step in A, and the bytes of
    /// the same terms in B.
    [[gnu::always_inline]] static void forWords(const NearRows<ScaledStep> &a, const Steps &b,
                                                int digit, auto use) {
      unrolled<kStepWords>([&](int word) {
        Words right[Width];
        unrolled<Width>([&](int j) { right[j] = b.bytes(word, digit, j); });
        unrolled<Height>([&](int i) {
          const Words left = a[i]->words[word];
          unrolled<Width>([&](int j) { use(i, j, left, right[j], word == 0); });
        });
      });
    }

    [[gnu::always_inline]] static void multiply(Dots &dots, const NearRows<ScaledStep> &a,
                                                const Steps &b, int digit) {
      if constexpr (__is_same(Op, Maddubs<F32>)) {
        typename Op::Halves halves[Height][Width];
        forWords(a, b, digit, [&](int i, int j, Words left, Words right, bool isFirst) {
          const auto products = Op::multiply(right, left);
          pin(halves[i][j] = isFirst ? products : halves[i][j] + products);
        });
        unrolled<Height, Width>([&](int i, int j) {
          dots[i][j] =
              digit == 0 ? Op::join(halves[i][j]) : dots[i][j] + Op::join(halves[i][j], 16);
        });
      } else {
        forWords(a, b, digit, [&](int i, int j, Words left, Words right, bool isFirst) {
          pin(dots[i][j] = Op::multiplyAdd(right, left, isFirst ? Words{} : dots[i][j]));
        });
      }
    }
  };
};

/// One row of a scaled A times several whole strips, as in a step of a language model. Memory
/// serves several streams faster than one, and the strips share the work of finding them.
template <typename Op, int Bits, bool HasZeros>
struct DottingRow {
  /// One of the strips, which fetches nothing itself.
  struct Steps {
    static constexpr int kDigits = PackedSteps<Op, Bits>::kDigits;

    [[gnu::always_inline]] [[nodiscard]] Words bytes(int word, int digit, int vector) const {
      return strip.bytes(word, digit, vector, /*prefetches=*/false);
    }
    [[gnu::always_inline]] [[nodiscard]] Vector<F32> scales(int j) const { return strip.scales(j); }
    [[gnu::always_inline]] [[nodiscard]] Vector<F32> zeros(int j) const { return strip.zeros(j); }

    const PackedSteps<Op, Bits> &strip;
  };

  static void run(Product<Op, Scaled<Bits>> product) {
    using Tile = Dotting<Op, Scaled<Bits>, Steps, HasZeros>::template Tile<kStripVectors, 1>;
    const int64_t strips = product.columns / kStripWidth<F32>;
    ScaledSums<kStripVectors, 1> totals[kRowTileStrips];
    NearRows<ScaledStep> a(product.a);
    PackedSteps<Op, Bits> first(product.b);
#pragma nounroll
    for (int64_t left = product.depth; left > 0; --left, a.advance(1), first.advance()) {
      PackedSteps<Op, Bits> strip = first;
      const auto lead = first.leadFor(strips);
#pragma nounroll
      for (auto *total = totals; total < totals + strips; ++total, strip.moveRight()) {
        strip.fetch(lead);
        typename Tile::Dots dots;
        unrolled<Steps::kDigits>([&](int digit) { Tile::multiply(dots, a, {strip}, digit); });
        total->template addStep<HasZeros>(dots, a, Steps{strip});
      }
    }
    for (const auto *total = totals; total < totals + strips; ++total) {
      total->finish(product, 0);
      product.c.data += kStripWidth<F32>;
      if (product.earlier.data)
        product.earlier.data += kStripWidth<F32>;
    }
  }
};

template <typename Steps, int MaxHeight, typename Op, typename T>
void runDottingTiles(const Product<Op, T> &product, auto aim) {
  Prefetcher prefetcher;
  aim(prefetcher);
  prefetcher.spreadOver(ceilDiv(product.rows, MaxHeight) * product.depth);
  using General = Dotting<Op, T, Steps, /*HasZeros=*/true>;
  if (product.columns <= kPanelWidth<F32> - kLanes<F32>) {
    // Every shape is code in the module, so the panel at the edge makes do with low tiles.
    auto edgeTile = [&]<int Height> {
      return withConstant<kPanelVectors - 1>(ceilDiv(product.columns, kLanes<F32>), []<int Width> {
        return &General::template Tile<Width, Height>::run;
      });
    };
    return runTiles<MaxHeight / 2>(product, edgeTile, prefetcher);
  }
  auto wholeTile = [&]<int Height> {
    // Only the tiles that do most of the work are worth an instance that saves a multiplication.
    if constexpr (Height >= kOuterRows - 1)
      if (!product.b.hasZeros())
        return &Dotting<Op, T, Steps, false>::template Tile<kPanelVectors, Height>::run;
    return &General::template Tile<kPanelVectors, Height>::run;
  };
  runTiles<MaxHeight>(product, wholeTile, prefetcher);
}

/// These tiles fetch ahead for themselves.
template <typename Op, int Bits>
void multiply(Product<Op, Scaled<Bits>> &product, Tile tile, bool, auto) {
  if constexpr (Op::kTerms == 1)
    runTilesOfAnyShape<Decoding<Bits>::template Tile, kScaledRows>(product);
  else if (tile == Tile::Row && product.columns >= kStripWidth<F32>)
    (product.b.hasZeros() ? DottingRow<Op, Bits, true>::run
                          : DottingRow<Op, Bits, false>::run)(product);
  else
    runDottingTiles<PackedSteps<Op, Bits>, kScaledRows>(product, kPrefetchNothing);
}

template <typename Op, int Digits>
void multiply(Product<Op, UnpackedStep<Digits>> &product, Tile, bool, auto aim) {
  runDottingTiles<UnpackedSteps<Digits>, kOuterRows>(product, aim);
}

} // namespace pliant::kernels
