//===- Statements.h - Branches, loops and updates -------------------------===//
#pragma once

#include "compiler/export/linalg/Writer.h"

namespace pliant::exported {

/// Writes `op` if it is an op of `scf`, a fold that is no linalg op, or a part of an update.
/// Returns whether it is.
bool writeStatement(Writer &writer, mlir::Operation *op);

} // namespace pliant::exported
