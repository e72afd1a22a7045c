//===- Store.h - A tensor with room to grow along one axis ----------------===//
// Seen from that axis, a tensor is planes of rows. In a store, each plane has room
// for `capacity` rows, of which the first `length` are in use:
//
//   sizes [2,3,5], axis 1, capacity 4:    r r r .  r r r .     a row is 5 elements
//
// Spare rows are never written, so their pages take no memory.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/abi/State.h"
#include "runtime/memory/Value.h"

namespace pliant::runtime {

struct Planes {
  /// Without an axis, a tensor is one plane of one row.
  Planes(Sizes sizes, int64_t axis, size_t elementBytes);

  bool operator==(const Planes &) const = default;
  /// At least `rows`, and such that the planes start in different sets of a cache.
  int64_t staggered(int64_t rows) const;

  size_t count = 1, rowBytes = 1;
};

struct Store {
  /// Its rows are not set. With an `axis`, it has spare ones as far as the budget allows. Throws an
  /// Error if there is no room.
  static Store allocate(DType, Sizes, int64_t axis, Budget &, DeviceMemory *);

  explicit operator bool() const { return static_cast<bool>(block); }
  Planes planes() const { return {sizes, axis, static_cast<size_t>(byteWidth(dtype))}; }
  int64_t length() const { return axis == abi::kNone ? 1 : sizes[axis]; }
  /// Whether its memory is that of an ordinary tensor.
  bool isDense() const { return capacity == length(); }
  /// Only a dense store can change its axis.
  void setAxis(int64_t to) {
    axis = to;
    capacity = length();
  }

  DType dtype = DType::F32;
  /// Of what is in use.
  std::vector<int64_t> sizes;
  int64_t axis = abi::kNone, capacity = 1;
  Block block;
};

} // namespace pliant::runtime
