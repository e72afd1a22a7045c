//===- PlanHost.h - How the host allocates and launches -------------------===//
#pragma once

#include "compiler/ir/SizeAnalysis.h"
#include "compiler/target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

/// Decides which buffers of a public function are on the stack, when its launches are idle, and how
/// it is cut into shorter functions.
void planHost(mlir::func::FuncOp host, SizeAnalysis &sizes, const Target &target);

/// The second of those: see IdleLaunches.cpp.
void planIdleLaunches(mlir::func::FuncOp host, SizeAnalysis &sizes);

} // namespace pliant
