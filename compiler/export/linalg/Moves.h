//===- Moves.h - Formulas that only move elements -------------------------===//
#pragma once

#include "compiler/export/linalg/Nest.h"

namespace pliant::exported {

/// Writes the tensor that has `element` in each trip of `nest`, in the `stored` type, if that is a
/// fill, a view, a transpose, a broadcast or a concatenation of those.
std::optional<Shaped> writeMove(const Nest &nest, mlir::Value element, mlir::Type stored);

} // namespace pliant::exported
