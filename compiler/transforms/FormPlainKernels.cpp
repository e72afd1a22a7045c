//===- FormPlainKernels.cpp - A kernel for each formula, as it stands -----===//
// The reference's only transform. Every tensor of the model is stored, views too,
// and so is rounded to its type.
//
// Ensures: each generate and update is a kernel, and the host only launches.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Ops.h"
#include "compiler/transforms/Outline.h"
#include "compiler/transforms/Passes.h"

using namespace mlir;

namespace pliant {

void formPlainKernels(Program &program) {
  SmallVector<Operation *> stages;
  program.module->walk([&](Operation *op) {
    if (isa<ir::GenerateOp, ir::UpdateOp>(op))
      stages.push_back(op);
  });
  Outliner outliner(*program.module);
  for (Operation *stage : stages)
    outliner.outline(stage);
}

} // namespace pliant
