//===- Inline.h - Computing an element where it is read -------------------===//
#pragma once

#include "compiler/ir/Ops.h"

namespace pliant {

/// Writes `producer`'s formula for the element that `load` reads just before it, under the load's
/// guard, and returns that element. Always sound; whether it pays is for the caller to say.
mlir::Value computeAt(ir::GenerateOp producer, ir::LoadOp load);

/// Puts that element in the place of `load`.
void inlineAt(ir::GenerateOp producer, ir::LoadOp load);

/// Does that for each load from `producer`, unless a loop has updated what it reads by then.
void inlineIntoReaders(ir::GenerateOp producer);

/// The tensor that `view` copies whole and in order, if it does.
mlir::Value copiedBy(ir::GenerateOp view);

} // namespace pliant
