//===- Plan.h - How the compiler tells a tile kernel to work --------------===//
// A plan is a constant of the module. compiler/schedule/PlanTiles.cpp makes it,
// and compiler/target/TileCosts.h says where its numbers come from. The kernels
// only fit it to the sizes (Blocks.h) and to the threads (Partition.h).
//
// The plan and the sizes fix the order of every sum. The number of threads only
// changes who computes what, and what is prefetched.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Table.h"

namespace pliant::kernels {

/// The register tiles of Tiles.h.
enum class Tile : int64_t {
  /// Reads contiguous rows of B.
  Outer,
  /// For one row of A and a packed B in place. Outer tiles take the columns after the last whole
  /// strip.
  Row,
  /// Reads contiguous columns of B. It can take a copy of a packed B only if that is one strip.
  Dot,
  /// No tile at all: see Flat.h, which has the conditions.
  Flat,
};

/// How the tiles get at a factor.
enum class Access : int64_t {
  /// Where it is. That needs contiguous rows of sums in A, and in B what the tile reads.
  InPlace,
  /// In a copy that has that form: a block of A at a time, or a panel of B.
  Copied,
  /// In a block that generated code has computed.
  Computed,
};

enum class Prefetch : int64_t {
  None,
  /// The tiles fetch a little ahead of what they read of B.
  Ahead,
  /// The tiles of one panel of B share out the fetching of the next.
  NextPanel,
  /// They fetch the next block of rows, in A or in the result.
  NextRows,
};

/// What becomes of a sum once it is complete.
enum class Epilogue : int64_t {
  /// Tiles store it in the result, and that is all. A store's miss overlaps with the next tile.
  None,
  /// Tiles store it in the result, and generated code changes it there.
  InPlace,
  /// Tiles store it in the workspace, from where generated code makes the results. The other two
  /// fall back on this where a tile cannot store in the result.
  Separate,
};

inline constexpr int64_t kMostCacheBudget = 1 << 20;
/// A thread's workspace has room for any budget, and three lines more. It is aligned to a line.
inline constexpr int64_t kWorkspaceBytes = kMostCacheBudget + 192;

/// How much of each matrix a thread holds at a time.
struct CacheBudget {
  /// Together at most `kMostCacheBudget`.
  int64_t aBytes, bBytes, sumsBytes;
  /// A block of sums this small is still in the first cache when its epilogue runs.
  int64_t hotBytes;
  /// No block is cut to fewer columns than this in order to be hot.
  int64_t leastHotColumns;
};

/// How finely the work is shared among threads. Work is counted in multiply-adds.
struct Grain {
  /// Less than this runs on one thread.
  int64_t leastSharedWork;
  /// A thread gets more pieces than one only if each has this much, and at most so many.
  int64_t leastPieceWork, mostPiecesPerThread;
  /// The last piece ends this much later than the others, in percent of a piece.
  int64_t latenessPercent;
  /// Reading the factors is as much work as this many more rows and columns, and the epilogue as
  /// this many more terms.
  int64_t readingWork, epilogueWork;
};

/// What a part of the result pays for each entry of a factor that it reads, in multiply-adds.
struct ReadCosts {
  int64_t a;
  /// If the thread's last part has left those rows in its cache.
  int64_t cachedA;
  int64_t b;
};

/// How a scaled B is decoded.
struct Scaling {
  /// The terms that share a scale and a zero point: whole words, and whole steps.
  int64_t terms;
  /// Floats, or for the zero points also U8.
  Encoding scales, zeros;
  /// Unless zero points are stored, they are all `zero`.
  int64_t hasZeros, zero;
};

struct Plan {
  Tile tile;
  Access a, b;
  /// Whether B is in the strips of Table.h, rather than at strides.
  int64_t isPacked;
  Epilogue epilogue;
  /// The most rows and steps in a block. Without blocks, both are 0, and the tiles run
  /// at once on the calling thread. That needs factors in place, outer or row tiles, one run of
  /// terms, and a result whose rows are whole vectors of sums.
  int64_t blockRows, blockDepth;
  /// A tile adds up a *run* of at most this many terms, and then adds that to the earlier ones.
  /// After so many runs, the sums are carried into totals with Kahan's compensation.
  int64_t run, runsPerCarry;
  /// A block with more rows than this makes each panel of B ready once, for all its tiles: it
  /// widens or decodes a copy. 0 if none does.
  int64_t widenAboveRows;
  Prefetch prefetch;
  /// On this many threads, a packed B is still in their caches from its last use, and is not
  /// prefetched.
  int64_t warmThreads;
  CacheBudget cache;
  Grain grain;
  ReadCosts costs;
  Scaling scaling;
};

} // namespace pliant::kernels
