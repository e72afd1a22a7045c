//===- Runs.h - Multiply bytes in runs that 16 bits can hold --------------===//
// For x86 without VNNI; Survey.h has the idea. Each panel gets the length of run that
// costs least. The sums are exact at any length.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/ByteFactors.h"
#include "kernels/Multiply.h"
#include "kernels/Survey.h"

namespace pliant::kernels {

template <>
struct Panel<SurveyedI8> : Panel<I32> {
  /// In words.
  int64_t run;
  /// For each group, of all the panel's strips together.
  const Survey *surveys;
};

template <>
class RightFactor<Maddubs<I32>, SurveyedI8> : public PackedWords {
public:
  RightFactor(const Contraction &problem, int64_t batch)
      : PackedWords(problem, batch, 8),
        stripGroups(ceilDiv(problem.k, kGroupWords * Maddubs<I32>::kTerms)),
        surveys(reinterpret_cast<const Survey *>(
            panelAt(0, roundUp(problem.n, kStripWidth<I32>)).data)) {}

  void visitPanel(int64_t k, int64_t depth, int64_t column, int64_t columns, bool shared,
                  I32 *space, auto visit) const {
    const Rows<const Survey> own =
        Rows<const Survey>{surveys, stripGroups}.from(column / kStripWidth<I32>, k / kGroupWords);
    const int64_t groups = ceilDiv(depth, kGroupWords);
    const Survey *merged = own.data;
    if (kPanelStrips > 1) {
      auto *all = reinterpret_cast<Survey *>(space);
      __builtin_memset(all, 0, groups * sizeof(Survey));
      for (int64_t strip = 0; strip * kStripWidth<I32> < columns; ++strip)
        for (int64_t group = 0; group < groups; ++group)
          all[group] |= own[strip][group];
      merged = all;
    }
    const int64_t run = shared ? cheapestRuns(merged, groups).length : 1;
    visit(Panel<SurveyedI8>{panelAt(k, column), run, merged});
  }

private:
  int64_t stripGroups;
  const Survey *surveys;
};

/// Keeps the 16-bit sums of one run in registers, and adds them to sums in memory.
template <int Width, int Height>
class RunTile {
  using Op = Maddubs<I32>;
  using Halves = Op::Halves;

public:
  static void run(const Product<Op, SurveyedI8> &product, int64_t row, Prefetcher &prefetcher) {
    RunTile tile;
    if (const Rows<I32> earlier = product.earlier.from(row, 0); product.earlier.data)
      tile.forSums([&](Words &sum, int i, int64_t j) { sum = load<I32>(earlier[i] + j); });
    else
      tile.forSums([&](Words &sum, int, int64_t) { sum = 0; });

    const Panel<SurveyedI8> &b = product.b;
    tile.addGroups({NearRows<I32>(product.a.from(row, 0)), b.data, b.stripStride()}, product.depth,
                   b, prefetcher);
    const Rows<I32> c = product.c.from(row, 0);
    tile.forSums([&](Words &sum, int i, int64_t j) { store(c[i] + j, sum); });
  }

private:
  /// One word of each factor.
  struct Place {
    [[gnu::always_inline]] void advance(int64_t words) {
      a.advance(words);
      b += words * kStripWidth<I32>;
    }

    /// Multiplies a word of each row with the bytes of B that `mask` leaves.
    [[gnu::always_inline]] void forProducts(int word, I32 mask, auto use) const {
      Words right[Width];
      unrolled<Width>([&](int j) {
        right[j] =
            load<I32>(b + word * kStripWidth<I32> + packedOffset<I32>(j, stripStride)) & mask;
      });
      unrolled<Height>([&](int i) {
        const Words left = a[i][word];
        unrolled<Width>([&](int j) { use(i, j, Op::multiply(left, right[j])); });
      });
    }

    NearRows<I32> a;
    const I32 *b;
    int64_t stripStride;
  };

  [[gnu::always_inline]] void forSums(auto visit) {
    unrolled<Height, Width>([&](int i, int j) { visit(sums[i][j], i, j * kLanes<I32>); });
  }

