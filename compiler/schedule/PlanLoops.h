//===- PlanLoops.h - Vectors, unrolling, peeling and long sums ------------===//
#pragma once

#include "compiler/analysis/Stages.h"
#include "compiler/schedule/Plans.h"
#include "compiler/target/Target.h"

namespace pliant {

/// Plans each fold of `function` as scalar loops, and marks the loops that have to poll.
void planScalarLoops(mlir::func::FuncOp function, SizeAnalysis &sizes);

/// Whether the inner loop of `nest` should have the vector, rather than a fold in it or nothing.
bool suitsVector(const Nest &nest, SizeAnalysis &sizes);

/// Plans the loops of `nest`, which lies in `op`, for a CPU. Where it gets no vector, the folds in
/// it may.
plan::SweepAttr planSweep(mlir::Operation *op, const Nest &nest, SizeAnalysis &sizes,
                          const Target &target);

} // namespace pliant
