//===- Pipeline.cpp - From core IR to a module's file ---------------------===//

#include "compiler/driver/Pipeline.h"

#include "compiler/codegen/Backend.h"
#include "compiler/codegen/Generate.h"
#include "compiler/driver/Describe.h"
#include "compiler/driver/DeviceImage.h"
#include "compiler/driver/Link.h"
#include "compiler/driver/WriteModule.h"
#include "compiler/support/Files.h"
#include "compiler/transforms/Passes.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Verifier.h"

namespace pliant {

static void verify(Program &program) {
  if (mlir::failed(mlir::verify(*program.module)))
    llvm::reportFatalInternalError("the compiler made invalid IR");
}

static void verifyAndOptimize(llvm::Module &module, const Target &target) {
  if (llvm::verifyModule(module, &llvm::errs()))
    llvm::reportFatalInternalError("the compiler made invalid LLVM IR");
  optimize(module, target);
}

static void fuse(Program &program, const Target &target) {
  // Each formula is still one of the model's tensors, so this sees where the model rounds.
  roundForDecisions(program);

  // Fusion never moves a read past a loop's update, so the reads must be ahead of it by then.
  delayUpdates(program);

  // Once views are gone, each read names the tensor that has the data, and it shows which formulas
  // read nothing but weights.
  inlineViews(program);
  simplify(program);
  foldConstants(program);
  simplify(program);

  moveScales(program, target);
  simplify(program);

  // Simplifying merges the reads that fusion brings together, which can leave a producer with one.
  for (int round = 0; round < 2; ++round) {
    fuseProducers(program, target);
    simplify(program);
  }

  // A layout fixes the order of a sum's terms, and weights are packed in that order.
  chooseLayouts(program);
  foldConstants(program);
  packWeights(program, target);
  simplify(program);

  // Nothing may reorder or merge the host's ops after this, as kernels update buffers in place.
  formKernels(program, target);
}

void lower(Program &program, const Target &target, const CompileOptions &options,
           const std::string &output) {
  auto write = [&](const auto &text) {
    writeAtomically(output, [&](llvm::raw_ostream &out) { out << text; });
  };

  widenScatterSums(program);
  if (!program.isReference)
    simplify(program);
  verify(program);
  if (options.emit == Phase::Core)
    return write(*program.module);

  options.progress("fusing");
  if (program.isReference)
    formPlainKernels(program);
  else
    fuse(program, target);
  verify(program);
  if (options.emit == Phase::Fused)
    return write(*program.module);

  options.progress("generating code");
  const std::string description = describe(program);
  if (!program.isReference)
    expandMath(program);
  planBuffers(program);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("pliant", context);
  WeightLayout weights(program.weights);
  std::optional<gpu::DeviceModule> device;
  if (target.gpu)
    device.emplace(*target.gpu, context);
  std::vector<std::string> leftOnCpu =
      generateCode(program, target, weights, module, device ? &*device : nullptr);
  if (!leftOnCpu.empty())
    options.import.warn("these run on the CPU, with transfers:\n  " +
                        llvm::join(leftOnCpu, "\n  "));
  verifyAndOptimize(module, target);
  if (device)
    verifyAndOptimize(device->module, device->vendor.target);

  llvm::Module &kernels = device ? device->module : module;
  if (options.emit == Phase::LLVM)
    return write(kernels);
  if (options.emit == Phase::Assembly)
    return write(emitCode(kernels, device ? device->vendor.target : target, /*assembly=*/true));

  const std::string code = link(emitCode(module, target, /*assembly=*/false), target);
  options.progress("writing the weights");
  writeModule(output, target,
              {program.signatures, code, weights.bytes(),
               [&](llvm::raw_ostream &out) { weights.write(out); },
               device ? buildDeviceCode(*device, options) : abi::DeviceCode(), description});
}

} // namespace pliant
