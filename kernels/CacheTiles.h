//===- CacheTiles.h - A few queries against keys and values in place ------===//
// A step of a language model reads its cache once, and is bound by the memory. So
// these tiles copy nothing, and with each line they request one that they will need soon.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Multiply.h"

namespace pliant::kernels {

/// The keys or the values of a block. Memory serves several streams faster than one, so the tiles
/// cut them into runs, and take a few rows from each in turn.
template <typename T>
struct Streams {
  static constexpr int64_t kStreams = 8, kRowsInTurn = kDotColumns;

  /// Calls `visit(first, upcoming)` for each turn, with its first row and the rows to fetch
  /// meanwhile. Those are read once and soon, so they may as well come to the first cache.
  [[gnu::always_inline]] void forEachTurn(auto visit) const {
    const int64_t run = roundUp(ceilDiv(count, kStreams), kRowsInTurn);
    const Rows<const char> own{reinterpret_cast<const char *>(rows.data), rows.stride * kBytes<T>};
#pragma nounroll
    for (int64_t done = 0; done < run; done += kRowsInTurn) {
      const int64_t ahead = done + kRowsInTurn;
      const Rows<const char> upcoming = ahead < run ? own.from(ahead, 0) : next;
#pragma nounroll
      for (int64_t start = 0; start + done < count; start += run) [[clang::always_inline]]
        visit(start + done, upcoming.from(start, 0));
    }
  }

  Rows<const T> rows;
  int64_t count;
  /// What is read after them: a block's values after its keys, and then the next block's keys.
  Rows<const char> next;
};

/// The height of both tiles. Three rows of sums are 12 of AVX2's registers.
inline constexpr int kCacheTileRows = min(kDotRows, 4);

/// scores[i][j] = queries[i] . keys[j], for `Height` rows that have room for whole tiles.
template <int Height, typename T>
[[gnu::noinline]] void scoreKeys(Rows<const F32> queries, const Streams<T> keys, int64_t features,
                                 Rows<F32> scores) {
  using Tile = DotTile<Fma<F32>, T, Height>;
  constexpr int kLine = kLineBytes / kBytes<T>;
  const int64_t lines = roundDown(features, kLine), whole = roundDown(features, kLanes<F32>);
  keys.forEachTurn([&](int64_t first, Rows<const char> upcoming) {
    const T *key[kDotColumns];
    unrolled<kDotColumns>([&](int j) { key[j] = keys.rows[min(first + j, keys.count - 1)]; });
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
      unrolled<kDotColumns>([&](int j) { __builtin_prefetch(upcoming[j] + k * kBytes<T>); });
      unrolled<kLine / kLanes<F32>>(
          [&](int i) { [[clang::always_inline]] addVector(k + i * kLanes<F32>); });
    }
    unrolled<Height>([&](int i) {
      const Vector<F32> *sum = sums[i];
      store(scores[i] + first, addLanes<F32, kLanes<F32>>(sum[0], sum[1], sum[2], sum[3]));
    });
  });
}

/// Adds the weighted values to `Width` vectors, from `column` on, of each of `Height` rows of sums.
template <int Height, int Width, typename T>
[[gnu::noinline]] void weighColumns(Rows<const F32> weights, const Streams<T> values,
                                    int64_t column, Rows<F32> sums, auto loadFrom) {
  Vector<F32> added[Height][Width] = {};
  values.forEachTurn([&](int64_t first, Rows<const char> upcoming) {
    const int64_t end = min(first + values.kRowsInTurn, values.count);
    const char *ahead = upcoming.data + column * kBytes<T>;
#pragma nounroll
    for (int64_t key = first; key < end; ++key, ahead += upcoming.stride) {
      Vector<F32> weight[Height];
      unrolled<Height>([&](int i) { weight[i] = weights[i][key]; });
      unrolled<Width>([&](int j) {
        if (const int64_t offset = j * kLanes<F32> * kBytes<T>; offset % kLineBytes == 0)
          __builtin_prefetch(ahead + offset);
        const Vector<F32> value = loadFrom(values.rows[key] + column + j * kLanes<F32>);
        unrolled<Height>(
            [&](int i) { added[i][j] = Fma<F32>::multiplyAdd(weight[i], value, added[i][j]); });
        unrolled<Height>([&](int i) { pin(added[i][j]); });
      });
    }
  });
  unrolled<Height, Width>([&](int i, int j) {
    F32 *sum = sums[i] + column + j * kLanes<F32>;
    store(sum, load<F32>(sum) + added[i][j]);
  });
}

/// sums[i] += sum_j weights[i][j] values[j], for `Height` rows that have room for whole vectors.
template <int Height, typename T>
void weighValues(Rows<const F32> weights, const Streams<T> &values, int64_t columns,
                 Rows<F32> sums) {
  int64_t done = 0;
  auto pass = [&]<int Width>(int64_t width, auto loadFrom) {
    weighColumns<Height, Width>(weights, values, done, sums, loadFrom);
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
