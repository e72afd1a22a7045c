//===- Target.h - The machine that code is generated for ------------------===//
#pragma once

#include "kernels/InstructionSets.h"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace pliant {

struct Gpu;

struct Target {
  /// Looks up a name given to `--target`. Throws a CompileError that lists the known ones.
  static Target named(std::string_view name);
  /// The targets that a module for `name` has code for, from the plainest to the best. That is the
  /// named one alone, except for "x86-64".
  static std::vector<Target> levelsOf(std::string_view name);

  /// Whether the left factor of a product of bytes has no sign. The right one always has.
  bool multipliesUnsignedBytes() const { return instructionSet != kernels::InstructionSet::Neon; }

  /// Whether their products have to be summed in runs: see kernels/Survey.h.
  bool sumsBytesInRuns() const {
    return multipliesUnsignedBytes() && (extensions & kernels::HasVnni) == 0;
  }

  /// Whether one instruction picks any 32-bit lanes of a vector, and so beats a gather.
  bool permutesLanes() const { return instructionSet != kernels::InstructionSet::Neon; }

  std::string name;
  /// As LLVM spells them.
  std::string triple, cpu;
  std::vector<std::string> features;
  /// The width of a vector register.
  int64_t vectorBytes = 0;
  /// Whether a masked load or store costs no more than a plain one.
  bool hasFreeMasks = false;
  /// Which build of the tile kernels to link.
  kernels::InstructionSet instructionSet = {};
  kernels::Extensions extensions = kernels::Plain;
  /// A core's second cache: the smallest among the common processors with this instruction set.
  int64_t cacheBytes = 0;
  /// Where kernels run, unless it is null. The other fields describe the host.
  std::shared_ptr<const Gpu> gpu;
};

} // namespace pliant
