//===- ThreadPool.h - Runs the pieces of a kernel on several threads ------===//
// The workers belong to the process, so that modules which take turns do not
// spin against each other. A caller splits the pieces evenly between the seats
// of its team, takes the first seat and offers each other one to an idle worker.
// Worker i tends to get seat i + 1, and so the rows that it has in its cache.
// Whoever runs out of pieces steals from the far end of other seats, so nothing
// waits for a worker that is asleep or serves another call.
//
// A new thread inherits its creator's floating-point mode and affinity. A worker
// keeps neither: it has the default mode, and the CPUs of the team that it joins.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/abi/Calls.h"
#include "runtime/support/Machine.h"

#include <atomic>
#include <vector>

namespace pliant::runtime {

inline constexpr int64_t kMaxThreads = 1024;

/// See `abi::Services::parallel`.
struct Job {
  int64_t pieces() const { return count <= 0 ? 0 : (count - 1) / grain + 1; }

  abi::Task task;
  void *environment;
  int64_t count, grain;
  /// Once this is set, pieces are skipped.
  const std::atomic<bool> *cancelled;
};

/// One caller's share of the pool. It runs one job at a time.
class Team {
public:
  explicit Team(int64_t threads) : seats(threads) {}

  /// Where workers run from now on. Until this is called, that is on the process's CPUs.
  void setAffinity(const Affinity &);

  /// How many seats `job` fills, from the first on.
  int64_t seatsFor(const Job &job) const { return std::min(job.pieces(), std::ssize(seats)); }
  void setScratch(int64_t seat, void *scratch) { seats[seat].scratch = scratch; }
  void run(const Job &job);

private:
  class Worker;

  /// Two cache lines, since the hardware fetches them in pairs.
  struct alignas(128) Seat {
    /// Runs this seat's pieces, and then those that it can steal.
    void work();

    /// A piece is claimed by counting this down. The seat's own thread then takes it from
    /// `front`, and a thief from `back`, so the two never meet.
    std::atomic<int64_t> unclaimed, back;
    int64_t front;
    Job job;
    Seat *first;
    int64_t teamSize;
    void *scratch = nullptr;
    Worker *worker;
    std::atomic<bool> finished;
  };

  std::vector<Seat> seats;
  Affinity affinity;
  /// Tells one affinity from another in a word. 0 if none is set.
  uint64_t affinityDigest = 0;
};

} // namespace pliant::runtime
