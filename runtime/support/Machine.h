//===- Machine.h - What this machine offers -------------------------------===//
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <sched.h>
#include <string>
#include <string_view>

namespace pliant::runtime {

/// Both are spelled as in LLVM. A feature that this runtime does not know counts as missing.
std::string_view hostArchitecture();
bool hostHasFeature(std::string_view feature);

/// The CPUs that a thread may run on.
struct Affinity {
  /// Linux has no affinity for a process. This is that of its main thread, which `taskset` and
  /// `/proc` take for it, together with the calling thread's.
  static Affinity ofProcess();

  Affinity &operator|=(const Affinity &other);
  int64_t count() const { return CPU_COUNT_S(sizeof sets, sets.data()); }

  /// One set holds 1,024 CPUs, and the system refuses to fill in fewer than it could have.
  std::array<cpu_set_t, 8> sets{};
};

/// How many CPUs the process may use, given its affinity and its control groups' quotas.
int64_t availableCpus();

/// The tightest CPU quota of the process's control groups, in whole CPUs. `root` is where to look
/// for /proc and /sys.
std::optional<int64_t> cpuQuota(const std::string &root = "");

} // namespace pliant::runtime
