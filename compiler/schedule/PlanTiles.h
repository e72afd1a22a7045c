//===- PlanTiles.h - Plan a contraction for the CPU's tile kernels --------===//
#pragma once

#include "compiler/ir/Contraction.h"
#include "compiler/target/Target.h"

namespace pliant {

/// Gives the op its `tiles` plan. Throws a CompileError if the target has no kernel for its sums.
void planTiles(const Contraction &contraction, SizeAnalysis &sizes, const Target &target);

} // namespace pliant
