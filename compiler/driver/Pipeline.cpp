//===- Pipeline.cpp - From core IR to a module's file ---------------------===//

#include "compiler/driver/Pipeline.h"

#include "compiler/codegen/Backend.h"
#include "compiler/codegen/Generate.h"
#include "compiler/driver/Link.h"
#include "compiler/driver/WriteModule.h"
#include "compiler/transforms/Passes.h"

#include "mlir/IR/Verifier.h"
#include "llvm/IR/Verifier.h"

namespace pliant {

static void verify(Program &program) {
  if (mlir::failed(mlir::verify(*program.module)))
    llvm::reportFatalInternalError("the compiler made invalid IR");
}

static void fuse(Program &program, const Target &target) {
  // Once views are gone, each read names the tensor that has the data, and it shows which formulas
  // read nothing but weights.
  inlineViews(program);
  simplify(program);
  foldConstants(program);
  simplify(program);

  // Simplifying merges the reads that fusion brings together, which can leave a producer with one.
  for (int round = 0; round < 2; ++round) {
    fuseProducers(program);
    simplify(program);
  }

  // A layout fixes the order of a sum's terms, and weights are packed in that order.
  chooseLayouts(program);
  packWeights(program, target);
  simplify(program);

  // Nothing may reorder or merge the host's ops after this, as kernels update buffers in place.
  formKernels(program);
}

void lower(Program &program, const Target &target, Phase last, const std::string &output) {
  auto write = [&](const auto &text) {
    writeAtomically(output, [&](llvm::raw_ostream &out) { out << text; });
  };

  simplify(program);
  verify(program);
  if (last == Phase::Core)
    return write(*program.module);

  fuse(program, target);
  verify(program);
  if (last == Phase::Fused)
    return write(*program.module);

  expandMath(program);
  planBuffers(program);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("pliant", context);
  WeightLayout weights(program.weights);
  generateCode(program, target, weights, module);
  if (llvm::verifyModule(module, &llvm::errs()))
    llvm::reportFatalInternalError("the compiler made invalid LLVM IR");
  optimize(module, target);
  if (last == Phase::LLVM)
    return write(module);

  std::string code = emitCode(module, target, last == Phase::Assembly);
  if (last == Phase::Assembly)
    return write(code);

  writeModule(output, target,
              {program.signatures, link(code, target), weights.bytes(),
               [&](llvm::raw_ostream &out) { weights.write(out); }});
}

} // namespace pliant
