//===- Tiles.h - Multiply a block of A by a panel of B, in registers ------===//
// There are two register tiles. `OuterTile` has its vectors along n and needs
// contiguous rows of B. `DotTile` has them along k and needs contiguous columns.
// Both widen B as they load it, and give an entry the same bits at any height.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Prefetcher.h"

namespace pliant::kernels {

/// C = A B + `earlier`, which may be C or null. The rows of C have room for a whole number of
/// vectors, and of dot tiles.
template <typename Sum>
struct Product {
  int64_t rows, columns, depth;
  Rows<const Sum> a;
  Matrix b;
  Rows<Sum> c, earlier;
};

template <typename Sum>
inline constexpr int64_t kPanelWidth = panelWidth(kMachine.vectorBytes, kBytes<Sum>);
inline constexpr int kPanelVectors = kPanelWidth<float> / kLanes<float>;

/// Three quarters of the registers hold sums.
inline constexpr int kOuterRows = kMachine.registers * 3 / 4 / kPanelVectors;
inline constexpr int kDotColumns = 4;
inline constexpr int kDotRows = kMachine.registers * 3 / 4 / kDotColumns;

/// The trips of an outer tile's loop between two steps of the prefetcher.
inline constexpr int64_t kTripsPerStep = 8;

/// What an outer tile knows about B.
enum class Source : uint8_t {
  /// Its rows are contiguous.
  Rows,
  /// They are also a panel wide and adjacent, so their addresses take no arithmetic.
  Panel,
  /// It is also not in the cache, and the tile fetches ahead for itself.
  ColdPanel,
};

/// Sums outer products of `Height` entries of A and `Width` vectors of B, which it reads whole.
template <typename Sum, typename T, int Width, int Height, Source From>
struct OuterTile {
  /// Only the tiles that do nearly all the work of a large product are worth their size unrolled.
  static constexpr int kUnrolled =
      Height >= kOuterRows - 1 || (Width == kPanelVectors && Height > 2) ? kTripsPerStep : 1;

  static void run(const Product<Sum> &product, int64_t row, Prefetcher &prefetcher) {
    Rows<const Sum> a = product.a.from(row, 0);
    const auto *b = static_cast<const T *>(product.b.data);
    const int64_t stride = From == Source::Rows ? product.b.rowStride : kPanelWidth<Sum>;
    Vector<Sum> sums[Height][Width] = {};
#pragma nounroll
    for (int64_t steps = product.depth / kTripsPerStep; steps > 0; --steps) {
      if constexpr (From != Source::ColdPanel)
        prefetcher.step();
#pragma unroll kUnrolled
      for (int64_t k = 0; k < kTripsPerStep; ++k, b += stride) {
        if constexpr (From == Source::ColdPanel)
          prefetchAhead(b, k);
        else if constexpr (From == Source::Rows)
          hideOrigin(b);
        addProducts(sums, a.from(0, k), b);
      }
      a.data += kTripsPerStep;
    }
#pragma nounroll
    for (int64_t k = 0; k < product.depth % kTripsPerStep; ++k, b += stride)
      addProducts(sums, a.from(0, k), b);

    if (product.earlier.data) {
      Rows<Sum> earlier = product.earlier.from(row, 0);
      forEachSum([&](int i, int j) { sums[i][j] += load<Sum>(earlier[i] + j * kLanes<Sum>); });
    }
    Rows<Sum> c = product.c.from(row, 0);
    forEachSum([&](int i, int j) { store(c[i] + j * kLanes<Sum>, sums[i][j]); });
  }

  /// Requests the lines that are a page on from row `k` of a packed panel.
  [[gnu::always_inline]] static void prefetchAhead(const T *b, int64_t k) {
    constexpr int64_t kLine = kLineBytes / kBytes<T>;
#pragma unroll
    for (int64_t j = 0; j < kPanelWidth<Sum>; j += kLine)
      if (kUnrolled == 1 || k * kPanelWidth<Sum> % kLine == 0)
        prefetch(b + kPageBytes / kBytes<T> + j);
  }

  [[gnu::always_inline]] static void forEachSum(auto visit) {
#pragma unroll
    for (int i = 0; i < Height; ++i) {
#pragma unroll
      for (int j = 0; j < Width; ++j)
        visit(i, j);
    }
  }

  [[gnu::always_inline]] static void addProducts(Vector<Sum> (&sums)[Height][Width],
                                                 Rows<const Sum> a, const T *b) {
    Vector<Sum> right[Width];
#pragma unroll
    for (int j = 0; j < Width; ++j)
      right[j] = load<Sum>(b + j * kLanes<Sum>);
    forEachSum([&](int i, int j) {
      sums[i][j] = __builtin_elementwise_fma(Vector<Sum>(*a[i]), right[j], sums[i][j]);
    });
    forEachSum([&](int i, int j) { pin(sums[i][j]); });
  }
};

/// How high B's packed panels are, and at which of their rows a product starts.
struct PanelRows {
  int64_t rows, first;
};

/// One row times several packed panels. In a single panel it would have too few sums to keep the
/// multipliers busy, as each waits for its own last term.
template <typename Sum, typename T, int Panels, bool Fetches>
struct RowTile {
  static constexpr int64_t kPanel = kPanelWidth<Sum>;
  static constexpr int64_t kRowsAhead = kPageBytes / Panels / (kPanel * kBytes<T>);

