//===- TileCosts.h - The cost model of the CPU's tile kernels -------------===//
// Unless a comment gives another source, a number comes from timing one core of a
// Zen 4 and of a Skylake, on products of 1 to 1,500 rows. Near these values, speed
// changes by a few percent. kernels/Plan.h says what the kernels do with them.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/target/Target.h"
#include "kernels/Plan.h"
#include "kernels/Table.h"

#include <algorithm>

namespace pliant::costs {

/// For one target and one tile kernel. A *depth* is a block's extent along k, in steps.
class TileCosts {
public:
  TileCosts(const Target &target, const kernels::TileKernel &kernel)
      : shape(target.instructionSet, kernels::bytesOf(kernel.sums)), kernel(kernel),
        cacheBytes(target.cacheBytes) {}

  const kernels::TileShape shape;

  //===--------------------------------------------------------------------===//
  // Accuracy
  //===--------------------------------------------------------------------===//

  /// These bound a sum's error, whatever its length. With them, 10^6 equal terms in f32 are within
  /// 5e-6 of their sum, and the products of ordinary layers never carry.
  static constexpr int64_t kTermsPerLane = 512, kRunsPerCarry = 64;

  /// A dot tile spreads the terms of one sum over its lanes.
  int64_t runOf(kernels::Tile tile) const {
    return kTermsPerLane * (tile == kernels::Tile::Dot ? shape.lanes : 1);
  }

  //===--------------------------------------------------------------------===//
  // The choice of tile, and of how B is read
  //===--------------------------------------------------------------------===//

  /// With so few columns, an outer tile would leave at least half of its lanes empty.
  int64_t mostNarrowColumns() const {
    return std::min<int64_t>(kernels::TileShape::kDotColumns, shape.lanes / 2);
  }
  /// With less than two vectors of terms, a dot tile would do no better.
  int64_t fewestDotTerms() const { return 2 * shape.lanes; }

  /// If B's columns are contiguous, dot tiles pay to add up lanes for each entry of the result, and
  /// outer tiles to transpose each entry of B. The first is cheaper up to this many rows, given a
  /// vector of terms for each row.
  static constexpr int64_t kMostDotRows = 96;

  /// Up to this many terms, a product of one vector's width takes less time than a block's setup.
  static constexpr int64_t kMostFlatTerms = 16;
  /// A flat product adds eight terms at a time to its sums, and does not carry them.
  static constexpr int64_t kMostStreamedTerms = 8 * kTermsPerLane;

  /// Up to this many bytes apart, the rows of B are as good as packed.
  static constexpr int64_t kNearBytes = 512;
  /// Distant rows are worth a copy only if more than two tiles of rows will read it.
  int64_t mostRowsWithoutCopy() const { return 2 * shape.outerRows; }

  /// Widening a 16-bit panel in every tile took a fifth of the time on AVX2. A copy costs more for
  /// a wider panel, and pays once there are more tiles of rows than the panel has vectors.
  int64_t mostRowsWithoutWidening() const { return shape.outerRows * shape.panelVectors; }

  /// With this many rows and a B that stays in the cache, it is A and the result that miss. To
  /// prefetch those took up to a quarter off MobileNetV2's first pointwise layers.
  int64_t fewestTallRows() const { return 8 * blockRows(/*remakesB=*/false); }
  int64_t mostCachedEntriesOfB() const { return cache().bBytes / shape.sumBytes; }

  /// On how many threads `bytes` of packed weights stay in the caches. To prefetch them all the
  /// same takes up to two fifths of the time of an LSTM's step.
  int64_t threadsToHold(int64_t bytes) const {
    return std::max<int64_t>((bytes + cacheBytes - 1) / cacheBytes, 1);
  }

  /// A window over a few channels makes a computed factor's inner loop short, and the loops around
  /// it would spend their time getting to it. Up to so many inner loops of up to this length are
  /// written out.
  static constexpr int64_t kMostWrittenOut = 32, kLongestWrittenOut = 16;

  //===--------------------------------------------------------------------===//
  // Blocks
  //===--------------------------------------------------------------------===//

  /// One block of each matrix, which together fill the second cache. Half of a first cache is hot.
  kernels::CacheBudget cache() const {
    int64_t bytes = std::min(cacheBytes, kernels::kMostCacheBudget);
    return {.aBytes = bytes * 3 / 8,
            .bBytes = bytes / 4,
            .sumsBytes = bytes * 3 / 8,
            .hotBytes = 16 << 10,
            .leastHotColumns = 256};
  }

