//===- Options.h - The command line ---------------------------------------===//
#pragma once

#include "compiler/driver/Compile.h"

#include "llvm/ADT/ArrayRef.h"

#include <stdexcept>
#include <vector>

namespace pliant::cli {

/// The command line is wrong, whatever the files hold.
class UsageError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

enum class Command : uint8_t { Compile, Run, Check, Inspect, Bench, Cache, Ops, Help, Version };

/// What the flags between two `--then` say.
struct CallFlags {
  std::string function;
  std::vector<std::string> inputs, outputs, expectedOutputs;
};

struct Options {
  /// `arguments` is without the program's name. Throws a UsageError.
  static Options parse(llvm::ArrayRef<const char *> arguments);

  Command command = Command::Help;
  std::vector<std::string> files;
  /// In place of `files`.
  std::vector<NamedModel> models;
  CompileOptions compile{.usesCache = true};
  /// Whether a flag was given that only a model can obey.
  bool hasCompileFlags = false;
  std::string destination, trace, listOfReads;
  /// At least one. They share a session.
  std::vector<CallFlags> calls{1};
  uint32_t threads = 0, device = 0;
  bool json = false, dot = false, profile = false, shared = false, clear = false;
  /// Whether standard output is a Unix socket, to which a cached module goes as an open file.
  bool handOver = false;
};

extern const char *const kHelp;

} // namespace pliant::cli
