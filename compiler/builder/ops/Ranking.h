//===- Ranking.h - Putting rows of integer keys in order ------------------===//
// Numbers are sorted by keys, which compare in one instruction and have digits. The
// smaller key comes first, and of two equal ones the earlier.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Control.h"
#include "compiler/builder/ops/Reductions.h"

namespace pliant {

/// A signed integer. NaN counts as the largest value, and the two zeros as one.
Scalar sortKeyOf(Scalar x, Extremum first);

/// The i64 positions of the first `count` in each row along the last axis. `count` is from 0 to the
/// length of a row.
Tensor firstPositions(const Tensor &keys, const Size &count);

/// One row of two buffers, as a binary heap.
struct Heap {
  struct Entry {
    Scalar key, position;
  };
  /// Which entry is at the root.
  enum Root : uint8_t { First, Last };

  Entry at(const Size &slot) const;
  void put(const Size &slot, const Entry &entry) const;
  /// Makes a heap of the first `size` slots.
  void build(const Size &size) const;
  /// Puts `entry` in `hole` or below it, among the first `size` slots.
  void sink(const Entry &entry, const Size &hole, const Size &size) const;
  /// Moves the root to the last of `size` slots, and leaves the others a heap.
  void pop(const Size &size) const;

  const Buffer &keys, &positions;
  const Index &row;
  Root root;
};

} // namespace pliant
