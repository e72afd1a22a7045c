//===- Growth.h - Tensors that a loop makes longer ------------------------===//
// Along axis 0, the new elements follow the old ones in memory. Along another
// axis, the tensor becomes a view of a store that has room to spare:
//
//   past[h,t,d] = store[h,t,d]      for t < length <= capacity
//
// The capacity is one more size. It crosses branches and loops with the store,
// and doubles when it runs out, so appending costs only the new part, amortized.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

struct Store {
  Tensor tensor;
  int64_t axis;
};

/// The first `length` elements along the store's axis.
Tensor prefixOf(const Store &store, const Size &length);
/// What `x` is a prefix of, if it came from `prefixOf`.
std::optional<Store> storeOf(const Tensor &x);

/// Whether `x` looks like what a loop carries, with a length that changes from trip to trip.
bool growsInLoop(const Tensor &x, int64_t axis);
/// `append` along any axis. The other sizes of the two must agree.
Tensor appendAlong(const Tensor &x, const Tensor &tail, int64_t axis);

} // namespace pliant
