//===- ChooseAlgorithms.cpp - Pick how each contraction is computed -------===//
// A contraction runs as it is written, unless the cost model knows a quicker way
// for its structure. There is one: Winograd's, for a 3x3 convolution. Its formulas
// go ahead of the stage, whose epilogue stays:
//
//   y = epilogue(contract(A, B))    =>    p = contract(In A, Filter B) {winograd}
//                                         y = epilogue(Out p)
//
// Expects: contractions found, and nothing folded or fused as yet, so that the new
//          formulas take part in both.
// Ensures: views inlined, and the program simplified.
// Leaves:  filters that are computed from weights, as dequantized ones are. They
//          would be many times as large in the module as in the model.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/schedule/Plans.h"
#include "compiler/schedule/Schedule.h"
#include "compiler/schedule/Winograd.h"
#include "compiler/target/LoopCosts.h"
#include "compiler/transforms/FindContractions.h"
#include "compiler/transforms/Passes.h"

namespace pliant {

/// Writes the sums of `contraction` by Winograd's algorithm, if that suits it, and returns them.
static mlir::Value tryWinograd(Contraction contraction, Program &program, const Target &target) {
  Builder builder(program, contraction.stage);
  const std::optional<Convolution3x3> convolution = Convolution3x3::of(contraction, builder.sizes);
  const int64_t tile =
      convolution ? costs::winogradTileFor(convolution->inputs, convolution->outputs, target) : 0;
  if (tile == 0)
    return {};
  const Winograd winograd(*convolution, tile);
  const Builder::Inside inside(contraction.stage.getBody(), Builder::Inside::Kernel);
  builder.ops.setInsertionPoint(contraction.sum);
  return winograd.sumAt(convolution->index()).value();
}

static bool chooseAlgorithm(Contraction contraction, Program &program, const Target &target) {
  mlir::Operation *before = contraction.stage->getPrevNode();
  mlir::Block *block = contraction.stage->getBlock();
  mlir::Value sums = tryWinograd(contraction, program, target);
  if (!sums)
    return false;
  contraction.sum.replaceAllUsesWith(sums);
  contraction.sum.erase();
  for (mlir::Operation *added = before ? before->getNextNode() : &block->front();
       added != contraction.stage; added = added->getNextNode())
    if (auto formula = mlir::dyn_cast<ir::GenerateOp>(added))
      findContraction(formula);
  return true;
}

void chooseAlgorithms(Program &program, const Target &target) {
  // How many tiles are to be done again is a size, which a GPU's host would have to wait for.
  if (target.gpu)
    return;
  program.module->getContext()->loadDialect<plan::PlanDialect>();
  bool hasChanged = false;
  for (ir::GenerateOp stage : formulasOf(*program.module))
    if (std::optional<Contraction> contraction = contractionOf(stage))
      hasChanged |= chooseAlgorithm(*contraction, program, target);
  if (hasChanged) {
    dropUnused(program);
    inlineViews(program);
    simplify(program);
  }
}

} // namespace pliant
