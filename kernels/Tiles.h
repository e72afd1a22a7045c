//===- Tiles.h - Multiply a block of A by a panel of B, in registers ------===//
// An outer tile has its vectors along n and needs contiguous rows of B. A row tile
// is a flat, wide one. A dot tile has its vectors along k and needs contiguous
// columns. All multiply with the instruction `Op`, widen B from `T` as they load
// it, and give an entry the same bits at any height.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Instructions.h"
#include "kernels/Prefetcher.h"

namespace pliant::kernels {

/// C = A B + `earlier`, which may be C or null. The rows of C have room for a whole number of
/// vectors, and of dot tiles.
template <typename Op, typename T>
struct Product {
  using Sum = Op::Sum;

  int64_t rows, columns, depth;
  Rows<const typename Op::Step> a;
  Panel<T> b;
  Rows<Sum> c, earlier;

  /// The same, for another instruction that takes these steps, and as a panel of `Base`.
  template <typename Other, typename Base>
  [[nodiscard]] Product<Other, Base> with() const {
    return {rows, columns, depth, a, b, c, earlier};
  }

  void dropRows(int64_t count) {
    rows -= count;
    a = a.from(count, 0);
    c = c.from(count, 0);
    earlier = earlier.from(count, 0);
  }

  void dropTerms(int64_t count) {
    depth -= count;
    a = a.from(0, count);
    b = b.below(count);
  }
};

/// Calls `visit(i)` or `visit(i, j)` in straight code, so that arrays stay in registers.
template <int Count>
[[gnu::always_inline]] inline void unrolled(auto visit) {
#pragma unroll
  for (int i = 0; i < Count; ++i) [[clang::always_inline]]
    visit(i);
}
template <int Height, int Width>
[[gnu::always_inline]] inline void unrolled(auto visit) {
#pragma unroll
  for (int i = 0; i < Height; ++i) {
#pragma unroll
    for (int j = 0; j < Width; ++j) [[clang::always_inline]]
      visit(i, j);
  }
}

/// The trips of an outer tile's loop between two steps of the prefetcher.
inline constexpr int64_t kTripsPerStep = 8;

/// What an outer tile knows about B.
enum class Source : uint8_t {
  /// Its rows are contiguous.
  Rows,
  /// They are also a panel wide and adjacent, so their addresses take no arithmetic.
  AdjacentRows,
  /// It is packed, and the tile spans several strips.
  Strips,
  /// It is packed and not in the cache, so the tile fetches ahead for itself.
  ColdStrips,
};

/// For a tile that reads `Strips` packed strips side by side, how many entries ahead of its place
/// in each it fetches, with `rowsLeft` to their end. That keeps a page in flight. Near their end,
/// what comes next is the start of the following strips. A tile may read fewer `strips` than that.
template <typename Sum, typename T, int Strips>
int64_t prefetchDistance(int64_t rowsLeft, int64_t stripStride, int64_t strips = Strips) {
  constexpr int64_t kRowsAhead = kPageBytes / Strips / (kStripWidth<Sum> * kBytes<T>);
  return kRowsAhead * kStripWidth<Sum> + (kRowsAhead < rowsLeft ? 0 : (strips - 1) * stripStride);
}

/// Sums outer products of `Height` entries of A and `Width` vectors of B, which it reads whole.
template <typename Op, typename T, int Width, int Height, Source From>
struct OuterTile {
  using Sum = Op::Sum;
  using Step = Op::Step;
  static constexpr bool kIsPacked = From == Source::Strips || From == Source::ColdStrips;
  static constexpr bool kSpansStrips = kIsPacked && Width > kStripVectors;
  static constexpr int64_t kKnownStride = kIsPacked ? kStripWidth<Sum> : kPanelWidth<Sum>;
  /// Only the tiles that do nearly all the work of a large product are worth their size unrolled.
  static constexpr bool kIsMain =
      Height >= kOuterRows - 1 || (Width == kPanelVectors && Height > 2);
  /// A cold tile over several strips would spill its sums if it were unrolled in full.
  static constexpr int kMostUnrolled =
      From == Source::ColdStrips && kSpansStrips ? 4 : kTripsPerStep;
  static constexpr int kUnrolled = kIsMain ? kMostUnrolled : 1;