  /// Only the tiles that do most of the work are worth straight code for each length of run.
  [[gnu::always_inline]] void addGroups(const Place &start, int64_t depth,
                                        const Panel<SurveyedI8> &b, Prefetcher &prefetcher) {
    constexpr bool kIsMain = Width == kPanelVectors && Height >= kOuterRows - 1;
    if (b.run == 1)
      addWords(start, depth, b.surveys);
    else if (!kIsMain)
      addGroupsOf<1>(start, depth, b.run, b.surveys, prefetcher);
    else if (b.run == 2)
      addGroupsOf<2>(start, depth, 2, b.surveys, prefetcher);
    else
      addGroupsOf<4>(start, depth, b.run, b.surveys, prefetcher);
  }

  /// `run` is a multiple of `Unrolled`.
  template <int Unrolled>
  [[gnu::always_inline]] void addGroupsOf(Place place, int64_t depth, int64_t run,
                                          const Survey *survey, Prefetcher &prefetcher) {
    const Survey unsafe = runsOf(run);
#pragma nounroll
    for (; depth >= kGroupWords; depth -= kGroupWords, ++survey) {
      prefetcher.step();
      if ((*survey & unsafe) != 0) [[unlikely]] {
        addWords(Place(place), kGroupWords, survey);
        place.advance(kGroupWords);
        continue;
      }
#pragma nounroll
      for (int64_t word = 0; word < kGroupWords; word += run)
        addRun<Unrolled>(place, run);
    }
    if (depth > 0 && (*survey & runsOf(kGroupWords)) == 0)
      addRun<1>(place, depth);
    else if (depth > 0)
      addWords(place, depth, survey);
  }

  template <int Unrolled>
  [[gnu::always_inline]] void addRun(Place &place, int64_t words) {
    Halves halves[Height][Width];
    auto add = [&](int i, int j, Halves products) { pin(halves[i][j] += products); };
    place.forProducts(0, ~0, [&](int i, int j, Halves products) { pin(halves[i][j] = products); });
    unrolled<Unrolled - 1>([&](int word) { place.forProducts(word + 1, ~0, add); });
    place.advance(Unrolled);
#pragma nounroll
    for (; words > Unrolled; words -= Unrolled, place.advance(Unrolled))
      unrolled<Unrolled>([&](int word) { place.forProducts(word, ~0, add); });

    unrolled<Height, Width>([&](int i, int j) { sums[i][j] += Op::join(halves[i][j]); });
    keepInMemory(sums);
  }

  /// Takes the even bytes of an unsafe word and then the odd ones, so that a half holds one
  /// product.
  [[gnu::noinline]] void addWords(Place place, int64_t words, const Survey *surveys) {
    Words added[Height][Width];
    unrolled<Height, Width>([&](int i, int j) { added[i][j] = sums[i][j]; });
    auto add = [&](int i, int j, Halves products) { pin(added[i][j] += Op::join(products)); };
#pragma nounroll
    for (; words > 0; words -= kGroupWords) {
      unsigned unsafe = *surveys++ >> kGroupWords;
#pragma nounroll
      for (int64_t left = min(words, kGroupWords); left > 0; --left, unsafe >>= 1) {
        unrolled<kPanelStrips>([&](int strip) {
          prefetch(place.b + strip * place.stripStride + kPageBytes / kPanelStrips / kBytes<I32>);
        });
        if (unsafe % 2 == 0) [[likely]] {
          place.forProducts(0, ~0, add);
        } else {
          place.forProducts(0, 0x00ff00ff, add);
          place.forProducts(0, ~0x00ff00ff, add);
        }
        place.advance(1);
      }
    }
    unrolled<Height, Width>([&](int i, int j) { sums[i][j] = added[i][j]; });
  }

  Words sums[Height][Width];
};

inline void multiply(Product<Maddubs<I32>, SurveyedI8> &product, Tile, bool, auto aim) {
  Prefetcher prefetcher;
  aim(prefetcher);
  prefetcher.spreadOver(ceilDiv(product.rows, kOuterRows) * ceilDiv(product.depth, kGroupWords));
  runTilesOfAnyShape<RunTile, kOuterRows>(product, prefetcher);
}

} // namespace pliant::kernels
