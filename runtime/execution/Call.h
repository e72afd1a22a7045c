//===- Call.h - The state of a running call -------------------------------===//
// Provides the services of runtime/abi/Calls.h. A module keeps its idle Calls,
// so that a later one finds its arena and scratch mapped and in the cache.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/execution/ThreadPool.h"
#include "runtime/gpu/DeviceQueue.h"
#include "runtime/memory/Value.h"

#include <chrono>
#include <exception>
#include <unistd.h>

namespace pliant::runtime {

/// Where a module's workers may run: wherever the process could when it loaded the module, and
/// wherever it can now. So a thread that pins itself for a while takes no worker with it.
class Placement {
public:
  Affinity now() const;

private:
  /// The child of a fork has CPUs of its own.
  const pid_t loader = getpid();
  const Affinity atLoad = Affinity::ofProcess();
};

class Call : public abi::Call {
public:
  /// A tensor that the generated code is to set.
  struct Result {
    DType dtype;
    size_t rank;
    /// Of a sequence or an optional, which are put together on the host.
    bool isPart = false;
    /// The caller's memory for it, if any.
    std::span<char> supplied;
    ValueRef tensor;
  };

  Call(const char *weights, int64_t threads, const Placement &, Budget &,
       std::shared_ptr<ResultPool>);

  /// `program` is null unless the module is for a GPU.
  void begin(const pliant_call_options &, DeviceProgram *program);
  /// Where the generated code expects its tensors.
  pliant_device device() const {
    return queue ? queue->program.device.id : pliant_device{PLIANT_DEVICE_CPU, 0};
  }
  /// Takes dense data that is on the host, unless it `isOnDevice` already.
  void addArgument(const void *data, size_t bytes, const int64_t *sizes, bool isOnDevice = false);
  /// Host memory that lasts until `reset`.
  char *allocateTemporary(size_t bytes) { return arena.allocate(bytes).data(); }
  /// The same, for zeros that are unlikely to be read. Many cost no more than a few.
  const char *allocateZeros(size_t bytes);
  /// Copies on the host, and returns the end of the copy. Throws an Error if cancelled meanwhile.
  char *copy(const char *from, size_t bytes, char *to) const;
  /// Runs `entry` on `arguments` and fills in `results`, or throws the Error that stopped it.
  void run(abi::Entry entry);
  /// Frees whatever the call holds, and readies it for the next.
  void reset() noexcept;
  /// May be called from any thread, and from a signal handler.
  void cancel();
  void throwIfCancelled() const { runtime::throwIfCancelled(cancelled); }

  std::vector<Result> results;
  pliant_call_options options{};

private:
  struct Buffer {
    std::span<char> memory;
    int64_t references;
    /// How much of it was asked for.
    size_t bytes;
    /// The one that has the memory, or else the `block` of a result. With neither, the caller does.
    Arena *arena;
    Block block;
  };

  // The services. They throw, and `kServices` turns that into a failed call.
  char *allocate(size_t bytes, abi::Use);
  /// The same, but never in the caller's memory.
  char *allocateOwn(size_t bytes, abi::Use);
  void retain(void *data);
  void release(void *data);
  char *own(void *data, size_t keptBytes, size_t bytes);
  void parallel(const Job &, size_t scratchBytes);
  void placeTeam();
  void fail(int64_t position, std::string_view format, const int64_t *values);
  void setResult(int64_t index, void *data, const int64_t *sizes);
  void report(const char *origin, double operations, double bytes);
  void launch(Launch);

  /// Where the buffers of `abi::Use::Result` come from.
  const std::shared_ptr<ResultPool> &resultPool() const {
    return queue ? queue->program.pool : pool;
  }
  /// Null unless the caller has memory that `use` can go straight to.
  char *suppliedFor(abi::Use use, size_t bytes) const;
  void copyBuffer(char *to, const void *from, size_t bytes);

  template <typename Service>
  static auto guard(abi::Call *, const char *origin, Service) noexcept;
  static const abi::Services kServices;

  Buffer *find(void *data);
  void forget(Buffer &);
  void recordFailure(int64_t position, const std::exception_ptr &);

  const Placement &placement;
  Budget &budget;
  std::shared_ptr<ResultPool> pool;
  Arena arena;
  std::unique_ptr<DeviceQueue> queue;
  std::chrono::steady_clock::time_point lastReport;
  std::vector<abi::Argument> arguments;
  /// Latest last. Few are live at once and most die young, so a search from the end is quick.
  std::vector<Buffer> buffers;
  std::vector<Block> zeros;
  Team team;
  /// Whether this call has seen to where the team runs, and when that was last looked up.
  bool isPlaced = false;
  std::chrono::steady_clock::time_point placedAt;
  /// One for each seat of the team.
  std::vector<Block> scratch;

  std::atomic<bool> cancelled = false;
  /// Guarded by the shared state lock while tasks run.
  std::exception_ptr failure;
  std::atomic<int64_t> failurePosition = 0;
};

} // namespace pliant::runtime
