//===- ResultPool.cpp - Recycles the buffers of results -------------------===//

#include "runtime/memory/ResultPool.h"

#include "runtime/support/Lock.h"

#include <bit>

namespace pliant::runtime {

Block ResultPool::take(size_t bytes) {
  // A device is slow to allocate even the smallest block.
  if (device)
    bytes = std::max(bytes, Block::kMappedBytes);
  if (bytes < Block::kMappedBytes)
    return Block::allocate(bytes, *budget);
  {
    const std::scoped_lock lock(sharedStateLock);
    auto best = blocks.end();
    for (auto block = blocks.begin(); block != blocks.end(); ++block)
      if (block->size() >= bytes && block->size() / 2 <= bytes &&
          (best == blocks.end() || block->size() <= best->size()))
        best = block;
    if (best != blocks.end()) {
      Block block = std::move(*best);
      blocks.erase(best);
      heldBytes -= block.size();
      return block;
    }
  }
  // With room to spare, a result that grows a little on each call still fits its old block.
  Block block = Block::tryAllocate(roundUp(bytes, std::bit_floor(bytes) / 4), *budget, device);
  return block ? std::move(block) : Block::allocate(bytes, *budget, device);
}

void ResultPool::give(Block block) noexcept {
  if (block.size() < Block::kMappedBytes || block.size() > capacity ||
      !block.tryJoinBudget(*budget))
    return;
  // Declared first, so that the pages are unmapped after the lock is released.
  std::vector<Block> evicted;
  const std::scoped_lock lock(sharedStateLock);
  try {
    heldBytes += blocks.emplace_back(std::move(block)).size();
    while (heldBytes > capacity) {
      heldBytes -= evicted.emplace_back(std::move(blocks.front())).size();
      blocks.erase(blocks.begin());
    }
  } catch (const std::bad_alloc &) {
    blocks.clear();
    heldBytes = 0;
  }
}

void ResultPool::expect(size_t callBytes) {
  size_t known = capacity;
  while (known < 2 * callBytes && !capacity.compare_exchange_weak(known, 2 * callBytes))
    continue;
}

void ResultPool::trim() {
  std::vector<Block> evicted;
  const std::scoped_lock lock(sharedStateLock);
  evicted.swap(blocks);
  heldBytes = 0;
}

} // namespace pliant::runtime
