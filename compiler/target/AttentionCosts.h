//===- AttentionCosts.h - The cost model of the CPU's attention kernel ----===//
// The numbers come from timing a Zen 3 on heads of 64 features, with 1 to 2,000 queries
// and up to 8,000 keys. kernels/Attention.h says what the kernel does with them.
//===----------------------------------------------------------------------===//
#pragma once

#include <cstdint>

namespace pliant::costs {

/// The scores of a band and a block of keys, 24 KiB, stay in the first cache from their product to
/// that with the values. A lower band would waste less on a causal mask's diagonal, but read each
/// panel for fewer tiles.
inline constexpr int64_t kBandRows = 24, kBlockKeys = 256;
/// Copying a block of keys and values costs as much as 6 rows do.
inline constexpr int64_t kAttentionBlockRows = 12 * kBandRows;
/// In place, a row costs a quarter more than on panels, but there is no copy.
inline constexpr int64_t kMostStreamingRows = 16;
/// Enough for 32 threads to end at about the same time.
inline constexpr int64_t kMostKeyParts = 128;
/// A piece of about 4 microseconds, and the callbacks of a block of rows, which take a tenth of
/// that.
inline constexpr int64_t kLeastAttentionPieceWork = 60000, kScoresPerItem = 64;
/// A score is one run of a tile's terms, and a band's sums should stay in the first cache.
inline constexpr int64_t kMostCpuFeatures = 512;
/// A longer formula for a mask is computed once and stored, and not for each head of each layer.
inline constexpr int64_t kMostMaskOps = 48;

} // namespace pliant::costs
