//===- Export.cpp - The way out to upstream MLIR --------------------------===//

#include "compiler/export/linalg/Export.h"
#include "compiler/export/linalg/Passes.h"
#include "compiler/export/linalg/Signature.h"
#include "compiler/support/Files.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace pliant::exported {

static void requireValid(ModuleOp module, StringRef what) {
  if (failed(mlir::verify(module)))
    llvm::reportFatalInternalError("the compiler made invalid " + what);
}

static void prepare(Program &program) {
  // These two are part of what the model means, and must see each of its tensors.
  widenScatterSums(program);
  simplify(program);
  roundForDecisions(program);

  absorbPermutations(program);
  splitDividedLoops(program);
  multiplyRepeatedTerms(program);
  simplify(program);

  // What follows a fold is elementwise, once it is apart.
  separateFolds(program);
  simplify(program);
  fuseElementwise(program);
  simplify(program);
  requireValid(*program.module, "IR for export");
}

/// Simplifies the arithmetic of sizes, merges equal ops and drops unused ones. Upstream's
/// canonicalization would do more, but the form of the ops is for the back end to choose.
static void tidy(ModuleOp module) {
  const auto config =
      GreedyRewriteConfig().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  RewritePatternSet patterns(module.getContext());
  for (const StringRef name : {"arith.addi", "arith.index_cast", "arith.xori", "tensor.cast"})
    RegisteredOperationName::lookup(name, module.getContext())
        ->getCanonicalizationPatterns(patterns, module.getContext());
  (void)applyPatternsGreedily(module, std::move(patterns), config);
  IRRewriter rewriter(module.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, module);
}

} // namespace pliant::exported

void pliant::exportLinalg(Program &program, const std::string &output,
                          llvm::function_ref<void(const std::string &)> warn) {
  using namespace exported;
  prepare(program);

  MLIRContext *context = program.module->getContext();
  context->loadDialect<cf::ControlFlowDialect, complex::ComplexDialect, linalg::LinalgDialect>();
  const OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(context));
  Blobs blobs(program.weights);
  // A second function of one name takes the inputs that have defaults. Here those stay constants.
  llvm::StringSet<> names;
  for (auto [function, signature] :
       llvm::zip_equal(program.module->getOps<func::FuncOp>(), program.signatures)) {
    if (!names.insert(signature.name).second)
      continue;
    if (ir::NonceOp nonce = firstFreshNonceOf(function))
      warn(llvm::formatv(
          "{0} draws random numbers, so function '{1}' takes one more input: 'seed', an i64",
          originOf(nonce.getLoc()), signature.name));
    writeFunction(function, signature, blobs, *module);
  }
  requireValid(*module, "linalg");
  tidy(*module);

  writeAtomically(output, [&](raw_ostream &out) {
    if (StringRef(output).ends_with_insensitive(".mlirbc"))
      blobs.writeBytecode(*module, out);
    else
      blobs.writeText(*module, out);
  });
}
