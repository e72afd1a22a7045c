//===- Queries.h - What passes and back ends ask about formulas -----------===//
#pragma once

#include "compiler/ir/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SetVector.h"

namespace pliant {

using Ops = llvm::SmallVector<mlir::Operation *>;

/// All formulas of `root`, producers first.
llvm::SmallVector<ir::GenerateOp> formulasOf(mlir::Operation *root);

/// Everything inside `scope` that `root` is computed from, and the values from outside it that
/// those use.
llvm::SetVector<mlir::Value> sourcesOf(mlir::Value root, mlir::Operation *scope);

/// Whether one of `values` is among those.
bool dependsOn(mlir::Value root, mlir::ValueRange values, mlir::Operation *scope);

/// The values from outside `op` that it uses, in its regions too.
llvm::SetVector<mlir::Value> inputsOf(mlir::Operation *op);
/// If `op` is a formula's load from a matrix, and data chooses one of its two indices: that axis.
std::optional<unsigned> lookUpAxisOf(mlir::Operation *op);
/// Whether `op` can be computed ahead of time if its inputs can.
bool isFoldable(mlir::Operation *op);
/// Whether `value` is seen to be the same in every call: a weight, or a few steps from weights.
bool isMadeOfWeights(mlir::Value value);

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

/// Whether `op` is or holds a `pliant.reduce`, a `pliant.contract` or a `pliant.attend`.
inline bool holdsFold(mlir::Operation *op) {
  return holds<ir::ReduceOp, ir::ContractOp, ir::AttendOp>(op);
}
/// How many ops `op` is made of, itself included.
int64_t countOps(mlir::Operation *op);
/// Whether `op` is a function of the C library, which takes a lane at a time.
bool needsLibrary(mlir::Operation *op);
/// If it is, and is only the first choice of a select, and so seldom needed: that select.
mlir::arith::SelectOp selectOfFallback(mlir::Operation *op);

/// Marks an `scf.for` from 0 whose trips touch different elements, and so may be lanes of a vector.
inline constexpr llvm::StringLiteral kIndependentAttribute = "independent";

/// Whether the f32 `value` is seen to be a number of the 16-bit type `narrow`, provided that the
/// tensors and the running values that it comes from are.
bool isRoundedTo(mlir::Value value, mlir::Type narrow);

/// The associative op by which a fold's running value `number` takes in a term, if nothing else
/// looks at that value. Its terms may then be taken in any order.
mlir::Operation *combinerOf(ir::ReduceOp reduce, size_t number);
/// That op for each running value. Empty if any has none.
Ops combinersOf(ir::ReduceOp reduce);
/// The term, if there is such an op.
mlir::Value termOf(ir::ReduceOp reduce, size_t number);
/// The term, if that op is an addition of floats.
mlir::Value termOfSum(ir::ReduceOp reduce, size_t number);
/// That term, if it is a product that each step computes.
mlir::arith::MulFOp productInSum(ir::ReduceOp reduce, size_t number);

/// The extents of the loops of a formula, an update or a fold, whose body takes their index first.
mlir::ValueRange extentsOf(mlir::Operation *op);
/// The axes of `stage` whose size is not the constant 1.
llvm::SmallVector<int64_t> spanningAxes(ir::GenerateOp stage);

} // namespace pliant
