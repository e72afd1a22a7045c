//===- Runs.h - Multiply bytes in runs that 16 bits can hold --------------===//
// For x86 without VNNI; Survey.h has the idea. Each panel gets the length of run that
// costs least. A group that is unsafe for it is taken a word at a time, and an unsafe word
// a term at a time. A panel that is mostly unsafe is written as two digits,
// b = 16 high + low, which are safe for the longest run. The sums are always exact.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/ByteFactors.h"
#include "kernels/Multiply.h"
#include "kernels/Survey.h"

namespace pliant::kernels {

struct Surveyed;

template <>
struct Panel<Surveyed> : Panel<I32> {
  /// In words.
  int64_t run;
  /// For each group, of all the panel's strips together.
  const Survey *surveys;
  /// If the panel holds the low digits, how far on the high ones are.
  int64_t highDigits = 0;
};

template <>
class RightFactor<Maddubs<I32>, I8> : public PackedWords {
public:
  RightFactor(const Contraction &problem, int64_t batch)
      : PackedWords(problem, batch, 8),
        stripGroups(ceilDiv(problem.k, kGroupWords * Maddubs<I32>::kTerms)) {
    if (problem.plan->isSurveyed)
      surveys =
          reinterpret_cast<const Survey *>(panelAt(0, roundUp(problem.n, kStripWidth<I32>)).data);
  }

  /// `space` has room for three copies of the panel.
  void visitPanel(int64_t k, int64_t depth, int64_t column, int64_t columns, bool shared,
                  I32 *space, auto visit) const {
    const int64_t groups = ceilDiv(depth, kGroupWords), strips = ceilDiv(columns, kStripWidth<I32>);
    const int64_t first = column / kStripWidth<I32> * stripGroups + k / kGroupWords;
    auto *merged = reinterpret_cast<Survey *>(space + 2 * strips * depth * kStripWidth<I32>);
    for (int64_t group = 0; group < groups; ++group) {
      merged[group] = surveys ? 0 : kAllUnsafe;
      for (int64_t strip = 0; surveys && strip < strips; ++strip)
        merged[group] |= surveys[first + strip * stripGroups + group];
    }

    Panel<Surveyed> panel{panelAt(k, column), 1, merged};
    int64_t least = __INT64_MAX__;
    for (int64_t run = kGroupWords; run > 0; run /= 2)
      if (const int64_t cost = costOf(run, merged, groups); cost < least)
        least = cost, panel.run = run;
    if (shared && 2 * groups * costOfSafeGroup(kGroupWords) < least) {
      __builtin_memset(merged, 0, groups * sizeof(Survey));
      panel = {splitIntoDigits(panel, depth, strips, space), kGroupWords, merged,
               strips * depth * kStripWidth<I32>};
    }
    visit(panel);
  }

private:
  /// Costs count the instructions for one vector of sums: a multiplication and an addition for each
  /// word, and a widening for each run.
  static int64_t costOfSafeGroup(int64_t run) { return 2 * kGroupWords + kGroupWords / run + 1; }

  static int64_t costOf(int64_t run, const Survey *surveys, int64_t groups) {
    constexpr int64_t kWrongBranch = 4, kUnsafeWord = 3 + kWrongBranch;
    int64_t cost = 0;
    for (int64_t group = 0; group < groups; ++group) {
      const bool isSafe = (surveys[group] & runsOf(run)) == 0;
      cost += isSafe ? costOfSafeGroup(run) : costOfSafeGroup(1) + kWrongBranch;
      cost += __builtin_popcount(surveys[group] & runsOf(1)) * kUnsafeWord;
    }
    return cost;
  }

  /// Each digit lies within -8 to 8.
  [[gnu::noinline]] static Panel<I32> splitIntoDigits(const Panel<I32> &panel, int64_t depth,
                                                      int64_t strips, I32 *space) {
    const int64_t stripWords = depth * kStripWidth<I32>;
    for (int64_t strip = 0; strip < strips; ++strip) {
      const I32 *words = panel.data + strip * panel.stripStride();
      I32 *low = space + strip * stripWords, *high = low + strips * stripWords;
      for (int64_t i = 0; i < stripWords; i += kLanes<I32>) {
        // With 128 added, the nibbles are digits from 0 to 15.
        const Register<U8> biased = as<U8>(load<I32>(words + i)) ^ 0x80;
        store(low + i, ((biased & 15) ^ 8) - 8);
        store(high + i, (biased >> 4) + (biased >> 3 & 1) - 8);
      }
    }
    return {{space, kStripWidth<I32>, 1}, depth, depth};
  }

