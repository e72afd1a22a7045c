//===- Inline.h - Computing an element where it is read -------------------===//
#pragma once

#include "compiler/ir/Ops.h"

namespace pliant {

/// Writes `producer`'s formula for the element that `load` reads just before it, under the load's
/// guard, and returns that element. Always sound; whether it pays is for the caller to say.
mlir::Value computeAt(ir::GenerateOp producer, ir::LoadOp load);

} // namespace pliant
