//===- Multiply.h - Cover a block of A and a panel of B with tiles --------===//
// A tile's shape is a template argument, so that its sums are registers. These
// functions pick the instances for sizes that are only known now.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Plan.h"
#include "kernels/Tiles.h"

namespace pliant::kernels {

/// Calls `visit.operator()<N>()` with the constant N that equals `value`, from 1 to `Limit`.
template <int Limit, typename Visitor>
auto withConstant(int64_t value, Visitor visit) {
  if constexpr (Limit > 1)
    if (value < Limit)
      return withConstant<Limit - 1>(value, visit);
  return visit.template operator()<Limit>();
}

/// Covers the rows with as few tiles as possible, of even heights: 16 rows are 6 + 5 + 5.
template <int MaxHeight, typename Op, typename T, typename Choose, typename... Extra>
void runTiles(const Product<Op, T> &product, Choose tileOfHeight, Extra &...extra) {
  if (product.rows <= MaxHeight)
    return withConstant<MaxHeight>(product.rows, tileOfHeight)(product, 0, extra...);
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

/// Covers a product that is at most a panel wide with instances of `Tile<Width, Height>`.
template <template <int, int> class Tile, int MaxHeight, typename Op, typename T>
void runTilesOfAnyShape(const Product<Op, T> &product, auto &...extra) {
  auto tileOfHeight = [&]<int Height> {
    return withConstant<kPanelVectors>(ceilDiv(product.columns, kLanes<typename Op::Sum>),
                                       []<int Width> { return &Tile<Width, Height>::run; });
  };
  runTiles<MaxHeight>(product, tileOfHeight, extra...);
}

/// The instance of the outer tile that suits `b`.
template <typename Op, int Width, int Height, typename T>
auto *outerTileFor(const Panel<T> &b) {
  if constexpr (Width > kStripVectors)
    if (b.isPacked())
      return &OuterTile<Op, T, Width, Height, Source::Strips>::run;
  // Only the tiles that do most of the work are worth a second instance.
  if constexpr (Height >= kOuterRows - 1 && Width * 2 >= kPanelVectors)
    if (b.rowStride == kPanelWidth<typename Op::Sum>)
      return &OuterTile<Op, T, Width, Height, Source::AdjacentRows>::run;
  return &OuterTile<Op, T, Width, Height, Source::Rows>::run;
}

/// B is at most a panel wide. Its rows are contiguous and hold a whole number of vectors.
template <typename Op, typename T>
void runOuterTiles(const Product<Op, T> &product, Prefetcher &prefetcher) {
  prefetcher.spreadOver(ceilDiv(product.rows, kOuterRows) * ceilDiv(product.depth, kTripsPerStep));
  auto tileOfHeight = [&]<int Height> {
    return withConstant<kPanelVectors>(
        ceilDiv(product.columns, kLanes<typename Op::Sum>),
        [&]<int Width> { return outerTileFor<Op, Width, Height>(product.b); });
  };
  runTiles<kOuterRows>(product, tileOfHeight, prefetcher);
}

/// Runs the first tile of rows on B, a whole packed panel that nothing has prefetched. Returns how
/// many rows that was.
template <typename Op, typename T>
int64_t runColdTile(const Product<Op, T> &product) {
  int64_t height = ceilDiv(product.rows, ceilDiv(product.rows, kOuterRows));
  Prefetcher idle;
  withConstant<kOuterRows>(height, []<int Height> {
    return &OuterTile<Op, T, kPanelVectors, Height, Source::ColdStrips>::run;
  })(product, 0, idle);
  return height;
}

/// Two multipliers with a latency of four cycles need eight sums.
inline constexpr int kRowTileStrips = 8 / kStripVectors;

/// A is one row, and B is whole packed strips, at most `kRowTileStrips`.
template <typename Op, typename T>
void runRowTile(const Product<Op, T> &product, bool isCold) {
  withConstant<kRowTileStrips>(product.columns / kStripWidth<typename Op::Sum>, [&]<int Strips> {
    return isCold ? &RowTile<Op, T, Strips, true>::run : &RowTile<Op, T, Strips, false>::run;
  })(product);
}

/// The columns of B are contiguous.
template <typename Op, typename T>
void runDotTiles(const Product<Op, T> &product) {
  runTiles<kDotRows>(product, []<int Height> { return &DotTile<Op, T, Height>::run; });
}

/// How many of the `remaining` columns of B the next product takes.
template <typename Sum>
int64_t columnsOfNextProduct(Tile tile, int64_t remaining) {
  if (tile != Tile::Row || remaining < kStripWidth<Sum>)
    return min(remaining, kPanelWidth<Sum>);
  // A narrow last tile would have too few sums.
  const int64_t strips = remaining / kStripWidth<Sum>;
  const bool isNearEnd = strips > kRowTileStrips && strips < 2 * kRowTileStrips;
  return (isNearEnd ? (strips + 1) / 2 : min(strips, kRowTileStrips)) * kStripWidth<Sum>;
}

/// `isCold` says that B is packed and should be fetched as it is read. `aim` gets an idle
/// prefetcher, but only if there are tiles to run it. `product` is used up.
template <typename Op, typename T>
[[gnu::always_inline]] inline void multiply(Product<Op, T> &product, Tile tile, bool isCold,
                                            auto aim) {
  using Sum = Op::Sum;
  if constexpr (kIsFloat<T>)
    if (tile == Tile::Dot)
      return runDotTiles(product);
  if (tile == Tile::Row && product.columns >= kStripWidth<Sum>)
    return runRowTile(product, isCold);
  if (isCold && product.columns >= kPanelWidth<Sum>) {
    product.dropRows(runColdTile(product));
    if (product.rows == 0)
      return;
  }
  Prefetcher prefetcher;
  aim(prefetcher);
  runOuterTiles(product, prefetcher);
}

inline constexpr auto kPrefetchNothing = [](Prefetcher &) {};

} // namespace pliant::kernels
