//===- Table.h - Which tile kernels there are, and their shapes -----------===//
#pragma once

#include "kernels/InstructionSets.h"

namespace pliant::kernels {

/// How the entries of a matrix are stored. A *scaled* entry is `(code - zero) * scale`, with a
/// scale and a zero point for each block of terms. *Surveyed* bytes are followed by the bounds of
/// Survey.h.
enum class Encoding : int64_t {
  F16,
  BF16,
  F32,
  F64,
  I8,
  SurveyedI8,
  U8,
  I32,
  ScaledI8,
  ScaledU4,
  ScaledU8
};

constexpr int64_t bitsOf(Encoding encoding) {
  switch (encoding) {
  case Encoding::ScaledU4:
    return 4;
  case Encoding::I8:
  case Encoding::SurveyedI8:
  case Encoding::U8:
  case Encoding::ScaledI8:
  case Encoding::ScaledU8:
    return 8;
  case Encoding::F16:
  case Encoding::BF16:
    return 16;
  case Encoding::F32:
  case Encoding::I32:
    return 32;
  case Encoding::F64:
    return 64;
  }
  __builtin_unreachable();
}
/// Unless it is less than one.
constexpr int64_t bytesOf(Encoding encoding) { return bitsOf(encoding) / 8; }

/// A packed B of integers has the codes of consecutive terms together, in a *word* as wide as a
/// lane.
inline constexpr int64_t kWordBits = 32;
constexpr int64_t termsPerWord(int64_t bits) { return kWordBits / bits; }
/// Where in its word the code of a term starts. Nibbles go first to the low half of each byte, and
/// then to the high half, so that one mask leaves the bytes of four consecutive terms.
constexpr int64_t shiftInWord(int64_t term, int64_t bits) { return term % 4 * 8 + term / 4 * bits; }

/// A scaled A has a scale for each so many terms, and no zero point.
inline constexpr int64_t kTermsPerScaleOfA = 32;

/// Blocks and tiles count k in *steps*: the terms that a tile takes from a row of A at once.
constexpr int64_t termsPerStep(Encoding a) {
  if (a == Encoding::ScaledI8)
    return kTermsPerScaleOfA;
  return bitsOf(a) == 8 ? termsPerWord(8) : 1;
}

/// A bit for each, as in `only(InstructionSet::Avx2) | only(InstructionSet::Avx512)`.
using InstructionSets = uint32_t;
constexpr InstructionSets only(InstructionSet set) { return 1U << static_cast<unsigned>(set); }
inline constexpr InstructionSets kEverySet = ~0U;

struct TileKernel {
  /// The suffix of its entry points, such as "Fma_F32_BF16_F32".
  const char *name;
  InstructionSets sets;
  Extension needs;
  Encoding a, b, sums;

  [[nodiscard]] constexpr bool runsOn(InstructionSet set, Extensions present) const {
    return (sets & only(set)) != 0 && (needs & present) == needs;
  }
};

inline constexpr InstructionSets kX86 = only(InstructionSet::Avx2) | only(InstructionSet::Avx512);
inline constexpr InstructionSets kNeon = only(InstructionSet::Neon);

inline constexpr TileKernel kTileKernels[] = {
#define PLIANT_TILE_KERNEL(sets, needs, Instruction, A, B, Sums)                                   \
  {#Instruction "_" #A "_" #B "_" #Sums, sets, needs, Encoding::A, Encoding::B, Encoding::Sums},
#include "kernels/Table.def"
};

/// Null if there is no such row.
constexpr const TileKernel *findTileKernel(InstructionSet set, Extensions extensions, Encoding a,
                                           Encoding b, Encoding sums) {
  for (const TileKernel &row : kTileKernels)
    if (row.runsOn(set, extensions) && row.a == a && row.b == b && row.sums == sums)
      return &row;
  return nullptr;
}

/// On every machine that the kernels run on. With others, they would only be slower.
inline constexpr int64_t kLineBytes = 64, kPageBytes = 4096;

/// A packed B is cut into *strips* of this many columns, which are stored one after another:
///
///   entry (k, j) is at [j / width][k][j % width], and the last strip is padded with zeros.
///
/// A row of a strip fills one cache line once it is widened to sums. That is a whole number of
/// vectors for every instruction set, so they all read the same bytes. Codes are stored so with a
/// word for an entry, and their scales and zero points with a block of terms for a row.
constexpr int64_t stripWidth(int64_t sumBytes) { return kLineBytes / sumBytes; }

/// The register tiles of one instruction set, for one type of sums. Tiles.h has their code.
struct TileShape {
  constexpr TileShape(InstructionSet set, int64_t sumBytes)
      : sumBytes(sumBytes), lanes(registersOf(set).vectorBytes / sumBytes),
        panelVectors(registersOf(set).count / 8), panelWidth(panelVectors * lanes),
        outerRows(sumRegisters(set) / panelVectors), dotRows(sumRegisters(set) / kDotColumns) {}

  static constexpr int kDotColumns = 4;

  int64_t sumBytes, lanes;
  /// A *panel* is the columns of B that an outer tile spans: one strip, or four with AVX-512.
  int panelVectors;
  int64_t panelWidth;
  /// The greatest height of each kind of tile.
  int outerRows, dotRows;

  /// A stride for rows of `columns` sums: an odd number of lines, which uses every set of a cache.
  [[nodiscard]] constexpr int64_t paddedStride(int64_t columns) const {
    int64_t line = kLineBytes / sumBytes;
    return ((columns + line - 1) / line | 1) * line;
  }

  /// The most columns, in whole panels, for which `rows` padded rows of sums fit in `bytes`.
  [[nodiscard]] constexpr int64_t columnsThatFit(int64_t bytes, int64_t rows) const {
    return (bytes / rows - kLineBytes) / sumBytes / panelWidth * panelWidth;
  }

private:
  /// The other quarter holds entries of A and B.
  static constexpr int sumRegisters(InstructionSet set) { return registersOf(set).count * 3 / 4; }
};

} // namespace pliant::kernels
