//===- RaggedMask.h - A `ragged_dot`, as JAX spells it out for a CPU ------===//
// JAX copies the left operand for each group, with zeros outside that group's rows,
// and then also sums over the groups:
//
//   starts = concatenate(0, ends[:-1])
//   masked[g,i,k] = starts[g] <= i and i < ends[g] ? x[i,k] : 0
//
// As written, that is as many times the work as there are groups.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/GroupedProducts.h"
#include "compiler/import/mlir/Node.h"

namespace pliant::text::hlo {

/// The groups on an axis of `x`, if `value` is masked so.
std::optional<Groups> groupsMasking(mlir::Value value, Walker &walker);

} // namespace pliant::text::hlo
