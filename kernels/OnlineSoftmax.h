//===- OnlineSoftmax.h - A softmax that sees its logits a block at a time -===//
// A row keeps the largest logit so far, and sums that are relative to it. When a
// block brings a larger one, the sums are scaled down to match:
//
//   total = sum_j exp(x[j] - top)         sums[c] = sum_j exp(x[j] - top) v[j,c]
//
// At the end, the average is sums / total.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Vector.h"

namespace pliant::kernels {

using Floats = Vector<F32>;
inline constexpr F32 kMinusInfinity = -__builtin_inff();

/// exp(x) for x <= 0, and 0 where that would be subnormal. The polynomial is a minimax fit of 2^f
/// within 1e-7. Rounding log2(e) adds 2e-8 |x|, which is less than x's own rounding does.
inline Floats decay(Floats x) {
  constexpr F32 kLog2E = 1.44269504F, kLeast = -87;
  // Adding this rounds to an integer, and leaves that in the low bits as an f32 stores an exponent.
  constexpr F32 kShifter = 0x1.8p23F + 127;
  auto fma = [](Floats a, Floats b, Floats c) { return __builtin_elementwise_fma(a, b, c); };
  const Floats shifted = fma(x, kLog2E, kShifter), f = fma(x, kLog2E, kShifter - shifted);
  Floats power = fma(0.00132647273F, f, 0.00967151299F);
  power = fma(fma(fma(fma(power, f, 0.0555073358F), f, 0.240222424F), f, 0.693147004F), f, 1);
  return x < kLeast ? Floats(0) : power * as<F32>(as<uint32_t>(shifted) << 23);
}

/// Combines the lanes, always in the same order.
template <typename V>
F32 foldLanes(V lanes, auto combine) {
  if constexpr (__builtin_vectorelements(V) == 2)
    return combine(lanes.x, lanes.y);
  else
    return foldLanes(combine(lanes.lo, lanes.hi), combine);
}

/// A NaN in `next` is passed over. It reaches the result through its own exponential.
inline constexpr auto kLarger = [](auto top, auto next) { return next > top ? next : top; };

/// Makes the rest of the last vector of `count` logits minus infinity.
inline void padLogits(F32 *logits, int64_t count) {
  const int64_t whole = roundDown(count, kLanes<F32>);
  if (whole == count)
    return;
  Words lanes;
  for (int lane = 0; lane < kLanes<F32>; ++lane)
    lanes[lane] = lane;
  const Floats last = load<F32>(logits + whole);
  store(logits + whole, lanes < static_cast<int>(count - whole) ? last : Floats(kMinusInfinity));
}

/// One row's softmax so far. Its sums are kept apart, in whole vectors.
struct RunningSoftmax {
  F32 top = kMinusInfinity, total = 0;

  /// Turns `count` logits into weights, which the caller then adds to the sums.
  void weigh(F32 *logits, int64_t count, F32 *sums, int64_t columns) {
    padLogits(logits, count);
    raiseTo(largestOf(logits, count), sums, columns);
    const F32 shift = this->shift();
    Floats totals = 0;
    for (int64_t j = 0; j < count; j += kLanes<F32>) {
      const Floats weights = decay(load<F32>(logits + j) - shift);
      store(logits + j, weights);
      totals += weights;
    }
    total += foldLanes(totals, [](auto a, auto b) { return a + b; });
  }

  /// Takes in what `other` has made of other keys.
  void merge(F32 *sums, const RunningSoftmax &other, const F32 *otherSums, int64_t columns) {
    raiseTo(other.top, sums, columns);
    const Floats scale = decay(other.top - shift());
    total += other.total * scale.x;
    for (int64_t j = 0; j < columns; j += kLanes<F32>)
      store(sums + j, load<F32>(sums + j) + load<F32>(otherSums + j) * scale);
  }

  /// Turns the sums into the average. Without any weight, that is `ifMasked`.
  void finish(F32 *sums, int64_t columns, F32 ifMasked) const {
    scale(sums, columns, total == 0 ? ifMasked : 1 / total);
  }

private:
  /// While all logits are minus infinity, their weights have to be 0 and not NaN.
  [[nodiscard]] F32 shift() const { return top == kMinusInfinity ? 0 : top; }

  void raiseTo(F32 logit, F32 *sums, int64_t columns) {
    if (!(logit > top))
      return;
    // There is nothing to scale before the first weight.
    if (total != 0) {
      const Floats factor = decay(top - logit);
      total *= factor.x;
      scale(sums, columns, factor);
    }
    top = logit;
  }

  static void scale(F32 *sums, int64_t columns, Floats factor) {
    for (int64_t j = 0; j < columns; j += kLanes<F32>)
      store(sums + j, load<F32>(sums + j) * factor);
  }

  static F32 largestOf(const F32 *logits, int64_t count) {
    Floats even = kMinusInfinity, odd = kMinusInfinity;
    int64_t j = 0;
    for (; j + kLanes<F32> < count; j += 2 * int64_t{kLanes<F32>}) {
      even = kLarger(even, load<F32>(logits + j));
      odd = kLarger(odd, load<F32>(logits + j + kLanes<F32>));
    }
    if (j < count)
      even = kLarger(even, load<F32>(logits + j));
    return foldLanes(kLarger(even, odd), kLarger);
  }
};

/// What a row's softmax has made of earlier keys, in f64. The error of a sum in f32 would grow with
/// the number of its blocks.
struct CarriedSoftmax {
  F32 top = kMinusInfinity;
  F64 total = 0;

  /// Moves all that `recent` and its `sums` hold to this and its `totals`.
  void carry(RunningSoftmax &recent, F32 *sums, F64 *totals, int64_t columns) {
    const F64 scale = top == recent.top ? 1 : decay(top - recent.top).x;
    for (int64_t j = 0; j < columns; ++j) {
      totals[j] = totals[j] * scale + sums[j];
      sums[j] = 0;
    }
    *this = {recent.top, total * scale + recent.total};
    recent.total = 0;
  }

  /// The reverse, right after a carry.
  void handBack(RunningSoftmax &recent, F32 *sums, const F64 *totals, int64_t columns) const {
    for (int64_t j = 0; j < columns; ++j)
      sums[j] = static_cast<F32>(totals[j]);
    recent.total = static_cast<F32>(total);
  }
};

} // namespace pliant::kernels
