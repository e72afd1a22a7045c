//===- ThreadPool.cpp - Runs the pieces of a kernel on several threads ----===//

#include "runtime/execution/ThreadPool.h"

#include "runtime/execution/FloatMode.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Lock.h"

#include <array>
#include <chrono>
#include <csignal>
#include <linux/futex.h>
#include <span>
#include <sys/syscall.h>
#include <unistd.h>

namespace pliant::runtime {
namespace {

/// Long enough to span the serial parts of a call, and the caller's work between two calls.
constexpr std::chrono::microseconds kSpinTime{1500};

/// Polls for some microseconds. False if `ready` did not come true.
bool spinBriefly(auto ready) {
  for (int i = 0; i < 512; ++i) {
    if (ready())
      return true;
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
  }
  // With more threads than CPUs, the one that we wait for may need this CPU.
  sched_yield();
  return false;
}

bool isCancelled(const Job &job) { return job.cancelled->load(std::memory_order_relaxed); }

void clearStartOf(void *scratch) {
  if (scratch)
    *static_cast<int64_t *>(scratch) = 0;
}

void runPiece(const Job &job, int64_t piece, void *scratch) {
  const int64_t begin = piece * job.grain;
  job.task(job.environment, begin, begin + std::min(job.grain, job.count - begin), scratch);
}

} // namespace

class alignas(128) Team::Worker {
public:
  /// All the workers, after starting more if there are fewer than `wanted` and the system allows.
  static std::span<Worker> atLeast(size_t wanted) {
    if (started.load(std::memory_order_acquire) < wanted)
      start(wanted);
    return std::span(all).first(started.load(std::memory_order_acquire));
  }

  /// False if the worker is taken.
  bool offer(Seat &seat, const Team &team) {
    Seat *idle = nullptr;
    if (!mailbox.compare_exchange_strong(idle, &seat))
      return false;
    // Not left to the worker, which may be waiting for the very CPU that this thread is on.
    if (affinityDigest.exchange(team.affinityDigest, std::memory_order_relaxed) !=
        team.affinityDigest)
      pthread_setaffinity_np(thread, sizeof team.affinity.sets, team.affinity.sets.data());
    if (asleep.load() && asleep.exchange(0))
      syscall(SYS_futex, &asleep, FUTEX_WAKE_PRIVATE, 1);
    return true;
  }

  /// Takes the offer back, or else waits until the worker has left the seat.
  void dismiss(Seat &seat) {
    auto finished = [&] { return seat.finished.load(std::memory_order_acquire); };
    Seat *offered = &seat;
    if (finished() || mailbox.compare_exchange_strong(offered, nullptr))
      return;
    while (!spinBriefly(finished))
      continue;
  }

private:
  static void start(size_t wanted) {
    const std::scoped_lock lock(sharedStateLock);
    // Signals are for the program's own threads.
    sigset_t every, previous;
    sigfillset(&every);
    pthread_sigmask(SIG_SETMASK, &every, &previous);
    for (; started < wanted; ++started) {
      Worker &worker = all[started];
      worker.mailbox = nullptr;
      worker.affinityDigest = 0;
      if (pthread_create(&worker.thread, nullptr, serve, &worker) != 0)
        break;
      pthread_setname_np(worker.thread, "pliant");
      pthread_detach(worker.thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  [[noreturn]] static void *serve(void *self) {
    Worker &worker = *static_cast<Worker *>(self);
    const DefaultFloatMode mode;
    while (true) {
      Seat *seat = worker.awaitOffer();
      if (!seat || !worker.mailbox.compare_exchange_strong(seat, &busy))
        continue;
      seat->work();
      worker.mailbox.store(nullptr, std::memory_order_release);
      seat->finished.store(true, std::memory_order_release);
    }
  }

  /// Null if the offer was taken back meanwhile.
  Seat *awaitOffer() {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spinBriefly([&] { return mailbox.load(std::memory_order_relaxed) != nullptr; })) {
      if (std::chrono::steady_clock::now() < deadline)
        continue;
      // `offer` writes and reads these two in the other order, so one side sees the other.
      asleep = 1;
      if (!mailbox.load())
        syscall(SYS_futex, &asleep, FUTEX_WAIT_PRIVATE, 1, nullptr);
      asleep = 0;
      break;
    }
    return mailbox.load(std::memory_order_relaxed);
  }

  /// Null when idle, then an offered seat, then `&busy`.
  std::atomic<Seat *> mailbox;
  std::atomic<uint32_t> asleep;
  std::atomic<uint64_t> affinityDigest;
  pthread_t thread;

  static Seat busy;
  static std::array<Worker, kMaxThreads - 1> all;
  static inline std::atomic<size_t> started = 0;
  /// The child of a fork has no workers.
  static inline const int forkHandler = pthread_atfork(nullptr, nullptr, [] { started = 0; });
};

constinit Team::Seat Team::Worker::busy{};
constinit std::array<Team::Worker, kMaxThreads - 1> Team::Worker::all{};

void Team::Seat::work() {
  auto claim = [this](Seat &seat) {
    return !isCancelled(job) && seat.unclaimed.load(std::memory_order_relaxed) > 0 &&
           seat.unclaimed.fetch_sub(1, std::memory_order_relaxed) > 0;
  };
  clearStartOf(scratch);
  while (claim(*this))
    runPiece(job, front++, scratch);
  for (int64_t step = 1; step < teamSize; ++step) {
    Seat &victim = first[(this - first + step) % teamSize];
    while (claim(victim))
      runPiece(job, victim.back.fetch_sub(1, std::memory_order_relaxed) - 1, scratch);
  }
}

void Team::setAffinity(const Affinity &cpus) {
  affinity = cpus;
  affinityDigest = digestOf({reinterpret_cast<const char *>(&cpus), sizeof cpus});
}

void Team::run(const Job &job) {
  const int64_t pieces = job.pieces(), size = seatsFor(job);
  if (size == 0)
    return;
  if (size == 1) {
    clearStartOf(seats[0].scratch);
    for (int64_t piece = 0; piece < pieces && !isCancelled(job); ++piece)
      runPiece(job, piece, seats[0].scratch);
    return;
  }

  const std::span<Seat> team = std::span(seats).first(size);
  int64_t next = 0;
  for (int64_t i = 0; i < size; ++i) {
    const int64_t share = pieces / size + (i < pieces % size ? 1 : 0);
    Seat &seat = team[i];
    seat.front = next;
    next += share;
    seat.back.store(next, std::memory_order_relaxed);
    seat.unclaimed.store(share, std::memory_order_relaxed);
    seat.finished.store(false, std::memory_order_relaxed);
    seat.job = job;
    seat.first = team.data();
    seat.teamSize = size;
  }

  if (affinityDigest == 0)
    setAffinity(Affinity::ofProcess());
  int64_t seated = 1;
  for (Worker &worker : Worker::atLeast(size - 1)) {
    team[seated].worker = &worker;
    if (worker.offer(team[seated], *this))
      ++seated;
    if (seated == size)
      break;
  }
  team[0].work();
  for (Seat &seat : team.subspan(1, seated - 1))
    seat.worker->dismiss(seat);
}

} // namespace pliant::runtime
