//===- Pipeline.cpp - From core IR to a module's file ---------------------===//

#include "compiler/driver/Pipeline.h"

#include "compiler/codegen/Backend.h"
#include "compiler/codegen/Generate.h"
#include "compiler/driver/Describe.h"
#include "compiler/driver/DeviceImage.h"
#include "compiler/driver/Link.h"
#include "compiler/driver/ShareWeights.h"
#include "compiler/driver/Ties.h"
#include "compiler/driver/WriteModule.h"
#include "compiler/schedule/Schedule.h"
#include "compiler/support/Files.h"
#include "compiler/transforms/Passes.h"

#include "mlir/IR/OperationSupport.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/ScopedPrinter.h"

#include <source_location>

namespace pliant {

static void verify(Program &program, const llvm::Twine &when) {
  if (mlir::failed(mlir::verify(*program.module)))
    llvm::reportFatalInternalError("the compiler made invalid IR " + when);
}

namespace {

/// Runs passes, and verifies the program after each, so that one that breaks a rule fails at once.
struct Runner {
  void operator()(void (*pass)(Program &),
                  std::source_location call = std::source_location::current()) const {
    pass(program);
    verifyAfter(call);
  }
  void operator()(void (*pass)(Program &, const Target &),
                  std::source_location call = std::source_location::current()) const {
    pass(program, target);
    verifyAfter(call);
  }
  void verifyAfter(std::source_location call) const {
    verify(program, "in the pass on line " + llvm::Twine(call.line()) + " of Pipeline.cpp");
  }

  Program &program;
  const Target &target;
};

} // namespace

static void verifyAndOptimize(llvm::Module &module, const Target &target) {
  if (llvm::verifyModule(module, &llvm::errs()))
    llvm::reportFatalInternalError("the compiler made invalid LLVM IR");
  optimize(module, target);
}

static void narrowWeights(const Runner &run, WeightFormat format) {
  run(foldConstants);
  run(simplify);
  quantizeWeights(run.program, run.target, format);
  run(simplify);
  run(inlineViews);
  run(simplify);
  run(inlineDecodings);
  run(simplify);
}

static void fuse(const Runner &run, WeightFormat weights) {
  // Each formula is still one of the model's tensors, so this sees where the model rounds.
  run(roundForDecisions);

  // Fusion never moves a read past a loop's update, so the reads must be ahead of it by then.
  run(delayUpdates);

  // Once views are gone, each read names the tensor that has the data. It then shows which axes
  // each factor of a product depends on, and which formulas read nothing but weights.
  run(inlineViews);
  run(simplify);
  run(findPicks);
  run(simplify);
  run(sortRows);
  run(inlineDecodings);
  run(simplify);
  run(fuseSummedProducts);
  run(findContractions);
  if (weights != WeightFormat::AsGiven)
    narrowWeights(run, weights);
  run(sumCodes);
  run(dropUnused);

  // An algorithm may transform weights, which is then done here and not in each call.
  run(chooseAlgorithms);
  run(foldConstants);
  run(simplify);

  run(moveScales);
  run(simplify);

  // Simplifying merges the reads that fusion brings together, which can leave a producer with one.
  for (int round = 0; round < 2; ++round) {
    run(fuseProducers);
    run(simplify);
  }

  // A layout fixes the order of a sum's terms, and weights are packed in that order.
  run(chooseLayouts);
  run(fuseAttention);
  run(orderWeights);
  run(storeBytesUnsigned);
  run(mergeScales);
  run(packCodes);
  run(dropUnused);
  run(foldConstants);
  run(surveyBytes);
  run(widenFilters);
  run(packWeights);

  // What is left is rewritten for the vectors and threads of a CPU.
  run(splitLoops);
  run(simplify);
  run(splitFolds);
  run(padWindows);
  run(tabulatePositions);
  run(simplify);
  run(shareDerivedWeights);

  // Nothing may reorder or merge the host's ops after this, as kernels update buffers in place.
  run(formKernels);
}

/// Whether `level` would get the same code as `lower`, as VNNI would for a model without integer
/// products. Each is given with its scheduled program, whose plans name the tile kernels.
static bool addsNothing(const Target &level, mlir::ModuleOp plans, const Target &lower,
                        mlir::ModuleOp lowerPlans) {
  using mlir::OperationEquivalence;
  auto has = [&](const std::string &it) { return llvm::is_contained(level.features, it); };
  return level.vectorBytes == lower.vectorBytes && llvm::all_of(lower.features, has) &&
         OperationEquivalence::isEquivalentTo(plans, lowerPlans,
                                              OperationEquivalence::IgnoreLocations);
}

/// Returns the host's shared object, or the text of the phase that `options` asks for. A GPU's code
/// goes into `deviceCode`.
static std::string emit(Program &program, const Target &target, const CompileOptions &options,
                        WeightLayout &weights, abi::DeviceCode &deviceCode) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("pliant", context);
  std::optional<gpu::DeviceModule> device;
  if (target.gpu)
    device.emplace(options.vendor ? options.vendor : gpu::Vendor::of(*target.gpu), context);
  std::vector<std::string> leftOnCpu =
      generateCode(program, target, weights, module, device ? &*device : nullptr);
  if (!leftOnCpu.empty())
    options.import.warn("these run on the CPU, with transfers:\n  " +
                        llvm::join(leftOnCpu, "\n  "));
  verifyAndOptimize(module, target);
  if (device)
    verifyAndOptimize(device->module, device->vendor.gpu.target);