  static void run(const Product<Op, T> &product, int64_t row, Prefetcher &prefetcher) {
    Rows<const Step> a = product.a.from(row, 0);
    const T *b = product.b.data;
    const int64_t stride = From == Source::Rows ? product.b.rowStride : kKnownStride;
    // Contiguous rows are like strips that lie side by side.
    const int64_t stripStride = kStripWidth<Sum> * (kIsPacked ? product.b.stripRows : 1);
    int64_t rowsLeft = product.b.rowsLeft;
    Vector<Sum> sums[Height][Width] = {};
    // With few terms, the stores would wait for their lines. This took a seventh off 100 terms.
    if constexpr (kIsMain)
      forEachSum([&](int i, int j) { prefetch(product.c[row + i] + j * kLanes<Sum>); });
#pragma nounroll
    for (int64_t steps = product.depth / kTripsPerStep; steps > 0; --steps) {
      if constexpr (From != Source::ColdStrips)
        prefetcher.step();
      const int64_t ahead = prefetchDistance<Sum, T, kPanelStrips>(rowsLeft, stripStride);
#pragma unroll kUnrolled
      for (int64_t k = 0; k < kTripsPerStep; ++k, b += stride) {
        if constexpr (From == Source::Rows || kSpansStrips)
          hideOrigin(b);
        if constexpr (From == Source::ColdStrips)
          prefetchRow(b + ahead, k, stripStride);
        addProducts(sums, a.from(0, k), b, stripStride);
      }
      a.data += kTripsPerStep;
      rowsLeft -= kTripsPerStep;
    }
#pragma nounroll
    for (int64_t k = 0; k < product.depth % kTripsPerStep; ++k, b += stride)
      addProducts(sums, a.from(0, k), b, stripStride);

    if (product.earlier.data) {
      Rows<Sum> earlier = product.earlier.from(row, 0);
      forEachSum([&](int i, int j) { sums[i][j] += load<Sum>(earlier[i] + j * kLanes<Sum>); });
    }
    Rows<Sum> c = product.c.from(row, 0);
    forEachSum([&](int i, int j) { store(c[i] + j * kLanes<Sum>, sums[i][j]); });
  }

  /// Requests one row of each strip. Narrow rows share a line, which an unrolled loop can tell.
  [[gnu::always_inline]] static void prefetchRow(const T *b, int64_t trip, int64_t stripStride) {
    bool startsLine = trip * kStripWidth<Sum> * kBytes<T> % kLineBytes == 0;
#pragma unroll
    for (int strip = 0; strip < kPanelStrips; ++strip)
      if (kUnrolled == 1 || startsLine)
        prefetch(b + strip * stripStride);
  }

  [[gnu::always_inline]] static void forEachSum(auto visit) { unrolled<Height, Width>(visit); }

  [[gnu::always_inline]] static void addProducts(Vector<Sum> (&sums)[Height][Width],
                                                 Rows<const Step> a, const T *b,
                                                 int64_t stripStride) {
    Vector<Sum> right[Width];
#pragma unroll
    for (int j = 0; j < Width; ++j)
      right[j] = load<Sum>(b + packedOffset<Sum>(j, stripStride));
    forEachSum([&](int i, int j) { sums[i][j] = Op::multiplyAdd(*a[i], right[j], sums[i][j]); });
    forEachSum([&](int i, int j) { pin(sums[i][j]); });
  }
};

/// One row times several packed strips. In a single panel it would have too few sums to keep the
/// multipliers busy, as each waits for its own last term.
template <typename Op, typename T, int Strips, bool IsCold>
struct RowTile {
  using Sum = Op::Sum;
  static constexpr int kVectors = Strips * kStripVectors;

  static void run(const Product<Op, T> &product) {
    const Rows<const T> b{product.b.data, kStripWidth<Sum>};
    const int64_t stripStride = product.b.stripRows * kStripWidth<Sum>;
    Vector<Sum> sums[kVectors] = {};
#pragma nounroll
    for (int64_t k = 0; k < product.depth; ++k) {
      const int64_t ahead = prefetchDistance<Sum, T, Strips>(product.b.rowsLeft - k, stripStride);
      const typename Op::Step left = product.a[0][k];
#pragma unroll
      for (int64_t j = 0; j < kVectors; ++j) {
        const T *right = b[k] + packedOffset<Sum>(j, stripStride);
        // Each line is read once and soon, so it may as well come to the first cache.
        if (IsCold && j % kStripVectors == 0)
          __builtin_prefetch(right + ahead);
        sums[j] = Op::multiplyAdd(left, load<Sum>(right), sums[j]);
      }
    }
    Sum *earlier = product.earlier.data, *c = product.c.data;
#pragma unroll
    for (int64_t j = 0; j < kVectors; ++j) {
      if (earlier)
        sums[j] += load<Sum>(earlier + j * kLanes<Sum>);
      store(c + j * kLanes<Sum>, sums[j]);
    }
  }
};

/// Adds up the lanes of each of four vectors, always in the same order.
template <typename Sum, int Lanes>
VectorOf<Sum, 4> addLanes(VectorOf<Sum, Lanes> a, VectorOf<Sum, Lanes> b, VectorOf<Sum, Lanes> c,
                          VectorOf<Sum, Lanes> d) {
  tradeLanes<1>(a, b);
  tradeLanes<1>(c, d);
  a += b;
  c += d;
  if constexpr (Lanes == 2) {
    return __builtin_shufflevector(a, c, 0, 1, 2, 3);
  } else {
    tradeLanes<2>(a, c);
    a += c;
    if constexpr (Lanes == 16)
      return (a.lo + a.hi).lo + (a.lo + a.hi).hi;
    else if constexpr (Lanes == 8)
      return a.lo + a.hi;
    else
      return a;
  }
}

/// Takes dot products of `Height` rows of A with all columns of B, `kDotColumns` at a time.
template <typename Op, typename T, int Height>
struct DotTile {
  using Sum = Op::Sum;

