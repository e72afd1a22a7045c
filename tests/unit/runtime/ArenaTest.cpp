//===- ArenaTest.cpp - Tests of the arena ---------------------------------===//

#include "runtime/memory/Arena.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <random>

namespace pliant::runtime {
namespace {

TEST(Arena, ReusesTheLatestHole) {
  Budget budget;
  Arena arena(budget);
  const auto older = arena.allocate(1000);
  arena.allocate(1);
  const auto newer = arena.allocate(1000);
  arena.allocate(1);
  arena.release(older);
  arena.release(newer);
  EXPECT_EQ(arena.allocate(1000).data(), newer.data());
  EXPECT_EQ(arena.allocate(1000).data(), older.data());
}

TEST(Arena, MergesNeighbouringHoles) {
  Budget budget;
  Arena arena(budget);
  const auto left = arena.allocate(640), middle = arena.allocate(640), right = arena.allocate(640);
  arena.allocate(1);
  arena.release(left);
  arena.release(right);
  arena.release(middle);
  EXPECT_EQ(arena.allocate(1920).data(), left.data());
}

TEST(Arena, RandomBuffersAreAlignedAndDisjoint) {
  Budget budget;
  Arena arena(budget);
  std::mt19937 random(1);
  std::vector<std::span<char>> live;
  for (int step = 0; step < 20000; ++step) {
    if (random() % 40 < live.size()) {
      const auto victim = live.begin() + static_cast<int>(random() % live.size());
      arena.release(*victim);
      live.erase(victim);
      continue;
    }
    const size_t bytes = random() % (size_t{1} << random() % 22);
    const std::span<char> buffer = arena.allocate(bytes);
    ASSERT_GE(buffer.size(), std::max<size_t>(bytes, 1));
    ASSERT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % kAlignment, 0U);
    for (const std::span<char> other : live)
      ASSERT_TRUE(&buffer.back() < other.data() || &other.back() < buffer.data());
    buffer.front() = buffer.back() = 1;
    live.push_back(buffer);
  }
  for (const std::span<char> buffer : live)
    arena.release(buffer);
  arena.trim();
  EXPECT_EQ(budget.used(), 0U);
}

TEST(Arena, TakesLittleMoreOfADeviceThanItNeeds) {
  struct : DeviceMemory {
    char *allocate(size_t bytes) override { return static_cast<char *>(std::malloc(bytes)); }
    void free(char *memory) noexcept override { std::free(memory); }
  } device;
  Budget budget;
  Arena arena(budget, &device);
  constexpr size_t kBytes = 6 << 20;
  for (size_t count = 1; count <= 30; ++count) {
    arena.allocate(kBytes);
    ASSERT_LE(budget.used(), count * kBytes * 3 / 2);
  }
}

TEST(Arena, StopsGrowingOnceTheLargestSizeWasSeen) {
  Budget budget;
  Arena arena(budget);
  auto call = [&](size_t size) {
    std::span<char> state = arena.allocate(size);
    for (int layer = 0; layer < 6; ++layer) {
      const auto wide = arena.allocate(4 * size);
      arena.release(std::exchange(state, arena.allocate(size)));
      arena.release(wide);
    }
    arena.reset();
  };
  call(3'000'000);
  call(3'000'000);
  const size_t settled = budget.used();
  std::mt19937 random(2);
  for (int i = 0; i < 1000; ++i) {
    call(random() % 3'000'000);
    ASSERT_EQ(budget.used(), settled);
  }
}

} // namespace
} // namespace pliant::runtime
