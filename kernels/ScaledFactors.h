//===- ScaledFactors.h - Factors that are codes with scales ---------------===//
// A scaled B is three packed *planes*: words of unsigned codes, scales, and perhaps
// zero points. For 4-bit codes in blocks of 32 terms, one strip of each is
//
//   codes    [k / 8][16]      scales    [k / 32][16]      zeros    [k / 32][16]
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/ByteFactors.h"
#include "kernels/Multiply.h"

namespace pliant::kernels {

/// Brings each step's codes together with their scale and their sum.
template <typename Op>
class LeftFactor<Op, ScaledI8> {
  using Step = Op::Step;

public:
  LeftFactor(const Contraction &problem, const Part &part, F32 *space)
      : stored(locate<I8>(problem, problem.a, Access::InPlace, part.batch)), part(part),
        scales{static_cast<const F32 *>(problem.a.locateScales(problem.environment, part.batch)),
               problem.k / Op::kTerms},
        space(reinterpret_cast<Step *>(space)) {}

  [[nodiscard]] Rows<const Step> prepare(int64_t k, int64_t depth) const {
    const Rows<Step> block{space, Blocks<Op>::strideOfRows(depth)};
    for (int64_t i = 0; i < part.rows; ++i)
      for (int64_t step = 0; step < depth; ++step) {
        Codes codes;
        __builtin_memcpy(&codes, stored.from(part.row + i, (k + step) * Op::kTerms).data,
                         sizeof(codes));
        const auto wide = __builtin_convertvector(codes, VectorOf<int16_t, Op::kTerms>);
        Step &made = block[i][step];
        const I32 excess = zeroOfB * __builtin_reduce_add(wide) + arrange(codes, made);
        made.scale = scales[part.row + i][k + step];
        made.offset = made.scale * static_cast<F32>(-excess);
      }
    return {block.data, block.stride};
  }

  const Matrix<I8> stored;
  /// As `RightFactor::sharedZero` gives it.
  I32 zeroOfB = 1;

private:
  using Codes = VectorOf<I8, Op::kTerms>;

  // Both store `codes` in `step`, and return what those alone add to each of its sums.

  static I32 arrange(Codes codes, ScaledStep &step) {
    store(step.words, codes);
    return 0;
  }
  static I32 arrange(Codes codes, Crossed::Step &step) {
    using Halves = VectorOf<int16_t, Op::kTerms / 2>;
    const auto both = __builtin_bit_cast(Halves, codes);
    const Halves even = both << 8 >> 8, odd = both >> 8;
    store(step.even, even);
    store(step.odd, odd);
    return __builtin_reduce_add(__builtin_convertvector(even * odd, VectorOf<I32, Op::kTerms / 2>));
  }

  const Part &part;
  Rows<const F32> scales;
  Step *space;
};

/// The scales or the zero points of a panel. They are read once for many products, so their
/// encoding is worth no instances of the tiles.
struct Plane {
  /// Of the vector number `vector` of the panel.
  [[gnu::always_inline]] [[nodiscard]] Vector<F32> at(int64_t block, int vector) const {
    const int64_t entry = first + block * kStripWidth<F32> + packedOffset<F32>(vector, stripStride);
    if (encoding == Encoding::F32)
      return load<F32>(static_cast<const F32 *>(data) + entry);
    if (encoding == Encoding::F16)
      return load<F32>(static_cast<const F16 *>(data) + entry);
    if (encoding == Encoding::BF16)
      return load<F32>(static_cast<const BF16 *>(data) + entry);
    return load<F32>(static_cast<const U8 *>(data) + entry);
  }

  /// Requests what lies so many entries `ahead` of `block`.
  [[gnu::always_inline]] void fetch(int64_t block, int64_t ahead) const {
    const int64_t entry = first + block * kStripWidth<F32> + ahead;
    __builtin_prefetch(static_cast<const char *>(data) + entry * bytesOf(encoding));
  }