  int64_t stripGroups;
  /// Null if B is a variable.
  const Survey *surveys = nullptr;
};

/// Keeps the 16-bit sums of one run in registers, and adds them to sums in memory.
template <int Width, int Height>
class RunTile {
  using Op = Maddubs<I32>;
  using Halves = Op::Halves;

public:
  static void run(const Product<Op, Surveyed> &product, int64_t row, Prefetcher &prefetcher) {
    RunTile tile;
    if (const Rows<I32> earlier = product.earlier.from(row, 0); product.earlier.data)
      tile.forSums([&](Words &sum, int i, int64_t j) { sum = load<I32>(earlier[i] + j); });
    else
      tile.forSums([&](Words &sum, int, int64_t) { sum = 0; });

    const Panel<Surveyed> &b = product.b;
    const Rows<const I32> a = product.a.from(row, 0);
    tile.weight = 1;
    tile.addGroups({a, b.data, b.stripStride()}, product.depth, b, prefetcher);
    tile.weight = 16;
    if (b.highDigits)
      tile.addGroups({a, b.data + b.highDigits, b.stripStride()}, product.depth, b, prefetcher);
    const Rows<I32> c = product.c.from(row, 0);
    tile.forSums([&](Words &sum, int i, int64_t j) { store(c[i] + j, sum); });
  }

private:
  /// One word of each factor. x86 reaches three rows from a pointer, so two of them serve a tile.
  struct Place {
    Place(Rows<const I32> a, const I32 *b, int64_t stripStride)
        : upper(a.data), lower(a[kRowsPerPointer]), b(b), stride(a.stride),
          stripStride(stripStride) {}

    [[gnu::always_inline]] void advance(int64_t words) {
      upper += words, lower += words, b += words * kStripWidth<I32>;
      hideOrigin(upper), hideOrigin(lower);
    }

    /// Multiplies a word of each row with the bytes of B that `mask` leaves.
    [[gnu::always_inline]] void forProducts(int word, I32 mask, auto use) const {
      Words right[Width];
      unrolled<Width>([&](int j) {
        right[j] =
            load<I32>(b + word * kStripWidth<I32> + packedOffset<I32>(j, stripStride)) & mask;
      });
      unrolled<Height>([&](int i) {
        const Words left =
            (i < kRowsPerPointer ? upper : lower)[i % kRowsPerPointer * stride + word];
        unrolled<Width>([&](int j) { use(i, j, Op::multiply(left, right[j])); });
      });
    }

    static constexpr int kRowsPerPointer = 3;
    const I32 *upper, *lower, *b;
    int64_t stride, stripStride;
  };

  [[gnu::always_inline]] void forSums(auto visit) {
    unrolled<Height, Width>([&](int i, int j) { visit(sums[i][j], i, j * kLanes<I32>); });
  }

  /// Only the tiles that do most of the work are worth straight code for each length of run.
  [[gnu::noinline]] void addGroups(const Place &start, int64_t depth, const Panel<Surveyed> &b,
                                   Prefetcher &prefetcher) {
    constexpr bool kIsMain = Width == kPanelVectors && Height >= kOuterRows - 1;
    if (!kIsMain || b.run == 1)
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
      if (run == 1 || (*survey & unsafe) != 0) [[unlikely]] {
        addWords(Place(place), kGroupWords, *survey);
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
      addWords(place, depth, *survey);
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

    const Halves times = weight;
    unrolled<Height, Width>([&](int i, int j) { sums[i][j] += Op::join(halves[i][j], times); });
    // There are no registers left for the members.
    asm volatile("" : : "r"(this) : "memory");
  }

  /// Takes the even bytes of an unsafe word and then the odd ones, so that a half holds one
  /// product.
  [[gnu::noinline]] void addWords(Place place, int64_t words, Survey survey) {
    Words added[Height][Width];
    unrolled<Height, Width>([&](int i, int j) { added[i][j] = sums[i][j]; });
    auto add = [&](int i, int j, Halves products) {
      pin(added[i][j] += Op::join(products, weight));
    };
#pragma nounroll
    for (survey >>= kGroupWords; words > 0; --words, survey >>= 1, place.advance(1)) {
      if (survey % 2 == 0) [[likely]] {
        place.forProducts(0, ~0, add);
      } else {
        place.forProducts(0, 0x00ff00ff, add);
        place.forProducts(0, ~0x00ff00ff, add);
      }
    }
    unrolled<Height, Width>([&](int i, int j) { sums[i][j] = added[i][j]; });
  }

  Words sums[Height][Width];
  Halves weight;
};

inline void multiply(Product<Maddubs<I32>, Surveyed> &product, Tile, bool, auto aim) {
  Prefetcher prefetcher;
  aim(prefetcher);
  prefetcher.spreadOver(ceilDiv(product.rows, kOuterRows) * ceilDiv(product.depth, kGroupWords));
  runTilesOfAnyShape<RunTile, kOuterRows>(product, prefetcher);
}

} // namespace pliant::kernels
