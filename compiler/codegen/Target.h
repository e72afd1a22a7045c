//===- Target.h - The machine that code is generated for ------------------===//
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pliant {

struct Target {
  /// Looks up a name given to `--target`. Throws a CompileError that lists the known ones.
  static Target named(std::string_view name);

  std::string name;
  /// As LLVM spells them.
  std::string triple, cpu;
  std::vector<std::string> features;
  /// The width of a vector register.
  int64_t vectorBytes = 0;
  /// Whether a masked load or store costs no more than a plain one.
  bool hasFreeMasks = false;
  /// Which build of the tile kernels to link.
  std::string tileKernels;
};

} // namespace pliant
