//===- InPlace.h - Keeping a loop's updates in place ----------------------===//
#pragma once

#include "compiler/ir/Ops.h"

namespace pliant {

/// Whether `formula`, if it ran as late as `place`, would read memory that a loop has updated by
/// then. The update would have to copy all of it, on every trip.
bool readsWhatIsUpdatedBefore(ir::GenerateOp formula, mlir::Operation *place);

} // namespace pliant
