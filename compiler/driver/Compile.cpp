//===- Compile.cpp - From a model's file to a module's --------------------===//

#include "compiler/driver/Compile.h"

#include "compiler/driver/Pipeline.h"
#include "compiler/driver/Ties.h"
#include "compiler/driver/cache/Cache.h"
#include "compiler/export/linalg/Export.h"
#include "compiler/import/Import.h"
#include "compiler/ir/MappedFiles.h"
#include "compiler/support/Error.h"
#include "compiler/support/Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace pliant {

/// Runs `action`, whose errors then name the model's function, if it is to be one of several.
static void forModel(const NamedModel &model, llvm::function_ref<void()> action) try {
  action();
} catch (const CompileError &error) {
  if (model.function.empty())
    throw;
  throw error.at("function '" + model.function + "'");
}

/// Adds the model's functions. If `function` is not empty, that is the new name of its only one,
/// and of the version of it that overrides defaults.
static void importModel(const std::string &function, ModelFiles &files,
                        const ImportOptions &options, Program &program,
                        OnnxInterfaces &interfaces) {
  const size_t before = program.signatures.size();
  for (const FunctionSignature &earlier : program.signatures)
    if (earlier.name == function)
      invalid("there is a function of that name already");
  if (files.isOnnx())
    interfaces[function.empty() ? "main" : function] = importOnnx(files, options, program);
  else
    importMlir(files, options, program);
  releasePages();
  if (function.empty())
    return;

  const auto added = llvm::MutableArrayRef(program.signatures).drop_front(before);
  if (!llvm::all_equal(llvm::map_range(added, std::mem_fn(&FunctionSignature::name))))
    invalid("its model has several public functions, but must have one");
  for (FunctionSignature &signature : added)
    signature.name = function;
}

/// A module lists the versions that override defaults after all the plain ones.
static void moveOverridingLast(Program &program) {
  std::vector<FunctionSignature> plain, overriding;
  const auto functions = llvm::to_vector(program.module->getOps<mlir::func::FuncOp>());
  for (auto [function, signature] : llvm::zip_equal(functions, program.signatures)) {
    const bool overrides = !plain.empty() && plain.back().name == signature.name;
    (overrides ? overriding : plain).push_back(signature);
    if (overrides)
      function->moveBefore(program.module->getBody(), program.module->getBody()->end());
  }
  llvm::append_range(plain, overriding);
  program.signatures = std::move(plain);
}

static OnnxInterfaces importAll(const std::vector<NamedModel> &models,
                                std::vector<ModelFiles> &files, const ImportOptions &options,
                                NamePairs state, Program &program) {
  OnnxInterfaces interfaces;
  auto importWith = [&](const ImportOptions &how, const llvm::StringMap<int64_t> &axes) {
    for (auto [model, own] : llvm::zip_equal(models, files)) {
      requestTies(*program.module, requestsFor(model.function, state, axes));
      forModel(model, [&] { importModel(model.function, own, how, program, interfaces); });
    }
    requestTies(*program.module, {});
  };
  importWith(options, {});
  checkTies(program, state);
  // A function that takes a store as a dense tensor would get a copy of it in each call.
  if (const llvm::StringMap<int64_t> axes = axesLearntTooLate(program); !axes.empty()) {
    program.module->getBody()->clear();
    program.signatures.clear();
    ImportOptions quietly = options;
    quietly.offer = nullptr;
    quietly.warn = [](const std::string &) {};
    importWith(quietly, axes);
  }
  if (models.size() > 1)
    moveOverridingLast(program);
  return interfaces;
}

/// Refuses the options that would change a module's results, and that linalg does not follow.
static void requireExportable(const CompileOptions &options) {
  if (!options.state.empty())
    invalid("linalg has no sessions, so nothing can be state; pass each output back as an input");
  if (options.weights != WeightFormat::AsGiven)
    invalid("linalg has the model's own weights, which cannot be narrowed");
  if (options.reference)
    invalid("the reference is a module, and cannot be written as linalg");
}

