//===- PlanGpu.h - How kernels run on a GPU -------------------------------===//
#pragma once

#include "compiler/target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant::gpu {

/// May add twins of kernels.
void planKernels(mlir::ModuleOp module, const Target &target);

} // namespace pliant::gpu
