//===- Attention.h - Hand attention to its kernel -------------------------===//
#pragma once

#include "compiler/analysis/Attention.h"
#include "compiler/codegen/cpu/Kernel.h"

namespace pliant::cpu {

/// Runs the whole stage of `attend`, on the call's threads.
void runAttention(TaskEmitter &emitter, ir::AttendOp attend);

} // namespace pliant::cpu
