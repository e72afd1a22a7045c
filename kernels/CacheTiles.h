//===- CacheTiles.h - A few queries against keys and values in place ------===//
// A step of a language model reads its cache once, and is bound by the memory. So
// these tiles copy nothing, and with each line they request one that is `ahead` of it.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Multiply.h"

namespace pliant::kernels {

/// The tiles take so many keys at a time, and so request memory a page or two ahead.
inline constexpr int64_t kKeysAhead = 32;

/// Requests the line that lies `ahead` bytes from `entry`. It is read once and soon, so it may as
/// well come to the first cache.
[[gnu::always_inline]] inline void fetchAhead(const void *entry, int64_t ahead) {
  __builtin_prefetch(static_cast<const char *>(entry) + ahead);
}

/// The height of both tiles. Three rows of sums are 12 of AVX2's registers.
inline constexpr int kCacheTileRows = min(kDotRows, 4);

/// scores[i][j] = queries[i] . keys[j], for `Height` rows that have room for whole tiles.
template <int Height, typename T>
[[gnu::noinline]] void scoreKeys(Rows<const F32> queries, Rows<const T> keys, int64_t count,
                                 int64_t features, Rows<F32> scores, int64_t ahead) {
  using Tile = DotTile<Fma<F32>, T, Height>;
  constexpr int kLine = kLineBytes / kBytes<T>;
  const int64_t lines = roundDown(features, kLine), whole = roundDown(features, kLanes<F32>);
  for (int64_t first = 0; first < count; first += kDotColumns) {
    const T *key[kDotColumns];
    unrolled<kDotColumns>([&](int j) { key[j] = keys[min(first + j, count - 1)]; });
    Vector<F32> sums[Height][kDotColumns] = {};
    auto addVector = [&](int64_t k) {
      Tile::addProducts(sums, queries, key, [=](const auto *row) { return load<F32>(row + k); });
    };
    if (whole < features)
      Tile::addProducts(sums, queries, key, [=](const auto *row) {
        return loadFirst<F32>(row + whole, features - whole);
      });
#pragma nounroll
    for (int64_t k = lines; k < whole; k += kLanes<F32>) [[clang::always_inline]]
      addVector(k);
#pragma nounroll
    for (int64_t k = 0; k < lines; k += kLine) {
      unrolled<kDotColumns>([&](int j) { fetchAhead(key[j] + k, ahead); });
      unrolled<kLine / kLanes<F32>>(
          [&](int i) { [[clang::always_inline]] addVector(k + i * kLanes<F32>); });
    }
    unrolled<Height>([&](int i) {
      const Vector<F32> *sum = sums[i];
      store(scores[i] + first, addLanes<F32, kLanes<F32>>(sum[0], sum[1], sum[2], sum[3]));
    });
  }
}

/// Adds the weighted values to `Width` vectors of each of `Height` rows of sums.
template <int Height, int Width, typename T>
[[gnu::noinline]] void weighColumns(Rows<const F32> weights, Rows<const T> values, int64_t count,
                                    Rows<F32> sums, int64_t ahead, auto loadFrom) {
  Vector<F32> added[Height][Width] = {};
#pragma nounroll
  for (int64_t key = 0; key < count; ++key) {
    Vector<F32> weight[Height];
    unrolled<Height>([&](int i) { weight[i] = weights[i][key]; });
    unrolled<Width>([&](int j) {
      const T *entries = values[key] + j * kLanes<F32>;
      if (j * kLanes<F32> * kBytes<T> % kLineBytes == 0)
        fetchAhead(entries, ahead);
      const Vector<F32> value = loadFrom(entries);
      unrolled<Height>(
          [&](int i) { added[i][j] = Fma<F32>::multiplyAdd(weight[i], value, added[i][j]); });
      unrolled<Height>([&](int i) { pin(added[i][j]); });
    });
  }
  unrolled<Height, Width>([&](int i, int j) {
    F32 *sum = sums[i] + j * kLanes<F32>;
    store(sum, load<F32>(sum) + added[i][j]);
  });
}

/// sums[i] += sum_j weights[i][j] values[j], for `Height` rows that have room for whole vectors.
template <int Height, typename T>
void weighValues(Rows<const F32> weights, Rows<const T> values, int64_t count, int64_t columns,
                 Rows<F32> sums, int64_t ahead) {
  int64_t done = 0;
  auto pass = [&]<int Width>(int64_t width, auto loadFrom) {
    weighColumns<Height, Width>(weights, values.from(0, done), count, sums.from(0, done), ahead,
                                loadFrom);
    done += width;
  };
  auto wholePasses = [&]<int Width> {
    while (columns - done >= Width * kLanes<F32>)
      pass.template operator()<Width>(Width * kLanes<F32>, [](auto *at) { return load<F32>(at); });
  };
  if constexpr (Height == 1)
    wholePasses.template operator()<8>();
  wholePasses.template operator()<4>();
  wholePasses.template operator()<1>();
  if (const int64_t rest = columns - done; rest > 0)
    pass.template operator()<1>(rest, [=](auto *at) { return loadFirst<F32>(at, rest); });
}

/// Covers `rows` with tiles of even heights, by calls of `tile.operator()<Height>(firstRow)`.
inline void forEachCacheTile(int64_t rows, auto tile) {
  for (int64_t row = 0, left = ceilDiv(rows, kCacheTileRows); left > 0; --left) {
    const int64_t height = ceilDiv(rows - row, left);
    withConstant<kCacheTileRows>(height,
                                 [&]<int Height> { tile.template operator()<Height>(row); });
    row += height;
  }
}

} // namespace pliant::kernels
