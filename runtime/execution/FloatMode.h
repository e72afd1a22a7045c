//===- FloatMode.h - Kernels compute as IEEE 754 says ---------------------===//
#pragma once

#include <cstdint>

namespace pliant::runtime {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing, whatever
/// its program has chosen. Unlike <cfenv>, it costs next to nothing if that is so already.
class DefaultFloatMode {
public:
  DefaultFloatMode() : previous(read()) {
    if (!wasDefault())
      write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode &) = delete;
  ~DefaultFloatMode() {
    if (!wasDefault())
      write(previous);
  }

private:
#ifdef __x86_64__
  /// MXCSR. Its low bits are no mode: they record the exceptions that have occurred.
  static constexpr uint64_t kDefault = 0x1f80, kStatusBits = 0x3f;
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#else
  /// FPCR.
  static constexpr uint64_t kDefault = 0, kStatusBits = 0;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif

  bool wasDefault() const { return (previous & ~kStatusBits) == kDefault; }

  uint64_t previous;
};

} // namespace pliant::runtime
