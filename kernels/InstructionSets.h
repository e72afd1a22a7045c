//===- InstructionSets.h - What the tile kernels are built for ------------===//
#pragma once

#include <cstdint>

namespace pliant::kernels {

/// Each has a build of the kernels, in CMakeLists.txt.
enum class InstructionSet : uint8_t { Avx2, Avx512, Neon };

/// Instructions that only some processors of a set have. Each build holds the kernels for all of
/// its extensions, and a module is linked with those that its target allows.
enum Extension : uint8_t {
  Plain = 0,
  /// `vpdpbusd`, as AVX-VNNI or as AVX-512 VNNI.
  HasVnni = 1 << 0,
  /// `sdot`.
  HasDot = 1 << 1,
  /// `smmla`.
  HasI8mm = 1 << 2,
  /// A `vdpbf16ps` that is quicker than two multiply-adds.
  HasBf16 = 1 << 3,
};
using Extensions = unsigned;

/// The vector registers, from which the shapes of the tiles follow.
struct RegisterFile {
  int64_t vectorBytes;
  int count;
};

constexpr RegisterFile registersOf(InstructionSet set) {
  switch (set) {
  case InstructionSet::Avx2:
    return {.vectorBytes = 32, .count = 16};
  case InstructionSet::Avx512:
    return {.vectorBytes = 64, .count = 32};
  case InstructionSet::Neon:
    return {.vectorBytes = 16, .count = 32};
  }
  __builtin_unreachable();
}

} // namespace pliant::kernels