static void requireConsistent(llvm::ArrayRef<Target> levels, const CompileOptions &options) {
  const Target &target = levels.front();
  if (levels.size() > 1 && options.emit > Phase::Fused && options.emit != Phase::Module)
    invalid("this phase differs between the levels of {0}; name one as the target: {1}",
            options.target, llvm::join(llvm::map_range(levels, std::mem_fn(&Target::name)), ", "));
  if (options.emulate && !target.gpu)
    invalid("only a GPU can be emulated, and the target is {0}", options.target);
  if (options.reference && target.gpu)
    invalid("the reference runs on a CPU, and the target is {0}", target.name);
  if (options.reference && options.weights != WeightFormat::AsGiven)
    invalid("the reference is the model as it is written, so its weights cannot be narrowed");
  if (options.emit == Phase::Linalg)
    requireExportable(options);
}

/// Does what compiling would have done.
static void deliver(const cache::Hit &hit, const std::string &output,
                    const CompileOptions &options) {
  for (const std::string &warning : hit.warnings)
    options.import.warn(warning);
  if (options.takeCached)
    return options.takeCached(hit.module.descriptor);
  writeAtomically(output, [&](llvm::raw_ostream &out) {
    hit.module.read([&](llvm::StringRef piece) { out << piece; });
  });
}

static void compileAnew(const std::vector<NamedModel> &models, std::vector<ModelFiles> &files,
                        llvm::ArrayRef<Target> levels, const std::string &output,
                        const CompileOptions &options, const WhenWritten &whenWritten = {}) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  Program program(context);
  program.isReference = options.reference;
  program.isExported = options.emit == Phase::Linalg;
  program.isForGpu = levels.front().gpu != nullptr;
  ImportOptions import = options.import;
  llvm::json::Array values;
  if (options.emit == Phase::Values)
    import.offer = [&](const std::string &name, const std::string &origin) {
      values.push_back(llvm::json::Object{{"name", llvm::json::fixUTF8(name)},
                                          {"origin", llvm::json::fixUTF8(origin)}});
    };
  OnnxInterfaces interfaces = importAll(models, files, import, options.state, program);
  // Only now are all inputs known, and the slow part is still to come.
  requireUnread(output);
  if (options.emit == Phase::Values)
    return writeAtomically(output, [&](llvm::raw_ostream &out) {
      out << llvm::formatv("{0:2}\n", llvm::json::Value(std::move(values)));
    });
  if (program.isExported)
    return exportLinalg(program, output, import.warn);
  lower(program, levels, options, output, {std::move(interfaces), whenWritten});
}

void compile(const std::string &model, const std::string &output, const CompileOptions &options) {
  compile({{.path = model}}, output, options);
}

void compile(const std::vector<NamedModel> &models, const std::string &output,
             const CompileOptions &options) {
  const std::vector<Target> levels = Target::levelsOf(options.target);
  requireConsistent(levels, options);

  const llvm::scope_exit finish([&] { options.progress(""); });
  options.progress("reading the model");
  std::vector<ModelFiles> files;
  for (const NamedModel &model : models)
    forModel(model, [&] { files.emplace_back(model.path); });

  const std::unique_ptr<cache::Cache> cache =
      options.usesCache && options.emit == Phase::Module
          ? cache::Cache::open(models, files, levels, options)
          : nullptr;
  if (!cache)
    return compileAnew(models, files, levels, output, options);
  if (const std::optional<cache::Hit> hit = cache->find())
    return deliver(*hit, output, options);

  std::vector<std::string> warnings;
  CompileOptions noting = options;
  noting.import.warn = [&](const std::string &text) {
    options.import.warn(warnings.emplace_back(text));
  };
  compileAnew(models, files, levels, output, noting,
              [&](const std::string &module) { cache->keep(module, warnings); });
}

} // namespace pliant
