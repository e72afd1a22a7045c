//===- TabulatePositions.cpp - Work out each position of a row once -------===//
// Reflecting or wrapping an index takes a division, which is slow in vectors. If
// every row has the same positions, they go into a table:
//
//   y[i,j] = x[i, (j + 3) mod n]    =>    t[j] = (j + 3) mod n;  y[i,j] = x[i, t[j]]
//
// Expects: final layouts, and loops split where that takes a division away.
// Leaves:  positions inside folds, and formulas with a single row.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Known.h"
#include "compiler/ir/Queries.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Restatement.h"

using namespace mlir;

namespace pliant {

/// Whether `position` divides `index` by anything but a power of two, and depends on nothing else
/// that changes within `stage`.
static bool suitsTable(const Size &position, Value index, ir::GenerateOp stage,
                       SizeAnalysis &sizes) {
  const Atom &own = *sizes.of(index).atom();
  auto divides = [&](const Atom &atom) {
    return atom.kind == Atom::Kind::FloorDiv && atom.operands[0].contains(own) &&
           !llvm::isPowerOf2_64(atom.operands[1].constant().value_or(0));
  };
  auto changes = [&](const Atom &atom) {
    return atom.handle && &atom != &own &&
           stage->isAncestor(SizeAnalysis::valueOf(atom).getParentBlock()->getParentOp());
  };
  return position.anyAtom(divides) && !position.anyAtom(changes);
}

static void tabulate(ir::LoadOp load, Value index, ir::GenerateOp stage, Program &program) {
  Builder builder(program, stage);
  // The quotients of a reshaped index cancel in the address.
  if (builder.sizes.addressOf(load.getTensor(), load.getIndex())
          .coefficientOf(*builder.sizes.of(index).atom()))
    return;
  for (OpOperand &position : load.getIndexMutable()) {
    const Value value = position.get();
    if (!suitsTable(builder.sizes.of(value), index, stage, builder.sizes))
      continue;
    const Size length =
        builder.sizes.of(stage.getSizes()[cast<BlockArgument>(index).getArgNumber()]);
    const Tensor table = generateKernel({length}, [&](const Index &i) {
                           return Scalars{Restatement(stage, {{index, i[0]}})(value)};
                         }).front();
    const Builder::Inside inside(stage.getBody(), Builder::Inside::Kernel);
    builder.ops.setInsertionPoint(load);
    position.set(table.at({builder.sizes.of(index)}).value());
  }
}

void tabulatePositions(Program &program, const Target &target) {
  if (target.gpu)
    return;
  for (ir::GenerateOp stage : formulasOf(*program.module)) {
    const SmallVector<int64_t> axes = spanningAxes(stage);
    if (axes.size() < 2 || holdsFold(stage))
      continue;
    for (ir::LoadOp load : llvm::to_vector(stage.getOps<ir::LoadOp>()))
      tabulate(load, stage.getBody()->getArgument(axes.back()), stage, program);
  }
}

} // namespace pliant
