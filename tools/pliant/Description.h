//===- Description.h - What a module says of its checks and kernels -------===//
#pragma once

#include "tools/pliant/Program.h"

#include "llvm/Support/JSON.h"

namespace pliant::cli {

/// Of one function. See docs/module-format.md.
struct Description {
  /// One for each function.
  static std::vector<Description> of(const Program &program);

  struct Condition {
    std::string origin, text;
    bool always;
  };
  struct Sources {
    std::vector<uint64_t> inputs, kernels;
  };
  struct Kernel {
    std::vector<std::string> origins, results;
    Sources reads;
  };

  std::vector<Condition> conditions;
  std::vector<Kernel> kernels;
  std::vector<Sources> outputSources;
  llvm::json::Object whole;
};

} // namespace pliant::cli