  static void run(const Product<Sum> &product, PanelRows place) {
    const int64_t panelRows = place.rows, rowsLeft = place.rows - place.first;
    Rows<const T> b{static_cast<const T *>(product.b.data), kPanel};
    Vector<Sum> sums[Panels * kPanelVectors] = {};
#pragma nounroll
    for (int64_t k = 0; k < product.depth; ++k) {
      // Near the end of a panel, what comes next is the start of one in the next tile.
      int64_t ahead = k + kRowsAhead + (k + kRowsAhead < rowsLeft ? 0 : (Panels - 1) * panelRows);
      Vector<Sum> left = product.a[0][k];
#pragma unroll
      for (int64_t j = 0; j < Panels * kPanelVectors; ++j) {
        int64_t top = j / kPanelVectors * panelRows, column = j % kPanelVectors * kLanes<Sum>;
        // Each line is read once and soon, so it may as well come to the first cache.
        if (Fetches && column * kBytes<T> % kLineBytes == 0)
          __builtin_prefetch(b[top + ahead] + column);
        sums[j] = __builtin_elementwise_fma(left, load<Sum>(b[top + k] + column), sums[j]);
      }
    }
#pragma unroll
    for (int64_t j = 0; j < Panels * kPanelVectors; ++j) {
      if (product.earlier.data)
        sums[j] += load<Sum>(product.earlier.data + j * kLanes<Sum>);
      store(product.c.data + j * kLanes<Sum>, sums[j]);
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
template <typename Sum, typename T, int Height>
struct DotTile {
  static void run(const Product<Sum> &product, int64_t row) {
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

  static void runColumns(const Product<Sum> &product, int64_t row, int64_t column,
                         const int64_t *ahead) {
    Rows<const Sum> a = product.a.from(row, 0);
    Rows<const T> columns{static_cast<const T *>(product.b.data), product.b.columnStride};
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
        sums[i][j] = __builtin_elementwise_fma(left[i], right, sums[i][j]);
#pragma unroll
      for (int i = 0; i < Height; ++i)
        pin(sums[i][j]);
    }
  }
};

/// Calls `visit.operator()<N>()` with the constant N that equals `value`, from 1 to `Limit`.
template <int Limit, typename Visitor>
auto withConstant(int64_t value, Visitor visit) {
  if constexpr (Limit > 1)
    if (value < Limit)
      return withConstant<Limit - 1>(value, visit);
  return visit.template operator()<Limit>();
}

/// Covers the rows with as few tiles as possible, of even heights: 16 rows are 6 + 5 + 5.
template <int MaxHeight, typename Sum, typename Choose, typename... Extra>
void runTiles(const Product<Sum> &product, Choose tileOfHeight, Extra &...extra) {
  int64_t tiles = ceilDiv(product.rows, MaxHeight);
  int64_t height = ceilDiv(product.rows, tiles);
  int64_t tallRows = (product.rows - tiles * (height - 1)) * height;
  int64_t row = 0;
  for (; row < product.rows; --height) {
    auto *tile = withConstant<MaxHeight>(height, tileOfHeight);
    for (int64_t end = row == 0 ? tallRows : product.rows; row < end; row += height)
      tile(product, row, extra...);
  }
}

/// B is at most a panel wide. Its rows are contiguous and hold a whole number of vectors.
template <typename Sum>
void multiplyByRows(const Product<Sum> &product, Prefetcher prefetcher) {
  prefetcher.spreadOver(ceilDiv(product.rows, kOuterRows) * ceilDiv(product.depth, kTripsPerStep));
  auto tileOfHeight = [&]<int Height> {
    return withStoredType<Sum>(product.b.element, [&]<typename T> {
      return withConstant<kPanelVectors>(ceilDiv(product.columns, kLanes<Sum>), [&]<int Width> {
        if constexpr (Height >= kOuterRows - 1 && Width * 2 >= kPanelVectors)
          if (product.b.rowStride == kPanelWidth<Sum>)
            return &OuterTile<Sum, T, Width, Height, Source::Panel>::run;
        return &OuterTile<Sum, T, Width, Height, Source::Rows>::run;
      });
    });
  };
  runTiles<kOuterRows>(product, tileOfHeight, prefetcher);
}

/// Runs the first tile of rows on B, a whole packed panel that nothing has prefetched. Returns what
/// is left to do.
template <typename Sum>
Product<Sum> streamFirstTile(Product<Sum> product) {
  int64_t height = ceilDiv(product.rows, ceilDiv(product.rows, kOuterRows));
  Prefetcher idle;
  withStoredType<Sum>(product.b.element, [&]<typename T> {
    return withConstant<kOuterRows>(height, []<int Height> {
      return &OuterTile<Sum, T, kPanelVectors, Height, Source::ColdPanel>::run;
    });
  })(product, 0, idle);
  product.rows -= height;
  product.a = product.a.from(height, 0);
  product.c = product.c.from(height, 0);
  product.earlier = product.earlier.from(height, 0);
  return product;
}

/// Two multipliers with a latency of four cycles need eight sums.
inline constexpr int kRowTilePanels = 8 / kPanelVectors;

/// A is one row, and B is whole packed panels, at most `kRowTilePanels`.
template <typename Sum>
void multiplyRow(const Product<Sum> &product, PanelRows place, bool isWarm) {
  withStoredType<Sum>(product.b.element, [&]<typename T> {
    return withConstant<kRowTilePanels>(product.columns / kPanelWidth<Sum>, [&]<int Panels> {
      return isWarm ? &RowTile<Sum, T, Panels, false>::run : &RowTile<Sum, T, Panels, true>::run;
    });
  })(product, place);
}

/// The columns of B are contiguous.
template <typename Sum>
void multiplyByColumns(const Product<Sum> &product) {
  runTiles<kDotRows>(product, [&]<int Height> {
    return withStoredType<Sum>(product.b.element,
                               []<typename T> { return &DotTile<Sum, T, Height>::run; });
  });
}

} // namespace pliant::kernels