  const void *data;
  Encoding encoding;
  int64_t first, stripStride;
};

template <int Bits>
struct Panel<Scaled<Bits>> : Panel<I32> {
  static constexpr int64_t kTermsPerWord = termsPerWord(Bits);

  /// Calls `visit(term, count, block)` for the pieces of the next `terms` that lie in one block.
  [[gnu::always_inline]] void forEachBlock(int64_t terms, auto visit) const {
    int64_t room = termsInFirstBlock;
#pragma nounroll
    for (int64_t term = 0, block = 0; term < terms; term += room, room = termsPerBlock, ++block)
        [[clang::always_inline]]
      visit(term, min(room, terms - term), block);
  }

  [[gnu::always_inline]] [[nodiscard]] Vector<F32> zerosAt(int64_t block, int vector) const {
    return zeros.data ? zeros.at(block, vector) : Vector<F32>(zero);
  }

  /// The words that hold `term`. Those a page further on are needed soon.
  [[gnu::always_inline]] [[nodiscard]] Words wordsAt(int64_t term, int vector,
                                                     bool prefetches = true) const {
    const I32 *words = data + static_cast<uint64_t>(term) / kTermsPerWord * kStripWidth<I32> +
                       packedOffset<I32>(vector, stripStride());
    if (prefetches && vector % kStripVectors == 0)
      prefetch(words + kPageBytes / kPanelStrips / kBytes<I32>);
    return load<I32>(words);
  }

  /// `code - zero` for one term of `words`, rounded once. Scaling by a power of two saves a shift.
  [[gnu::always_inline]] static Vector<F32> centered(Words words, int term, Vector<F32> zeros) {
    const int64_t shift = shiftInWord(term, Bits);
    if (shift + Bits == kWordBits)
      return __builtin_convertvector(as<I32>(as<uint32_t>(words) >> shift), Vector<F32>) - zeros;
    const auto shifted = __builtin_convertvector(words & ((1 << Bits) - 1) << shift, Vector<F32>);
    return __builtin_elementwise_fma(shifted, Vector<F32>(1.0F / F32(1 << shift)), -zeros);
  }

  [[nodiscard]] bool hasZeros() const { return zeros.data != nullptr; }

  Plane scales, zeros;
  F32 zero;
  int64_t termsPerBlock, termsInFirstBlock;
};

/// The words of a row of A that one step takes.
inline constexpr int kStepWords = kTermsPerScaleOfA / termsPerWord(8);

/// Walks down a panel a step at a time, and takes its codes apart into the bytes that `Op` takes.
template <typename Op, int Bits>
class PackedSteps {
public:
  /// `Maddubs` sums 16 products in a half, which only nibbles cannot overflow. So it takes wider
  /// codes as two *digits*.
  static constexpr int kDigits = __is_same(Op, Maddubs<F32>) ? Bits / 4 : 1;

  /// What makes a code a signed byte, if `Op` needs one.
  static constexpr U8 kBias = Bits == 8 && !Op::kTakesUnsigned ? 128 : 0;

  explicit PackedSteps(const Panel<Scaled<Bits>> &panel)
      : panel(panel), room(panel.termsInFirstBlock) {}

  void advance() {
    panel.data += kStepRows * kStripWidth<I32>;
    panel.rowsLeft -= kStepRows;
    if ((room -= Op::kTerms) == 0)
      ++block, room = panel.termsPerBlock;
  }

  /// To the same step of the next strip.
  void moveRight() {
    panel.data += panel.stripStride();
    panel.scales.first += panel.scales.stripStride;
    panel.zeros.first += panel.zeros.stripStride;
  }

  /// How far ahead of its place in a strip a tile fetches.
  struct Lead {
    int64_t words, scales;
  };

