//===- Options.h - What a user can tell the importers ---------------------===//
#pragma once

#include "compiler/builder/core/DimensionBounds.h"

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace pliant {

struct ImportOptions {
  /// From `--dim`. Each applies to every input dimension that bears the name.
  std::map<std::string, DimensionBounds> dimensions;
  /// From `--keep`: the model's names for values that become outputs, after its own.
  std::vector<std::string> kept;
  /// If set, is told in order of each value that could be kept, and of the node that makes it.
  std::function<void(const std::string &name, const std::string &origin)> offer;
  /// For self-checking files: constant data is hidden from the optimizer, only the functions that
  /// are tests get compiled, and each returns, as its only result, how many checks it ran (i64).
  bool selfChecking = false;
  std::function<void(const std::string &)> warn = [](const std::string &) {};
};

} // namespace pliant
