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
  simplify(program);

  // What follows a fold is elementwise, once it is apart.
  separateFolds(program);
  simplify(program);
  fuseElementwise(program);
  simplify(program);
  requireValid(*program.module, "IR for export");
}

/// Folds, merges equal ops and drops unused ones. Upstream's canonicalization would do more, but
/// the form of the ops is for the back end to choose.
static void tidy(ModuleOp module) {
  const auto config =
      GreedyRewriteConfig().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  (void)applyPatternsGreedily(module, FrozenRewritePatternSet(), config);
  IRRewriter rewriter(module.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, module);
}

} // namespace pliant::exported

void pliant::exportLinalg(Program &program, const std::string &output) {
  using namespace exported;
  prepare(program);

  MLIRContext *context = program.module->getContext();
  context->loadDialect<cf::ControlFlowDialect, complex::ComplexDialect, linalg::LinalgDialect>();
  const OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(context));
  Blobs blobs(program.weights);
  // A second function of one name takes the inputs that have defaults. Here those stay constants.
  llvm::StringSet<> names;
  for (auto [function, signature] :
       llvm::zip_equal(program.module->getOps<func::FuncOp>(), program.signatures))
    if (names.insert(signature.name).second)
      writeFunction(function, signature, blobs, *module);
  requireValid(*module, "linalg");
  tidy(*module);

  writeAtomically(output, [&](raw_ostream &out) {
    if (StringRef(output).ends_with_insensitive(".mlirbc"))
      blobs.writeBytecode(*module, out);
    else
      blobs.writeText(*module, out);
  });
}