  /// For a tile that reads `strips` side by side. As with `prefetchDistance`, their end is followed
  /// by the start of the next ones. A line of scales serves two blocks, so those need more lead.
  [[nodiscard]] Lead leadFor(int64_t strips) const {
    constexpr int64_t kBlocks = 4;
    const int64_t skipped = kBlocks * kStepRows < panel.rowsLeft ? 0 : strips - 1;
    return {prefetchDistance<I32, I32, kRowTileStrips>(panel.rowsLeft, panel.stripStride(), strips),
            kBlocks * kStripWidth<F32> + skipped * panel.scales.stripStride};
  }

  /// Requests a step for the first cache.
  [[gnu::always_inline]] void fetch(const Lead &lead) const {
    const I32 *words = panel.data + lead.words;
    unrolled<kStepRows>([&](int row) { __builtin_prefetch(words + row * kStripWidth<I32>); });
    panel.scales.fetch(block, lead.scales);
  }

  /// For the same terms as `word` of A.
  [[gnu::always_inline]] [[nodiscard]] Words bytes(int word, int digit, int vector,
                                                   bool prefetches = true) const {
    const int64_t term = word * termsPerWord(8);
    const int64_t shift = shiftInWord(term % termsPerWord(Bits), Bits) + 4 * digit;
    const Words words = panel.wordsAt(term, vector, prefetches && shift == 0);
    return Bits == 4 || kDigits > 1 ? words >> shift & 0x0f0f0f0f : as<I32>(as<U8>(words) - kBias);
  }
  [[gnu::always_inline]] [[nodiscard]] Vector<F32> scales(int vector) const {
    return panel.scales.at(block, vector);
  }
  /// What multiplies the offset of a step of A, which already has a zero point that all share.
  [[gnu::always_inline]] [[nodiscard]] Vector<F32> zeros(int vector) const {
    return panel.hasZeros() ? panel.zeros.at(block, vector) - F32(kBias) : Vector<F32>(1);
  }

private:
  static constexpr int kStepRows = Op::kTerms / termsPerWord(Bits);

  Panel<Scaled<Bits>> panel;
  int64_t block = 0, room;
};

/// All that `PackedSteps` gives for one step, in a copy that many rows share.
template <int Digits>
struct UnpackedStep {
  Words bytes[Digits][kStepWords][kPanelVectors];
  Vector<F32> scales[kPanelVectors], zeros[kPanelVectors];
};

template <int Digits>
struct Panel<UnpackedStep<Digits>> {
  [[nodiscard]] static bool isPacked() { return false; }
  [[nodiscard]] bool hasZeros() const { return areZerosStored; }

  const UnpackedStep<Digits> *data;
  bool areZerosStored;
};

template <int Digits>
struct UnpackedSteps {
  static constexpr int kDigits = Digits;

  explicit UnpackedSteps(const Panel<UnpackedStep<Digits>> &panel) : step(panel.data) {}

  void advance() { ++step; }
  [[nodiscard]] Words bytes(int word, int digit, int vector) const {
    return step->bytes[digit][word][vector];
  }
  [[nodiscard]] Vector<F32> scales(int vector) const { return step->scales[vector]; }
  [[nodiscard]] Vector<F32> zeros(int vector) const { return step->zeros[vector]; }

  const UnpackedStep<Digits> *step;
};

template <typename Op, int Bits>
class RightFactor<Op, Scaled<Bits>> {
  using Codes = Panel<Scaled<Bits>>;

public:
  RightFactor(const Contraction &problem, int64_t batch)
      : words(problem, batch, Bits), scaling(problem.plan->scaling),
        blocks(ceilDiv(problem.k, scaling.terms)),
        scales(problem.b.locateScales(problem.environment, batch)),
        zeros(scaling.hasZeros ? problem.b.locateZeros(problem.environment, batch) : nullptr),
        codebook(static_cast<const F32 *>(problem.b.codebook)) {}

  static int64_t rowsIn(int64_t steps) { return ceilDiv(steps * Op::kTerms, Codes::kTermsPerWord); }

  [[nodiscard]] Panel<I32> panelAt(int64_t k, int64_t column) const {
    return words.panelAt(rowsIn(k), column);
  }

