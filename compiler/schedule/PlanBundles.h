//===- PlanBundles.h - A second loop inside the trips of the inner one ----===//
#pragma once

#include "compiler/analysis/Stages.h"
#include "compiler/target/Target.h"

namespace pliant {

/// Gives a kernel's only stage a bundle and the sweep for it, if one suits it.
bool planBundle(mlir::Operation *stage, SizeAnalysis &sizes, const Target &target);

} // namespace pliant