  /// Taller blocks would gain little, unless each of them has to copy or compute B again.
  int64_t blockRows(bool remakesB) const {
    constexpr int64_t kRowsPerMiB = 144;
    return (remakesB ? 2 : 1) * kRowsPerMiB * cacheBytes >> 20;
  }

  /// For outer tiles. The more work it is to make a block of B ready, the shallower the block.
  int64_t outerDepth(kernels::Access b) const {
    constexpr int64_t kInPlaceBytes = 1536, kCopiedBytes = 1024, kComputedBytes = 512;
    if (b == kernels::Access::InPlace)
      return kInPlaceBytes / shape.sumBytes;
    // A copy is still in the first cache, if it fits. That is 4% to 15% faster on an Ice Lake.
    constexpr int64_t kMostCopiedPanel = 32 << 10;
    const int64_t copied = std::min(kCopiedBytes, kMostCopiedPanel / shape.panelWidth);
    return (b == kernels::Access::Copied ? copied : kComputedBytes) / shape.sumBytes;
  }
  /// With so few terms, writing the result takes the time. Low blocks write it nearly in order.
  static constexpr int64_t kMostShallowTerms = 48;
  int64_t shallowBlockRows() const { return 8 * shape.outerRows; }
  /// For distant rows in place: few enough for the hardware to follow them all. It cannot
  /// follow 64.
  static constexpr int64_t kDistantRowsDepth = 16;
  /// What only one tile of `rows` reads streams best in long runs, so only A's share limits them.
  int64_t streamingDepth(int64_t rows) const { return shape.columnsThatFit(cache().aBytes, rows); }
  /// A panel that several dot tiles read has to stay in B's share of the cache.
  int64_t dotDepth(int64_t entryBytes) const {
    return cache().bBytes / shape.panelWidth / entryBytes;
  }
  /// A copy of a narrow B takes half of that share.
  int64_t copiedDotDepth() const {
    return shape.columnsThatFit(cache().bBytes, 2 * kernels::TileShape::kDotColumns);
  }

  //===--------------------------------------------------------------------===//
  // Codes. These follow from counts of ops and bytes, and have not been tuned by timing.
  //===--------------------------------------------------------------------===//

  /// Without a dot product of bytes, up to this many rows read B as it is, a word at a time.
  static constexpr int64_t kMostRowsThatStream = 3;

  /// Codes are taken apart in each tile of four rows, or once for a copy.
  static constexpr int64_t kMostRowsThatDecode = 8;
  /// A tile adds up each block of terms by itself, so with short blocks its depth can pass a run.
  int64_t decodingDepth(int64_t termsPerScale) const {
    constexpr int64_t kBlocksInRun = 8;
    return termsPerScale <= kTermsPerLane ? kBlocksInRun * kTermsPerLane : kTermsPerLane;
  }
  /// For a scaled A. A step of an unpacked panel takes 10 rows of floats, or 18 as two digits or
  /// in 16 bits, so this keeps the panel within the size of one of floats.
  int64_t unpackedDepth() const {
    return outerDepth(kernels::Access::InPlace) / (kernels::bitsOf(kernel.b) == 4 ? 12 : 24);
  }

  //===--------------------------------------------------------------------===//
  // Threads
  //===--------------------------------------------------------------------===//

  /// The cores of a shared machine differ in speed by up to 60%, so two equal halves would leave
  /// one idle. A core does one or two vector multiply-adds in a cycle, and fewer than 20,000 of
  /// them take longer on two threads than on one.
  kernels::Grain grain(int64_t epilogueOps) const {
    constexpr int64_t kLeastEpilogueWork = 8;
    // Bytes are multiplied two to four times as fast.
    const int64_t speed = kernels::bitsOf(kernel.a) == 8 ? 3 : 1;
    return {.leastSharedWork = 20'000 * shape.lanes * speed,
            .leastPieceWork = 80'000 * shape.lanes * speed,
            .mostPiecesPerThread = 16,
            .latenessPercent = 40,
            .readingWork = 8,
            .epilogueWork = std::max(epilogueOps, kLeastEpilogueWork) * speed};
  }

  // What it costs a part of the result to read one entry of a factor, in multiply-adds.
  static constexpr int64_t kCachedA = 1, kStoredA = 8, kScaledA = 20, kComputedA = 24;
  static constexpr int64_t kPackedB = 6, kOtherB = 10;
  /// Whatever A is: the start of each distant row of B is slow, and narrower parts have more
  /// starts.
  static constexpr int64_t kDistantRowsA = 512;

private:
  const kernels::TileKernel &kernel;
  int64_t cacheBytes;
};

} // namespace pliant::costs
