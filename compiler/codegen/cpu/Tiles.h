//===- Tiles.h - Hand a contraction to the tile kernels -------------------===//
#pragma once

#include "compiler/codegen/cpu/Kernel.h"

namespace pliant::cpu {

/// Runs all of `contraction`, on the call's threads.
void runTiles(TaskEmitter &emitter, const Contraction &contraction);

/// Runs the rows [begin, end) of its whole batch on this thread, in `kernels::kWorkspaceBytes`.
void runTilesOnRows(TaskEmitter &emitter, const Contraction &contraction, Register begin,
                    Register end, Register workspace);

} // namespace pliant::cpu
