//===- ResultPool.h - Recycles the buffers of results ---------------------===//
// Touching a fresh page costs more than most kernels spend on it, so a large
// result that its owner has released is kept for a later call. The pool holds at
// most twice what the largest call has returned.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/memory/Memory.h"

#include <vector>

namespace pliant::runtime {

class ResultPool {
public:
  explicit ResultPool(std::shared_ptr<Budget> budget, DeviceMemory *device = nullptr)
      : budget(std::move(budget)), device(device) {}

  /// At least `bytes`, counted against the budget. Throws an Error if there is no room.
  Block take(size_t bytes);
  /// Keeps `block` or frees it.
  void give(Block block) noexcept;
  /// Tells the pool how large the blocks of one call's results came to.
  void expect(size_t callBytes);
  void trim();

private:
  /// Shared, since a result that is being released keeps the pool alive after its module.
  std::shared_ptr<Budget> budget;
  DeviceMemory *device;
  std::atomic<size_t> capacity = 0;
  /// Latest last. Guarded by the shared state lock.
  std::vector<Block> blocks;
  size_t heldBytes = 0;
};

} // namespace pliant::runtime
