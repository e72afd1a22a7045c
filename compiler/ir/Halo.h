//===- Halo.h - The rows of a tensor that a strip of windows reads --------===//
#pragma once

#include "compiler/ir/Queries.h"

namespace pliant {

/// The reader's row `h` needs `rows` of the producer's, from `stride * h + first` on. Rows are
/// along the last of the `axes` leading axes of both, and the others are shared.
struct Halo {
  size_t axes;
  int64_t stride, first, rows;
};

/// Nothing unless one load in a fold of `reader` is all that uses `producer`, and slides so.
std::optional<Halo> haloOf(ir::GenerateOp producer, ir::GenerateOp reader);

} // namespace pliant
