//===- LoopCosts.h - The cost model of loops, threads and algorithms ------===//
// Every number by which the scheduler decides, apart from the tile kernels' in
// TileCosts.h. Each comes with the reasoning that it follows from. Work is counted
// in ops on one element, of which a core does some billions in a second.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/target/Target.h"

namespace pliant::costs {

//===----------------------------------------------------------------------===//
// Algorithms
//===----------------------------------------------------------------------===//

/// A product of a vector and a matrix has no reuse for a tile to exploit. Over fewer terms than
/// this, as in a depthwise convolution, plain vector loops do better.
inline constexpr int64_t kFewestTermsForVector = 128;
/// Nor has a window over one channel, unless it has more filters than this.
inline constexpr int64_t kMostDepthwiseFilters = 4;

/// The side of Winograd's tile for a 3x3 convolution between so many channels, or 0 if the direct
/// sum is quicker.
inline int64_t winogradTileFor(int64_t inputs, int64_t outputs, const Target &target) {
  // The transforms cost in proportion to the channels on each side, and the saving goes with their
  // product. With fewer on either side, they cost more than they save. They are bound by memory, so
  // wider vectors speed up only the direct sum.
  const int64_t fewestChannels = std::max<int64_t>(target.vectorBytes, 32);
  // A tile of 4 has 4 times the weights, and a tile of 2 has 16/9 times. Wide layers have small
  // images, and so few tiles to spread the reading of them over. Both count pairs of channels.
  constexpr int64_t kWidestForLargeTile = 256 * 256, kWidest = 1024 * 1024;
  if (inputs < fewestChannels || outputs < fewestChannels || inputs > kWidest / outputs)
    return 0;
  return inputs * outputs <= kWidestForLargeTile ? 4 : 2;
}

//===----------------------------------------------------------------------===//
// Vectors
//===----------------------------------------------------------------------===//

/// The lanes of a vector of f32. Other types take as many registers as they need.
inline int64_t lanesOf(const Target &target) { return target.vectorBytes / 4; }
/// The narrowest vector register of any target holds this many f32.
inline constexpr int64_t kFewestLanes = 4;
/// A gather takes at least as long as this many contiguous loads.
inline constexpr int kGatherCost = 4;
/// Up to this stride, loading whole vectors and shuffling them is quicker than a gather.
inline constexpr int64_t kLongestShuffledStride = 4;
/// A last axis of up to this many elements fills at most half of the widest vector. It is written
/// out instead, and the axis before it gets the vector.
inline constexpr int64_t kMostInterleaved = 8;
/// A tensor is copied to make an axis contiguous only if that axis is this long.
inline constexpr int64_t kShortestCopiedAxis = 8;

/// So many trips of an outer loop are jammed. With two vectors each, that makes the eight sums that
/// keep two multipliers busy.
inline constexpr int64_t kJammedTrips = 4;
/// Jamming pays for its code if the trips have this many ops in common, and that is half of theirs.
inline constexpr int64_t kFewestSharedOps = 32;
/// A bundle that is written out has no more ops than this, which keeps LLVM quick.
inline constexpr int64_t kMostBundledOps = 1024;

/// A loop of fewer ops is short: the processor overlaps its trips by itself, and working out a mask
/// would be much of each trip.
inline constexpr int64_t kShortLoopOps = 16;
/// Any other loop of up to this many ops takes two vectors a trip. Their chains of dependent ops
/// then overlap, and they share the scalar work. A longer one would spill its registers.
inline int64_t mostPairedOps(const Target &target) {
  return 8 * kernels::registersOf(target.instructionSet).count;
}

/// A loop gets a copy without guards if that spares this many in each trip, as a 2x2 window does.
inline constexpr int64_t kFewestPeeledGuards = 4;
/// Choosing that copy takes a pass over the window, which does not pay for one larger than 7x7.
inline constexpr int64_t kLargestPeeledWindow = 49;

//===----------------------------------------------------------------------===//
// Folds
//===----------------------------------------------------------------------===//

/// An addition waits about four cycles for the one before it, so this many sums are kept going.
inline constexpr int64_t kAccumulators = 4;
/// With fewer terms, combining the lanes at the end takes as many steps as the scalar loop.
inline constexpr int64_t kFewestVectorTerms = 8;
/// A fold of up to this many static trips, such as over a 3x3 window, is written out.
inline constexpr int64_t kMostUnrolledTrips = 9;

/// A window of so many taps is worth a padded copy of what it reads, which spares all its guards.
inline constexpr int64_t kFewestPaddedTaps = 16;
/// A jammed window has its last axis written out, and is summed in one run, as a tile's terms are.
inline constexpr int64_t kLongestJammedAxis = 32, kLargestJammedWindow = 512;

/// A fold down columns takes this many rows at a time. The hardware can follow that many streams.
inline constexpr int64_t kRowsInPartialFold = 32;
/// A fold with too few results for the threads is cut into runs of this many terms. Each takes a
/// microsecond, against some tens of nanoseconds to combine its lanes.
inline constexpr int64_t kTermsInPartialFold = 8 << 10, kFewestResultsForThreads = 8;
/// Past this many blocks they get longer, so that the partial results stay small.
inline constexpr int64_t kMostPartialFolds = 4 << 10;

/// After how many steps a sum of up to `mostSteps` is carried into its total, or 0 for never.
constexpr int64_t stepsPerCarry(int64_t mostSteps) {
  // A sum that is known to be no longer, such as over a 7x7 window, is accurate as it is.
  constexpr int64_t kLongestPlainSum = 64;
  // PyTorch's cascade also adds 16 terms in a row.
  constexpr int64_t kStepsInRow = 16;
  return mostSteps > kLongestPlainSum ? kStepsInRow : 0;
}

//===----------------------------------------------------------------------===//
// Work and threads
//===----------------------------------------------------------------------===//

/// A row that data has chosen is seldom in the cache. This is its miss, for each element.
inline constexpr double kLookUpWork = 30;
/// Guesses at the trips of a fold's axis whose extent the launch does not know, and of an `scf`
/// loop, which often runs over a whole row or matrix. Both err toward using threads.
inline constexpr double kUnknownExtent = 64, kUnknownTrips = 64 * 64;

/// Less than this, some tens of microseconds, is not worth waking a thread for.
inline constexpr int64_t kLeastPieceWork = 100'000;
/// A cancelled call stops between pieces. This much takes some hundredths of a second.
inline constexpr int64_t kMostPieceWork = 50'000'000;
/// More pieces than threads even out a thread that is held up.
inline constexpr int64_t kPiecesPerThread = 16;
/// Pieces of cheap points start at multiples of this, which is whole vectors and cache lines of any
/// element type.
inline constexpr int64_t kPieceAlignment = 64;

/// The elements in a block of the longest rows. As f32, 4K of them are a third to a half of the
/// first cache. Tile kernels want many rows, and 64K are as much of the second.
inline constexpr int64_t kBlockElements = 4 << 10, kContractionBlockElements = 64 << 10;
/// Each block of rows may copy B again, which takes a few tiles of rows to pay for.
inline constexpr int64_t kFewestContractionRows = 24;

/// A layer with at most this many weights has few channels, and so is likely to have an image that
/// the caches cannot hold. It is bound by memory, unless it runs by strips.
inline constexpr int64_t kMostChainedWeights = 10 << 10;
/// The elements in a strip of a chain's widest stage. As f32, they are 3/8 of the second cache.
/// The choice is loose: MobileNetV2 takes about as long with 1/4.
inline int64_t stripElementsOf(const Target &target) { return target.cacheBytes * 3 / 32; }
/// With fewer rows, a strip would spend as much on the rows that it shares as on its own.
inline constexpr int64_t kFewestStripRows = 3;

/// An innermost loop of up to this many trips is over in microseconds, and needs no poll.
inline constexpr int64_t kMostUnpolledTrips = 4096;
/// Nor do this many elements of a row, which take a small part of the longest piece.
inline constexpr int64_t kMostUnpolledElements = 1 << 16;

//===----------------------------------------------------------------------===//
// The host
//===----------------------------------------------------------------------===//

/// A loop of tiny kernels would spend more time in the allocator than in them, so a buffer of a few
/// cache lines goes on the stack. All of a function's take a few pages of it at the most.
inline constexpr int64_t kLargestStackBuffer = 256, kMostStackBytes = 16 << 10;
/// A launch tests its own sizes for 0. It also tests its readers' while there are fewer than this,
/// which keeps the tests of a deep model from growing with its depth.
inline constexpr size_t kMostIdleTests = 6;
/// LLVM's time is more than linear in a function's length, which starts to matter at about a
/// thousand host ops. Such a function is cut into runs of this many.
inline constexpr int64_t kOpsInSegment = 256, kFewestSegments = 4;

} // namespace pliant::costs
