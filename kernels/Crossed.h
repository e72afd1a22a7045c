//===- Crossed.h - Multiply scaled bytes with half the multiplications ----===//
// For x86 without VNNI, 8-bit weights and many rows. By Winograd's inner product,
//
//   a0 b0 + a1 b1  =  (a0 + b1) (a1 + b0)  -  a0 a1  -  b0 b1
//
// and the last two terms are known once a row or a column has been made ready. In 16
// bits, that is four instructions for a word, as with two digits of `Maddubs`. But only
// one of them needs a multiplier, so a Zen 3 issues 3.9 in a cycle and not 3.3.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/ScaledTiles.h"

namespace pliant::kernels {

/// One step of a panel of B, which has no plane of zero points.
struct CrossedStep {
  using Halves = Register<int16_t>;

  [[nodiscard]] Vector<F32> scales(int vector) const { return ownScales[vector]; }

  Halves even[kStepWords][kPanelVectors], odd[kStepWords][kPanelVectors];
  /// The sums of `-b0 b1`.
  Words start[kPanelVectors];
  Vector<F32> ownScales[kPanelVectors];
};

template <>
class RightFactor<Crossed, ScaledU8> : public RightFactor<Maddubs<F32>, ScaledU8> {
public:
  using RightFactor<Maddubs<F32>, ScaledU8>::RightFactor;

  /// Calls `visit` with a copy in `space` of the panel at (k, column).
  void visitPanel(int64_t k, int64_t depth, int64_t column, int64_t columns, bool /*shared*/,
                  F32 *space, auto visit) const {
    auto *first = reinterpret_cast<CrossedStep *>(space);
    widen(codesAt(k, column), depth, columns, first);
    visit(Panel<CrossedStep>{{first, 1, 0}});
  }

private:
  [[gnu::noinline]] static void widen(const Panel<ScaledU8> &codes, int64_t depth, int64_t columns,
                                      CrossedStep *first) {
    // This instruction takes the bytes as they are.
    PackedSteps<Vnni<F32>, 8> steps(codes);
#pragma nounroll
    for (CrossedStep *made = first; made < first + depth; ++made, steps.advance())
      unrolled<kPanelVectors>([&](int j) {
        if (j * kLanes<F32> >= columns)
          return;
        Words start = {};
        unrolled<kStepWords>([&](int word) {
          const auto both = as<uint16_t>(steps.bytes(word, 0, j));
          const auto even = as<int16_t>(both & 0xff), odd = as<int16_t>(both >> 8);
          made->even[word][j] = even;
          made->odd[word][j] = odd;
          start -= Maddubs<F32>::join(even, odd);
        });
        made->start[j] = start;
        made->ownScales[j] = steps.scales(j);
      });
  }
};

template <int Width, int Height>
struct CrossedTile {
  static void run(const Product<Crossed, CrossedStep> &product, int64_t row,
                  Prefetcher &prefetcher) {
    ScaledSums<Width, Height> totals;
    keepInMemory(&totals);
    NearRows<Crossed::Step> a(product.a.from(row, 0));
    const CrossedStep *b = product.b.data;
#pragma nounroll
    for (int64_t left = product.depth; left > 0; --left, a.advance(1), ++b) {
      prefetcher.step();
      Words dots[Height][Width];
      unrolled<Height, Width>([&](int i, int j) { dots[i][j] = b->start[j]; });
      unrolled<kStepWords>([&](int word) { addWord(dots, a, *b, word); });
      totals.template addStep</*HasZeros=*/false>(dots, a, *b);
    }
    totals.finish(product, row);
  }

  [[gnu::always_inline]] static void addWord(Words (&dots)[Height][Width],
                                             const NearRows<Crossed::Step> &a, const CrossedStep &b,
                                             int word) {
    CrossedStep::Halves evenOfB[Width], oddOfB[Width];
    unrolled<Width>([&](int j) {
      pin(evenOfB[j] = b.even[word][j]);
      pin(oddOfB[j] = b.odd[word][j]);
    });
    unrolled<Height>([&](int i) {
      const auto even = as<int16_t>(Words(a[i]->even[word]));
      const auto odd = as<int16_t>(Words(a[i]->odd[word]));
      unrolled<Width>([&](int j) {
        pin(dots[i][j] += Maddubs<F32>::join(even + oddOfB[j], odd + evenOfB[j]));
      });
    });
  }
};

inline void multiply(Product<Crossed, CrossedStep> &product, Tile, bool, auto aim) {
  Prefetcher prefetcher;
  aim(prefetcher);
  prefetcher.spreadOver(ceilDiv(product.rows, kScaledRows) * product.depth);
  runTilesOfAnyShape<CrossedTile, kScaledRows>(product, prefetcher);
}

} // namespace pliant::kernels
