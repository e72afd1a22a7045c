//===- Weights.h - Constant data, held outside the IR ---------------------===//
#pragma once

#include "llvm/ADT/ArrayRef.h"

#include <deque>
#include <functional>
#include <memory>
#include <string>

namespace pliant {

/// Read-only bytes, at any alignment, and whatever keeps them alive.
struct Bytes {
  llvm::ArrayRef<char> data;
  std::shared_ptr<const void> owner;

  static Bytes owning(std::string buffer) {
    auto owner = std::make_shared<const std::string>(std::move(buffer));
    return {{owner->data(), owner->size()}, owner};
  }
};

/// The elements of a constant tensor: a range of a mapped file, say. A derived weight is computed
/// whenever it is read, so that writing a module holds one at a time in memory.
class Weight {
public:
  Weight(Bytes bytes) : byteCount(bytes.data.size()), stored(std::move(bytes)) {}
  Weight(uint64_t size, std::function<Bytes()> derive)
      : byteCount(size), derive(std::move(derive)) {}

  uint64_t size() const { return byteCount; }
  bool isDerived() const { return static_cast<bool>(derive); }
  Bytes read() const { return derive ? derive() : stored; }

private:
  uint64_t byteCount;
  Bytes stored;
  std::function<Bytes()> derive;
};

/// A `pliant.weight` op holds an index into this.
class WeightTable {
public:
  int64_t add(Weight weight) {
    weights.push_back(std::move(weight));
    return static_cast<int64_t>(weights.size()) - 1;
  }
  const Weight &operator[](int64_t id) const { return weights[id]; }

private:
  std::deque<Weight> weights;
};

} // namespace pliant
