//===- Pairs.h - Multiply bytes that have been widened to 16 bits ---------===//
// For x86 without VNNI, and a B that is a variable or too large for the runs of Runs.h.
// A block of A and a panel of B are copied with a *pair* of terms in each word, and the
// outer tiles multiply those. For a few rows, they widen B as they read it.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/ByteFactors.h"
#include "kernels/Multiply.h"

namespace pliant::kernels {

template <>
class LeftFactor<Maddwd<I32>, U8> {
  using Step = Maddwd<I32>::Step;
  using Bytes = LeftFactor<Maddubs<I32>, U8>;

public:
  /// Bytes that are computed go in the space of B, which is free until A is ready.
  LeftFactor(const Contraction &problem, const Part &part, I32 *space)
      : stored(locate<U8>(problem, problem.a, problem.plan->a, part.batch)),
        bytes(problem, part, Workspace<I32>::after(space, problem.plan->cache.aBytes)),
        rows(part.rows), space(reinterpret_cast<Step *>(space)) {}

  [[nodiscard]] Rows<const Step> prepare(int64_t k, int64_t depth) const {
    constexpr int kWords = kLanes<I32> / 2;
    const Rows<const I32> source = bytes.prepare(k, depth);
    const Rows<Step> block{space, Blocks<Maddwd<I32>>::strideOfRows(depth)};
    auto widen = [&](int64_t i, int64_t j, auto words) {
      VectorOf<U8, words() * kBytes<I32>> narrow;
      __builtin_memcpy(&narrow, source[i] + j, sizeof(narrow));
      store(block[i] + j, __builtin_convertvector(narrow, VectorOf<int16_t, sizeof(narrow)>));
    };
    for (int64_t i = 0; i < rows; ++i) {
      int64_t j = 0;
#pragma nounroll
      for (; j + kWords <= depth; j += kWords)
        widen(i, j, [] { return kWords; });
#pragma nounroll
      for (; j < depth; ++j)
        widen(i, j, [] { return 1; });
    }
    return {block.data, block.stride};
  }

  const Matrix<U8> stored;

private:
  Bytes bytes;
  int64_t rows;
  Step *space;
};

struct Paired;
/// It has two rows for each step.
template <>
struct Panel<Paired> : Panel<I32> {};

template <>
class RightFactor<Maddwd<I32>, I8> : public PackedWords {
public:
  RightFactor(const Contraction &problem, int64_t batch) : PackedWords(problem, batch, 8) {}

  /// `space` has room for two copies of the panel.
  void visitPanel(int64_t k, int64_t depth, int64_t column, int64_t columns, bool shared,
                  I32 *space, auto visit) const {
    const Panel<I32> words = panelAt(k, column);
    if (!shared)
      return visit(words);
    const Rows<I32> pairs{space, roundUp(columns, kLanes<I32>)};
    withConstant<kPanelVectors>(pairs.stride / kLanes<I32>, [&]<int Width> {
#pragma nounroll
      for (int64_t step = 0; step < depth; ++step)
        unrolled<Width>([&](int j) {
          const Words word =
              load<I32>(words.below(step).data + packedOffset<I32>(j, words.stripStride()));
          store(space + (2 * step * Width + j) * kLanes<I32>, Maddwd<I32>::pairOf<0>(word));
          store(space + ((2 * step + 1) * Width + j) * kLanes<I32>, Maddwd<I32>::pairOf<1>(word));
        });
    });
    visit(Panel<Paired>{{pairs.matrix()}});
  }
};

template <int Width, int Height>
using StreamingPairs = OuterTile<Maddwd<I32>, I32, Width, Height, Source::ColdStrips>;

inline void multiply(Product<Maddwd<I32>, Paired> &product, Tile, bool, auto aim) {
  const Rows<const I32> a{product.a.data->pairs, 2 * product.a.stride};
  Prefetcher prefetcher;
  aim(prefetcher);
  runOuterTiles(Product<Maddwd<I32>::OnPairs, I32>{product.rows, product.columns, 2 * product.depth,
                                                   a, product.b, product.c, product.earlier},
                prefetcher);
}

/// It needs registers for the pairs, and reads each word once.
inline void multiply(Product<Maddwd<I32>, I32> &product, Tile, bool, auto) {
  Prefetcher idle;
  runTilesOfAnyShape<StreamingPairs, kOuterRows / 2>(product, idle);
}

} // namespace pliant::kernels
