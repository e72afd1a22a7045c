//===- ThreadsTest.cpp - Tests of the thread pool and its default size ----===//

#include "runtime/execution/ThreadPool.h"
#include "runtime/support/Machine.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <random>
#include <thread>

namespace pliant::runtime {
namespace {

const std::atomic<bool> kNotCancelled = false;

template <typename Body>
void run(Team &team, int64_t count, int64_t grain, Body body) {
  const abi::Task task = [](void *environment, int64_t begin, int64_t end, void *scratch) {
    (*static_cast<Body *>(environment))(begin, end, scratch);
  };
  team.run({task, &body, count, grain, &kNotCancelled});
}

/// Whether each item ran once, in the piece that it belongs to.
bool runsRandomJobs(int64_t threads, unsigned seed) {
  Team team(threads);
  std::mt19937 random(seed);
  for (int job = 0; job < 500; ++job) {
    const auto count = static_cast<int64_t>(random() % 200);
    const auto grain = static_cast<int64_t>(1 + random() % 20);
    std::vector<int> runs(count);
    run(team, count, grain, [&](int64_t begin, int64_t end, void *) {
      const bool isPiece = begin % grain == 0 && end == std::min(count, begin + grain);
      for (int64_t i = begin; i < end; ++i)
        runs[i] += isPiece ? 1 : 2;
    });
    if (std::ranges::count(runs, 1) != count)
      return false;
  }
  return true;
}

/// Returns only if two pieces run at the same time. Gives the scratch that each saw.
std::array<void *, 2> meet(Team &team) {
  std::atomic<int> arrived = 0;
  std::array<void *, 2> seen{};
  run(team, 2, 1, [&](int64_t begin, int64_t, void *scratch) {
    seen[begin] = scratch;
    for (++arrived; arrived < 2;)
      std::this_thread::yield();
  });
  return seen;
}

TEST(ThreadPool, RunsEachPieceOnce) {
  for (const int threads : {1, 2, 3, 7})
    EXPECT_TRUE(runsRandomJobs(threads, threads));
}

TEST(ThreadPool, ServesConcurrentCallers) {
  std::vector<std::jthread> callers(4);
  for (unsigned seed = 0; seed < callers.size(); ++seed)
    callers[seed] = std::jthread([seed] { EXPECT_TRUE(runsRandomJobs(3, seed)); });
}

TEST(ThreadPool, WakesASleepingWorkerWithItsOwnScratch) {
  Team team(2);
  std::array<int64_t, 2> scratch{};
  team.setScratch(0, &scratch.front());
  team.setScratch(1, &scratch.back());
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(meet(team), (std::array<void *, 2>{&scratch.front(), &scratch.back()}));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

TEST(ThreadPool, ClearsTheStartOfScratchOnceForEachJob) {
  for (const int threads : {1, 3}) {
    Team team(threads);
    std::vector<int64_t> counts(threads, 77);
    for (int seat = 0; seat < threads; ++seat)
      team.setScratch(seat, &counts[seat]);
    for (int job = 0; job < 100; ++job) {
      std::vector<int64_t> pieces(threads);
      run(team, 30, 1, [&](int64_t, int64_t, void *scratch) {
        auto *count = static_cast<int64_t *>(scratch);
        EXPECT_EQ((*count)++, pieces[count - counts.data()]++);
      });
    }
  }
}

TEST(ThreadPool, StartsNewWorkersAfterFork) {
  Team team(2);
  meet(team);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    meet(team);
    _exit(runsRandomJobs(3, 0) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

class CpuQuota : public testing::Test {
protected:
  ~CpuQuota() override { std::filesystem::remove_all(root); }

  void write(const std::string &file, const char *text) const {
    const std::filesystem::path path = root + file;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }

  const std::string root = testing::TempDir() + "pliant-cgroup-" + std::to_string(getpid());
};

TEST_F(CpuQuota, TakesTheTightestAncestorInVersion2) {
  write("/proc/self/cgroup", "0::/outer/inner\n");
  write("/sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(cpuQuota(root), std::nullopt);
  write("/sys/fs/cgroup/cpu.max", "800000 100000\n");
  write("/sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpuQuota(root), 3);
}

TEST_F(CpuQuota, ReadsVersion1InAContainer) {
  write("/proc/self/cgroup", "5:cpuset:/docker/1\n4:cpu,cpuacct:/docker/1\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpuQuota(root), std::nullopt);
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cpuQuota(root), 2);
}

} // namespace
} // namespace pliant::runtime
