//===- Squares.h - Multiply bytes two rows and two columns at a time ------===//
// For AArch64's `smmla`. Its operands are put together in registers, so that the words
// are packed as they are for every other instruction.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Multiply.h"

namespace pliant::kernels {

#ifdef __aarch64__

/// Takes two words of two rows and two columns at once. A vector of sums is a 2x2 square.
template <int Width, int Height>
struct SquareTile {
  using Op = Smmla<I32>;
  static constexpr int kPairs = (Height + 1) / 2;

  static void run(const Product<Op, I32> &product, int64_t row) {
    Words squares[kPairs][2 * Width] = {};
    const Rows<const I32> a = product.a.from(row, 0);
    const Rows<const I32> b{product.b.data, kStripWidth<I32>};
#pragma nounroll
    for (int64_t k = 0; k + 1 < product.depth; k += 2)
      addProducts</*Count=*/2>(squares, a.from(0, k), b.from(k, 0));
    if (int64_t last = product.depth - 1; last % 2 == 0)
      addProducts</*Count=*/1>(squares, a.from(0, last), b.from(last, 0));

    unrolled<kPairs, Width>(
        [&](int i, int j) { tradeLanes<2>(squares[i][2 * j], squares[i][2 * j + 1]); });
    unrolled<Height, Width>([&](int i, int j) {
      Words sums = squares[i / 2][2 * j + i % 2];
      if (product.earlier.data)
        sums += load<I32>(product.earlier[row + i] + j * kLanes<I32>);
      store(product.c[row + i] + j * kLanes<I32>, sums);
    });
  }

  template <int Count>
  [[gnu::always_inline]] static void addProducts(Words (&squares)[kPairs][2 * Width],
                                                 Rows<const I32> a, Rows<const I32> b) {
    Words rows[kPairs];
    unrolled<kPairs>([&](int i) {
      VectorOf<I32, 2> upper = {}, lower = {};
      __builtin_memcpy(&upper, a[2 * i], Count * sizeof(I32));
      __builtin_memcpy(&lower, a[min(2 * i + 1, Height - 1)], Count * sizeof(I32));
      rows[i] = __builtin_shufflevector(upper, lower, 0, 1, 2, 3);
    });
    unrolled<Width>([&](int j) {
      const Words first = load<I32>(b[0] + j * kLanes<I32>);
      const Words second = Count == 2 ? load<I32>(b[1] + j * kLanes<I32>) : Words{};
      const Words columns[] = {__builtin_shufflevector(first, second, 0, 4, 1, 5),
                               __builtin_shufflevector(first, second, 2, 6, 3, 7)};
      unrolled<kPairs, 2>([&](int i, int half) {
        Words &square = squares[i][2 * j + half];
        square = Op::multiplySquares(rows[i], columns[half], square);
      });
    });
  }
};

inline void multiply(Product<Smmla<I32>, I32> &product, Tile tile, bool isCold, auto aim) {
  if (product.rows == 1)
    return multiply<Smmla<I32>, I32>(product, tile, isCold, aim);
  runTilesOfAnyShape<SquareTile, kOuterRows>(product);
}

#endif

} // namespace pliant::kernels
