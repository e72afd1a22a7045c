//===- PlanKernel.h - How a kernel runs on the CPU ------------------------===//
#pragma once

#include "compiler/ir/SizeAnalysis.h"
#include "compiler/target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

/// Plans each stage of `kernel`, and how threads share them.
void planCpuKernel(mlir::func::FuncOp kernel, SizeAnalysis &sizes, const Target &target);

} // namespace pliant
