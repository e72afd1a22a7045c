//===- Machine.cpp - What this machine offers -----------------------------===//

#include "runtime/support/Machine.h"

#include <algorithm>
#include <fstream>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace pliant::runtime {

#ifdef __x86_64__

std::string_view hostArchitecture() { return "x86_64"; }

namespace {

/// In a virtual machine each CPUID instruction traps, so they are run only once.
struct Cpuid {
  Cpuid() {
    unsigned unused = 0;
    __get_cpuid(1, &unused, &unused, &leaf1Ecx, &unused);
    unsigned lastSubleaf = 0;
    __get_cpuid_count(7, 0, &lastSubleaf, &leaf7Ebx, &leaf7Ecx, &unused);
    if (lastSubleaf >= 1)
      __get_cpuid_count(7, 1, &leaf7Subleaf1Eax, &unused, &unused, &unused);
    __get_cpuid(0x80000001, &unused, &unused, &extendedEcx, &unused);
    if (leaf1Ecx & bit_OSXSAVE)
      asm volatile("xgetbv" : "=a"(savedState), "=d"(unused) : "c"(0));
  }

  unsigned leaf1Ecx = 0, leaf7Ebx = 0, leaf7Ecx = 0, leaf7Subleaf1Eax = 0, extendedEcx = 0;
  /// XCR0: the registers that the operating system saves.
  unsigned savedState = 0;
};

constexpr unsigned kYmmState = 0x06, kZmmState = 0xe6;

struct Feature {
  std::string_view name;
  unsigned Cpuid::*word;
  unsigned bit, state;
};

constexpr Feature kFeatures[] = {
    {"bmi", &Cpuid::leaf7Ebx, bit_BMI, 0},
    {"bmi2", &Cpuid::leaf7Ebx, bit_BMI2, 0},
    {"lzcnt", &Cpuid::extendedEcx, bit_LZCNT, 0},
    {"sse4a", &Cpuid::extendedEcx, bit_SSE4a, 0},
    {"movbe", &Cpuid::leaf1Ecx, bit_MOVBE, 0},
    {"avx", &Cpuid::leaf1Ecx, bit_AVX, kYmmState},
    {"avx2", &Cpuid::leaf7Ebx, bit_AVX2, kYmmState},
    {"f16c", &Cpuid::leaf1Ecx, bit_F16C, kYmmState},
    {"fma", &Cpuid::leaf1Ecx, bit_FMA, kYmmState},
    {"avxvnni", &Cpuid::leaf7Subleaf1Eax, bit_AVXVNNI, kYmmState},
    {"avx512f", &Cpuid::leaf7Ebx, bit_AVX512F, kZmmState},
    {"avx512bw", &Cpuid::leaf7Ebx, bit_AVX512BW, kZmmState},
    {"avx512cd", &Cpuid::leaf7Ebx, bit_AVX512CD, kZmmState},
    {"avx512dq", &Cpuid::leaf7Ebx, bit_AVX512DQ, kZmmState},
    {"avx512vl", &Cpuid::leaf7Ebx, bit_AVX512VL, kZmmState},
    {"avx512vbmi", &Cpuid::leaf7Ecx, bit_AVX512VBMI, kZmmState},
    {"avx512vnni", &Cpuid::leaf7Ecx, bit_AVX512VNNI, kZmmState},
    {"avx512bf16", &Cpuid::leaf7Subleaf1Eax, bit_AVX512BF16, kZmmState},
};

} // namespace

bool hostHasFeature(std::string_view feature) {
  static const Cpuid cpuid;
  for (const auto &[name, word, bit, state] : kFeatures)
    if (name == feature)
      return (cpuid.*word & bit) != 0 && (cpuid.savedState & state) == state;
  return false;
}

#elif defined(__aarch64__)

std::string_view hostArchitecture() { return "aarch64"; }

bool hostHasFeature(std::string_view feature) {
  if (feature == "dotprod")
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  if (feature == "i8mm")
    return (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  return feature == "neon";
}

#else
#error "Pliant runs on x86-64 and AArch64"
#endif

/// Version 2 keeps "QUOTA PERIOD" in one file, and version 1 uses two. No quota is "max" or -1.
static std::optional<int64_t> quotaOf(const std::string &group) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0)
    return std::nullopt;
  return (quota + period - 1) / period;
}

std::optional<int64_t> cpuQuota(const std::string &root) {
  std::optional<int64_t> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH, where version 2 names no controllers.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // Every ancestor's quota applies too.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      if (const std::optional<int64_t> quota = quotaOf(mount + path))
        tightest = std::min(*quota, tightest.value_or(*quota));
    }
  }
  return tightest;
}

Affinity Affinity::ofProcess() {
  Affinity main, own;
  sched_getaffinity(getpid(), sizeof sets, main.sets.data());
  sched_getaffinity(0, sizeof sets, own.sets.data());
  return main |= own;
}

Affinity &Affinity::operator|=(const Affinity &other) {
  CPU_OR_S(sizeof sets, sets.data(), sets.data(), other.sets.data());
  return *this;
}

int64_t availableCpus() {
  const int64_t allowed = std::max<int64_t>(Affinity::ofProcess().count(), 1);
  return std::min(allowed, cpuQuota().value_or(allowed));
}

} // namespace pliant::runtime
