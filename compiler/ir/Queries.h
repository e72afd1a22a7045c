//===- Queries.h - What passes and back ends ask about formulas -----------===//
#pragma once

#include "compiler/ir/Ops.h"

#include "llvm/ADT/SetVector.h"

namespace pliant {

/// All formulas of `root`, producers first.
llvm::SmallVector<ir::GenerateOp> formulasOf(mlir::Operation *root);

/// Everything inside `scope` that `root` is computed from, and the values from outside it that
/// those use.
llvm::SetVector<mlir::Value> sourcesOf(mlir::Value root, mlir::Operation *scope);

/// Whether `op` holds an op of one of these kinds, at any depth.
template <typename... Kinds>
bool holds(mlir::Operation *op) {
  return op
      ->walk([](mlir::Operation *inner) {
        return mlir::isa<Kinds...>(inner) ? mlir::WalkResult::interrupt()
                                          : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether the f32 `value` is seen to be a number of the 16-bit type `narrow`, provided that the
/// tensors and the running values that it comes from are.
bool isRoundedTo(mlir::Value value, mlir::Type narrow);

/// Whether a fold's running value number `number` is a sum of floats, and is used for nothing else.
bool isFloatSum(ir::ReduceOp reduce, size_t number);

/// The axes of `stage` whose size is not the constant 1.
llvm::SmallVector<int64_t> spanningAxes(ir::GenerateOp stage);

} // namespace pliant
