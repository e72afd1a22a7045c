//===- Schedule.h - Deciding how a program is computed --------------------===//
// These passes decide by the cost model in compiler/target, and write what they
// decide into the IR. Plans.td says how to read it.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/ir/Program.h"
#include "compiler/target/Target.h"

namespace pliant {

/// Comes before fusion, as an algorithm brings formulas of its own.
void chooseAlgorithms(Program &program, const Target &target);
/// Once the layouts are chosen: makes attention one stage.
void fuseAttention(Program &program, const Target &target);
/// For a GPU: stores each weight of a contraction in the order in which tiles read it.
void orderWeights(Program &program, const Target &target);
/// Cuts a fold into blocks of terms, where its stage would read memory badly or have no threads.
void splitFolds(Program &program, const Target &target);
/// All other decisions, once the kernels are final.
void schedule(Program &program, const Target &target);

} // namespace pliant
