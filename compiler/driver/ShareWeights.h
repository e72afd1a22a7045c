//===- ShareWeights.h - Give equal weights one number ---------------------===//
#pragma once

#include "compiler/ir/Program.h"

namespace pliant {

/// For the model's own weights, before anything is derived from them.
void shareWeights(Program &program);

/// For what folding and packing have made. Those are computed to be compared, and again to be
/// written, so this looks only where it can gain: between functions, and between a factor and a
/// table.
void shareDerivedWeights(Program &program);

} // namespace pliant
