//===- PlanAttention.h - How attention runs on a CPU ----------------------===//
#pragma once

#include "compiler/analysis/Attention.h"
#include "compiler/target/Target.h"

namespace pliant {

/// Gives the `pliant.attend` its `bands`.
void planAttention(const AttentionLoops &loops, SizeAnalysis &sizes, const Target &target);

} // namespace pliant
