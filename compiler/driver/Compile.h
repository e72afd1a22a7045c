//===- Compile.h - From a model's file to a module's ----------------------===//
#pragma once

#include "compiler/import/Options.h"
#include "compiler/transforms/codes/WeightFormat.h"

#include <memory>
#include <string>

namespace pliant {

/// Where to stop. All but the last are written as text, and linalg also as bytecode.
enum class Phase : uint8_t { Values, Linalg, Core, Fused, Scheduled, LLVM, Assembly, Module };

namespace gpu {
class Vendor;
} // namespace gpu

struct CompileOptions {
  ImportOptions import;
  /// From `--state`: an input's name, and that of an output, which may start with `FUNCTION:`.
  std::vector<std::pair<std::string, std::string>> state;
  std::string target = "host";
  Phase emit = Phase::Module;
  /// The plain reading of the model, which is slow: see codegen/cpu/Reference.cpp.
  bool reference = false;
  /// How the weights of products and embeddings are stored.
  WeightFormat weights = WeightFormat::AsGiven;
  /// For a GPU: its kernels are lowered to the CPU, to run there a lane at a time.
  bool emulate = false;
  /// Writes the GPU's instructions, if not the target's own vendor. Tests spoil code with it.
  std::shared_ptr<const gpu::Vendor> vendor;
  /// Told of each phase as it starts, and of the end by an empty name.
  std::function<void(const char *)> progress = [](const char *) {};
  /// Whether a module is looked for in the cache, and kept there, unless the environment says no.
  bool usesCache = false;
  /// If set, gets the open file of a module that is in the cache, and the output is not written.
  std::function<void(int descriptor)> takeCached;
};

/// Compiles the file `model` and replaces `output` atomically; "-" is standard output.
/// Throws a CompileError, whose message does not name the model's file.
void compile(const std::string &model, const std::string &output, const CompileOptions &options);

/// A model that becomes one function of a module.
struct NamedModel {
  std::string function, path;
};
/// The same for several models. Errors name the function.
void compile(const std::vector<NamedModel> &models, const std::string &output,
             const CompileOptions &options);

} // namespace pliant