  /// The zero point of the bytes that `Op` takes, or 1 if there is a plane of them.
  [[nodiscard]] I32 sharedZero() const {
    return zeros ? 1 : static_cast<I32>(scaling.zero) - PackedSteps<Op, Bits>::kBias;
  }

  [[nodiscard]] Codes codesAt(int64_t k, int64_t column) const {
    const int64_t term = k * Op::kTerms, block = k == 0 ? 0 : term / scaling.terms;
    const int64_t first = column * blocks + block * kStripWidth<F32>;
    return {panelAt(k, column),
            {scales, scaling.scales, first, blocks * kStripWidth<F32>},
            {zeros, scaling.zeros, first, blocks * kStripWidth<F32>},
            static_cast<F32>(scaling.zero),
            scaling.terms,
            (block + 1) * scaling.terms - term};
  }

  /// Calls `visit` with the panel at (k, column). If it is `shared` by many rows, it is decoded
  /// or unpacked into `space` first.
  void visitPanel(int64_t k, int64_t depth, int64_t column, int64_t columns, bool shared,
                  F32 *space, auto visit) const {
    const Codes codes = codesAt(k, column);
    if (!shared)
      visit(codes);
    else if constexpr (Op::kTerms == 1)
      visit(Bits == 4 && codebook ? decode<Bits == 4>(codes, depth, columns, space)
                                  : decode<false>(codes, depth, columns, space));
    else
      visit(unpack(codes, depth, columns, space));
  }

private:
  [[gnu::noinline]] static auto unpack(const Codes &codes, int64_t depth, int64_t columns,
                                       F32 *space) {
    constexpr int kDigits = PackedSteps<Op, Bits>::kDigits;
    auto *first = reinterpret_cast<UnpackedStep<kDigits> *>(space);
    PackedSteps<Op, Bits> steps(codes);
#pragma nounroll
    for (auto *made = first; made < first + depth; ++made, steps.advance())
      unrolled<kPanelVectors>([&](int j) {
        if (j * kLanes<F32> >= columns)
          return;
        unrolled<kDigits, kStepWords>([&](int digit, int word) {
          made->bytes[digit][word][j] = steps.bytes(word, digit, j);
        });
        made->scales[j] = steps.scales(j);
        made->zeros[j] = steps.zeros(j);
      });
    return Panel<UnpackedStep<kDigits>>{first, codes.hasZeros()};
  }

  /// Writes the rows of whole words.
  template <bool LooksUp>
  [[gnu::noinline]] Panel<F32> decode(const Codes &codes, int64_t depth, int64_t columns,
                                      F32 *space) const {
    const Rows<F32> rows{space, roundUp(columns, kLanes<F32>)};
    withConstant<kPanelVectors>(rows.stride / kLanes<F32>, [&]<int Width> {
      codes.forEachBlock(depth, [&](int64_t first, int64_t count, int64_t block) {
        Vector<F32> scales[Width], zeros[Width];
        unrolled<Width>([&](int j) {
          scales[j] = codes.scales.at(block, j);
          zeros[j] = codes.zerosAt(block, j);
        });
        for (int64_t k = first; k < first + count; k += Codes::kTermsPerWord) {
          Words words[Width];
          unrolled<Width>([&](int j) { words[j] = codes.wordsAt(k, j); });
          unrolled<Codes::kTermsPerWord, Width>([&](int term, int j) {
            const Vector<F32> entries = LooksUp
                                            ? lookUp(codebook, words[j] >> shiftInWord(term, Bits))
                                            : Codes::centered(words[j], term, zeros[j]);
            store(space + ((k + term) * Width + j) * kLanes<F32>, entries * scales[j]);
          });
        }
      });
    });
    return {rows.matrix()};
  }

  PackedWords words;
  const Scaling &scaling;
  int64_t blocks;
  const void *scales, *zeros;
  const F32 *codebook;
};

} // namespace pliant::kernels
