//===- Schedule.cpp - Write each kernel's plan into the IR ----------------===//
// Makes every decision that is left once the kernels are formed, so that the
// emitters make none:
//
//   generate [64, 100]    =>    generate [64, 100] {sweep = <inner = [0, 1], stretches = ...>}
//
// Expects: kernels in their final form, with mathematical functions expanded, as
//          plans go by counts of ops.
// Ensures: each function, stage and fold has its plans. No op of a kernel changes.
// Leaves:  the reference's kernels without vectors or threads.
//===----------------------------------------------------------------------===//

#include "compiler/schedule/Schedule.h"
#include "compiler/schedule/PlanHost.h"
#include "compiler/schedule/PlanKernel.h"
#include "compiler/schedule/PlanLoops.h"
#include "compiler/schedule/gpu/PlanGpu.h"

using namespace mlir;

namespace pliant {

void schedule(Program &program, const Target &target) {
  program.module->getContext()->loadDialect<plan::PlanDialect>();
  if (target.gpu)
    gpu::planKernels(*program.module, target);
  for (auto function : program.module->getOps<func::FuncOp>()) {
    SizeAnalysis sizes;
    planScalarLoops(function, sizes);
    const bool runsOnCpu = !target.gpu || findPlan<plan::OnCpuAttr>(function);
    if (function.isPublic())
      planHost(function, sizes, target);
    else if (runsOnCpu && !program.isReference)
      planCpuKernel(function, sizes, target);
  }
}

} // namespace pliant
