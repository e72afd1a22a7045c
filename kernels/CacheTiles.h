//===- CacheTiles.h - A few queries against keys and values in place ------===//
// A step of a language model reads its cache once, and is bound by the memory. So
// these tiles copy nothing, and each requests the rows that the next one will read:
// the keys' tile the values, and the values' tile the next keys.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Multiply.h"

namespace pliant::kernels {

/// Rows that are soon to be read. With no bytes, there are none.
struct Upcoming {
  Rows<const char> rows = {};
  int64_t bytes = 0;

  /// Requests the lines of one row from `begin` on, and no further than `end`.
  [[gnu::always_inline]] void fetch(int64_t row, int64_t begin, int64_t end) const {
#pragma nounroll
    for (int64_t at = begin; at < end; at += kLineBytes)
      prefetch(rows[row] + at);
  }
};

/// The height of both tiles. Three rows of sums are 12 of AVX2's registers.
inline constexpr int kCacheTileRows = min(kDotRows, 4);

/// scores[i][j] = queries[i] . keys[j], for `Height` rows that have room for whole tiles.
template <int Height, typename T>
void scoreKeys(Rows<const F32> queries, Rows<const T> keys, int64_t count, int64_t features,
               Rows<F32> scores, Upcoming next) {
  using Tile = DotTile<Fma<F32>, T, Height>;
  const int64_t whole = roundDown(features, kLanes<F32>);
  for (int64_t first = 0; first < count; first += kDotColumns) {
    const T *key[kDotColumns];
    unrolled<kDotColumns>([&](int j) {
      key[j] = keys[min(first + j, count - 1)];
      next.fetch(first + j, 0, next.bytes);
    });
    Vector<F32> sums[Height][kDotColumns] = {};
#pragma nounroll
    for (int64_t k = 0; k < whole; k += kLanes<F32>)
      Tile::addProducts(sums, queries, key, [=](const auto *row) { return load<F32>(row + k); });
    if (whole < features)
      Tile::addProducts(sums, queries, key, [=](const auto *row) {
        return loadFirst<F32>(row + whole, features - whole);
      });
    unrolled<Height>([&](int i) {
      const Vector<F32> *sum = sums[i];
      store(scores[i] + first, addLanes<F32, kLanes<F32>>(sum[0], sum[1], sum[2], sum[3]));
    });
  }
}

/// Adds the weighted values to `Width` vectors of each of `Height` rows of sums, and requests the
/// bytes [begin, end) of each of the `next` rows.
template <int Height, int Width, typename T>
void weighColumns(Rows<const F32> weights, Rows<const T> values, int64_t count, Rows<F32> sums,
                  const Upcoming &next, int64_t begin, int64_t end, auto loadFrom) {
  Vector<F32> added[Height][Width] = {};
#pragma nounroll
  for (int64_t key = 0; key < count; ++key) {
    next.fetch(key, begin, end);
    Vector<F32> weight[Height];
    unrolled<Height>([&](int i) { weight[i] = weights[i][key]; });
    unrolled<Width>([&](int j) {
      const Vector<F32> value = loadFrom(values[key] + j * kLanes<F32>);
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
                 Rows<F32> sums, Upcoming next) {
  int64_t done = 0, fetched = 0;
  // Each pass over the keys requests a share of the next rows that is as large as its own.
  auto pass = [&]<int Width>(int64_t width, auto loadFrom) {
    const int64_t end = roundUp(next.bytes * (done + width) / columns, kLineBytes);
    weighColumns<Height, Width>(weights, values.from(0, done), count, sums.from(0, done), next,
                                fetched, end, loadFrom);
    fetched = end;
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
