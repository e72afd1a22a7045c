//===- Arena.h - The memory for one call's temporaries --------------------===//
// A buffer goes in the most recently freed hole that fits, which is the likeliest
// to be in the cache, and otherwise on top. Neighbouring holes merge. Between
// calls the arena becomes a single chunk, so calls at any smaller size touch no
// new page.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/memory/Memory.h"

#include <span>
#include <vector>

namespace pliant::runtime {

class Arena {
public:
  explicit Arena(Budget &budget, DeviceMemory *device = nullptr) : budget(budget), device(device) {}

  /// At least `bytes`, and never empty. Throws an Error if there is no room.
  std::span<char> allocate(size_t bytes);
  void release(std::span<char> buffer);
  /// Releases every buffer.
  void reset();
  /// Gives the system back each chunk that holds no buffer.
  void trim();

private:
  struct Chunk {
    std::span<char> allocate(size_t bytes);
    void release(std::span<char> buffer);

    Block block;
    /// Everything from this offset on is free.
    size_t top = 0;
    /// The free ranges below `top`, latest last. No two touch, and none touches `top`.
    std::vector<std::span<char>> holes;
  };

  void grow(size_t bytes);
  size_t capacity() const;

  Budget &budget;
  DeviceMemory *device;
  std::vector<Chunk> chunks;
  /// What the chunks of an earlier call came to, and so the size of the next first chunk.
  size_t expectedBytes = 0;
};

} // namespace pliant::runtime
