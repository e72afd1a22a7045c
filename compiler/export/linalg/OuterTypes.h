//===- OuterTypes.h - The types of inputs and results ---------------------===//
// The core IR has a byte for each narrow number, and an axis for the two parts
// of a complex one. At the function's edge they get upstream's types. Unsigned
// integers stay signless, since arith takes no others.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/export/linalg/Writer.h"

namespace pliant::exported {

/// The type at the function's edge, for a tensor of `dtype` that the core IR has as `inner`.
mlir::RankedTensorType outerTypeOf(mlir::Type inner, DType dtype);

/// Writes an argument's conversion to `inner`.
mlir::Value convertInput(mlir::ImplicitLocOpBuilder &ops, mlir::Value input, mlir::Type inner,
                         DType dtype);
/// Writes the conversion to `outer` for a `result` of the core IR.
mlir::Value convertOutput(Writer &writer, mlir::Value result, mlir::Type outer, DType dtype);

} // namespace pliant::exported
