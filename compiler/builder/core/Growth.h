//===- Growth.h - Tensors that a loop or a session makes longer -----------===//
// Along axis 0, the new elements follow the old ones in memory. Along another
// axis, the tensor becomes a view of a store that has room to spare:
//
//   past[h,t,d] = store[h,t,d]      for t < length <= capacity
//
// The capacity is one more size. It crosses branches and loops with the store. The
// runtime multiplies it when it runs out, so appending costs only the new part, amortized.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

struct Store {
  Tensor tensor;
  int64_t axis;
  /// Whether it comes from an input that a session keeps.
  bool isState = false;
};

/// The first `length` elements along the store's axis.
Tensor prefixOf(const Store &store, const Size &length);
/// What `x` is a prefix of, if it came from `prefixOf`.
std::optional<Store> storeOf(const Tensor &x);
/// The same prefix under `shape`, if it is one and that leaves its axis whole.
std::optional<Tensor> reshapePrefix(const Tensor &x, llvm::ArrayRef<Size> shape);

/// A store that starts with `x` and has room for `needed` along `axis`. It is for one `update`,
/// which must leave the first `unchanged` alone.
Store reserve(const Tensor &x, int64_t axis, const Size &unchanged, const Size &needed);

/// Whether `x` looks like what a loop carries, with a length that changes from trip to trip.
bool growsInLoop(const Tensor &x, int64_t axis);
/// `append` along any axis. The other sizes of the two must agree.
Tensor appendAlong(const Tensor &x, const Tensor &tail, int64_t axis);

} // namespace pliant
