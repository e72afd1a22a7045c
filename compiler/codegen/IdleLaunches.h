//===- IdleLaunches.h - When a kernel has nothing to do -------------------===//
// A tensor of 2^40 x 0 elements has many rows, and a kernel would visit each.
// So the host skips a launch whose results are empty, or are read only by
// launches that it skips, like the maximum of each row in a softmax.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/ir/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

/// For each launch, sizes that are known by then. If one of them is 0, the launch is idle.
using IdleLaunches = llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Value, 4>>;

IdleLaunches findIdleLaunches(mlir::func::FuncOp host);

} // namespace pliant
