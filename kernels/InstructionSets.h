//===- InstructionSets.h - What the tile kernels are built for ------------===//
#pragma once

#include <cstdint>

namespace pliant::kernels {

/// Each has a build of the kernels, in CMakeLists.txt.
enum class InstructionSet : uint8_t { Avx2, Avx512, Neon };

/// The vector registers. They are all that the kernels' source knows of an instruction set.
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
