//===- Machine.h - What this machine offers -------------------------------===//
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pliant::runtime {

/// Both are spelled as in LLVM. A feature that this runtime does not know counts as missing.
std::string_view hostArchitecture();
bool hostHasFeature(std::string_view feature);

/// How many CPUs the process may use, given its affinity and its control groups' quotas.
int64_t availableCpus();

/// The tightest CPU quota of the process's control groups, in whole CPUs. `root` is where to look
/// for /proc and /sys.
std::optional<int64_t> cpuQuota(const std::string &root = "");

} // namespace pliant::runtime