  static void run(const Product<Op, T> &product, int64_t row) {
    int64_t ahead[kDotColumns];
    for (int j = 0; j < kDotColumns; ++j)
      ahead[j] = columnsAhead(product.rows, row, j);
    for (int64_t column = 0; column < product.columns; column += kDotColumns)
      runColumns(product, row, column, ahead);
  }

  /// How far ahead of its `j`th column the tile at `row` prefetches. A lone tile fetches its own
  /// next columns. Several tiles share out the next panel, which keeps memory busy during them all.
  static int64_t columnsAhead(int64_t rows, int64_t row, int j) {
    int64_t tiles = ceilDiv(rows, kDotRows);
    if (tiles == 1)
      return kDotColumns;
    return j % tiles == row * tiles / rows ? kPanelWidth<Sum> : 0;
  }

  static void runColumns(const Product<Op, T> &product, int64_t row, int64_t column,
                         const int64_t *ahead) {
    Rows<const Sum> a = product.a.from(row, 0);
    Rows<const T> columns{product.b.data, product.b.columnStride};
    const T *b[kDotColumns];
    const T *upcoming[kDotColumns];
    for (int j = 0; j < kDotColumns; ++j) {
      // Past the edge, the last column is repeated into the padding of C.
      b[j] = columns[min(column + j, product.columns - 1)];
      upcoming[j] = b[j] + ahead[j] * columns.stride;
    }

    Vector<Sum> sums[Height][kDotColumns] = {};
    constexpr int64_t kLine = kLineBytes / kBytes<T>;
    int64_t whole = roundDown(product.depth, kLine);
#pragma nounroll
    for (int64_t k = whole; k < product.depth; k += kLanes<Sum>) {
      int64_t rest = product.depth - k;
      addProducts(sums, a, b, [=](const auto *run) { return loadFirst<Sum>(run + k, rest); });
    }
#pragma nounroll
    for (int64_t k = 0; k < whole; k += kLine) {
      for (const T *run : upcoming)
        prefetch(run + k);
#pragma unroll
      for (int64_t i = 0; i < kLine; i += kLanes<Sum>)
        addProducts(sums, a, b, [=](const auto *run) { return load<Sum>(run + k + i); });
    }

#pragma unroll
    for (int i = 0; i < Height; ++i) {
      Sum *entries = product.c[row + i] + column;
      VectorOf<Sum, kDotColumns> earlier = {};
      if (product.earlier.data)
        __builtin_memcpy(&earlier, product.earlier[row + i] + column, sizeof(earlier));
      const Vector<Sum> *sum = sums[i];
      store(entries, earlier + addLanes<Sum, kLanes<Sum>>(sum[0], sum[1], sum[2], sum[3]));
    }
  }

  template <typename Load>
  [[gnu::always_inline]] static void addProducts(Vector<Sum> (&sums)[Height][kDotColumns],
                                                 Rows<const Sum> a, const T **b, Load loadFrom) {
    Vector<Sum> left[Height];
#pragma unroll
    for (int i = 0; i < Height; ++i)
      left[i] = loadFrom(a[i]);
#pragma unroll
    for (int j = 0; j < kDotColumns; ++j) {
      Vector<Sum> right = loadFrom(b[j]);
#pragma unroll
      for (int i = 0; i < Height; ++i)
        sums[i][j] = Op::multiplyAdd(left[i], right, sums[i][j]);
#pragma unroll
      for (int i = 0; i < Height; ++i)
        pin(sums[i][j]);
    }
  }
};

} // namespace pliant::kernels
