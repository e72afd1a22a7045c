//===- Bf16Pairs.h - Multiply bf16 two terms at a time --------------------===//
// `vdpbf16ps` is two multiply-adds in a row, except that it takes subnormal numbers for
// zero. The factors are copied with a pair of terms in each word, and the copy notes any
// number that is so tiny that a sum could be subnormal. Plain multiply-adds then take the
// instruction's place, so the bits are IEEE 754's either way.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Factors.h"
#include "kernels/Multiply.h"

namespace pliant::kernels {

class TinyNumbers {
public:
  /// Zero wraps around to the largest.
  void note(Register<BF16> numbers) {
    least = __builtin_elementwise_min(least, (numbers & 0x7fff) - 1);
  }

  /// The last bit of a product of two larger numbers is worth a normal f32.
  [[nodiscard]] bool wereSeen() const {
    constexpr int kLeastExponent = 127 - (126 - 2 * 7) / 2;
    return __builtin_reduce_min(least) < (kLeastExponent << 7) - 1;
  }

private:
  Register<BF16> least = 0xffff;
};

/// Its rows are contiguous.
template <>
class LeftFactor<Dpbf16<F32>, BF16> {
public:
  LeftFactor(const Contraction &problem, const Part &part, F32 *space)
      : stored(locate<BF16>(problem, problem.a, Access::InPlace, part.batch)), problem(problem),
        part(part), space(space) {}

  [[nodiscard]] Rows<const F32> prepare(int64_t k, int64_t depth) {
    constexpr int64_t kEntries = 2 * kLanes<F32>;
    const Rows<F32> block{space, Blocks<Dpbf16<F32>>::strideOfRows(depth)};
    const int64_t terms = min(2 * depth, problem.k - 2 * k);
    for (int64_t i = 0; i < part.rows; ++i)
      for (int64_t j = 0; j < terms; j += kEntries) {
        const BF16 *source = stored.from(part.row + i, 2 * k + j).data;
        Register<BF16> numbers = 0;
        if (j + kEntries <= terms)
          __builtin_memcpy(&numbers, source, sizeof(numbers));
        else
          __builtin_memcpy(&numbers, source, (terms - j) * sizeof(BF16));
        tiny.note(numbers);
        store(block[i] + j / 2, numbers);
      }
    return {block.data, block.stride};
  }

  const Matrix<BF16> stored;
  TinyNumbers tiny;

private:
  const Contraction &problem;
  const Part &part;
  F32 *space;
};

struct Bf16Pair;
template <>
struct Panel<Bf16Pair> : Panel<F32> {
  bool hasTinyNumbers;
};

template <>
class RightFactor<Dpbf16<F32>, BF16> {
public:
  RightFactor(const Contraction &problem, int64_t batch)
      : floats(problem, batch), terms(problem.k) {}

  [[nodiscard]] Panel<BF16> panelAt(int64_t k, int64_t column) const {
    return floats.panelAt(2 * k, column);
  }
  static int64_t rowsIn(int64_t steps) { return 2 * steps; }

  void visitPanel(int64_t k, int64_t depth, int64_t column, int64_t columns, bool /*shared*/,
                  F32 *space, auto visit) const {
    // A few rows at a time are widened, from whatever layout, and then joined.
    constexpr int64_t kSteps = 16;
    alignas(kLineBytes) F32 wide[2 * kSteps * kPanelWidth<F32>];
    const Rows<F32> pairs{space, roundUp(columns, kLanes<F32>)};
    TinyNumbers tiny = tinyInA;
    for (int64_t first = 0; first < depth; first += kSteps) {
      const int64_t rows = min(2 * min(kSteps, depth - first), terms - 2 * (k + first));
      const Panel<F32> copy = floats.copyPanel(panelAt(k + first, column), rows, columns, wide);
      for (int64_t row = 0; row < rows; row += 2)
        for (int64_t j = 0; j < pairs.stride; j += kLanes<F32>) {
          auto bitsAt = [&](int64_t i) { return as<uint32_t>(load<F32>(copy.from(i, j).data)); };
          const Register<uint32_t> joined =
              bitsAt(row) >> 16 | (row + 1 < rows ? bitsAt(row + 1) : 0);
          tiny.note(as<BF16>(joined));
          store(pairs[first + row / 2] + j, joined);
        }
    }
    visit(Panel<Bf16Pair>{{pairs.matrix()}, tiny.wereSeen()});
  }

  TinyNumbers tinyInA;

private:
  RightFactor<Fma<F32>, BF16> floats;
  int64_t terms;
};

inline void multiply(Product<Dpbf16<F32>, Bf16Pair> &product, Tile, bool, auto aim) {
  Prefetcher prefetcher;
  aim(prefetcher);
  if (product.b.hasTinyNumbers)
    runOuterTiles(product.with<Dpbf16<F32>::Plainly, F32>(), prefetcher);
  else
    runOuterTiles(product.with<Dpbf16<F32>, F32>(), prefetcher);
}

} // namespace pliant::kernels
