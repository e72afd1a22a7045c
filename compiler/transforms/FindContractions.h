//===- FindContractions.h - Making and keeping `pliant.contract` ----------===//
#pragma once

#include "compiler/ir/Ops.h"

namespace pliant {

/// What `findContractions` does for one formula. For a pass that writes new ones.
void findContraction(ir::GenerateOp stage);

/// Sorts the axes of `sum` again, and picks which factor is B, after its formulas have been put
/// under another index or have come to read a weight. If tiles no longer suit it, as when only its
/// diagonal is read, it is expanded.
void canonicalize(ir::ContractOp sum);

/// Replaces `sum` with the `pliant.reduce` that it stands for.
void expand(ir::ContractOp sum);

} // namespace pliant
