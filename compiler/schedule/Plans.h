//===- Plans.h - The scheduler's decisions, as attributes -----------------===//
// Plans.td describes each.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/schedule/TileKeywords.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

#include "compiler/schedule/Dialect.h.inc"
#include "compiler/schedule/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/schedule/Plans.h.inc"

namespace pliant {

/// Marks a loop that looks for a cancelled call at the start of each trip.
inline constexpr llvm::StringLiteral kPollsAttribute = "polls";
/// Marks a load whose guard is tested ahead of an interior stretch, and not in it.
inline constexpr llvm::StringLiteral kPeeledAttribute = "peeled";
/// Marks a load that a transposed bundle reads a square at a time.
inline constexpr llvm::StringLiteral kTransposedAttribute = "transposed";
/// Marks a gather whose lanes are likely to read close together, and which tests for that.
inline constexpr llvm::StringLiteral kNearAttribute = "near";

/// The plan of this kind that `op` has, or null.
template <typename Plan>
Plan findPlan(mlir::Operation *op) {
  return op->getAttrOfType<Plan>(Plan::getMnemonic());
}

/// The same where the scheduler always writes one.
template <typename Plan>
Plan planOf(mlir::Operation *op) {
  Plan found = findPlan<Plan>(op);
  assert(found && "the scheduler left this op without a plan");
  return found;
}

/// Gives `op` the plan that has these parameters.
template <typename Plan, typename... Parameters>
void setPlan(mlir::Operation *op, Parameters &&...parameters) {
  op->setAttr(Plan::getMnemonic(),
              Plan::get(op->getContext(), std::forward<Parameters>(parameters)...));
}

} // namespace pliant