  llvm::Module &kernels = device ? device->module : module;
  if (options.emit == Phase::LLVM)
    return llvm::to_string(kernels);
  if (options.emit == Phase::Assembly)
    return emitCode(kernels, device ? device->vendor.gpu.target : target, /*assembly=*/true);
  if (device)
    deviceCode = buildDeviceCode(*device, options);
  return link(emitCode(module, target, /*assembly=*/false), target);
}

void lower(Program &program, llvm::ArrayRef<Target> levels, const CompileOptions &options,
           const std::string &output, const ForModule &forModule) {
  auto write = [&](const auto &text) {
    writeAtomically(output, [&](llvm::raw_ostream &out) { out << text; });
  };
  auto writeProgram = [&] {
    writeAtomically(output, [&](llvm::raw_ostream &out) { out << *program.module << '\n'; });
  };

  // Up to the schedule, one run serves all levels, and gives them the same weights. It is for the
  // plainest, whose surveys the others ignore.
  const Runner run{program, levels.front()};
  // The builder leaves behind the formulas that it has evaluated, so verifying starts after those
  // go.
  spreadScatters(program, levels.front());
  widenScatterSums(program);
  run(program.isReference ? dropUnused : simplify);
  if (options.emit == Phase::Core)
    return writeProgram();

  options.progress("fusing");
  if (program.isReference) {
    run(formPlainKernels);
  } else {
    run(shareWeights);
    fuse(run, options.weights);
  }
  if (options.emit == Phase::Fused)
    return writeProgram();

  options.progress("generating code");
  ModuleContents contents{.target = levels.size() == 1 ? levels.front().name : options.target,
                          .functions = program.signatures,
                          .description = describe(program, forModule.interfaces)};
  // Plans go by counts of ops, so each kernel has to be as it will be emitted.
  if (!program.isReference)
    run(expandMath);

  WeightLayout weights(program.weights);
  contents.ties = tiesForFile(program, weights);
  mlir::OwningOpRef<mlir::ModuleOp> unplanned = std::move(program.module), lowerPlans;
  for (const Target &level : levels) {
    program.module = &level == &levels.back() ? unplanned.release() : unplanned->clone();
    const Runner runForLevel{program, level};
    runForLevel(schedule);
    runForLevel(planBuffers);
    if (options.emit == Phase::Scheduled)
      return writeProgram();
    if (lowerPlans &&
        addsNothing(level, *program.module, contents.levels.back().target, *lowerPlans))
      continue;
    std::string code = emit(program, level, options, weights, contents.deviceCode);
    if (options.emit != Phase::Module)
      return write(code);
    contents.levels.push_back({level, std::move(code)});
    lowerPlans = std::move(program.module);
  }

  options.progress("writing the weights");
  contents.weightBytes = weights.bytes();
  contents.writeWeights = [&](llvm::raw_ostream &out) { weights.write(out); };
  writeModule(output, contents, forModule.whenWritten);
}

} // namespace pliant
