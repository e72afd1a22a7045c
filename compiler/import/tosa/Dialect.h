//===- Dialect.h - What the rows of TOSA's ops share ----------------------===//
// MLIR parses and verifies TOSA, and each op then has a row that calls the builder.
// MLIR's own lowering to linalg is of no use here. It needs static sizes for average
// pools, resizes and transposed convolutions, and constants for all shapes.
//
// A row cannot count on a rank, since a type may have none.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/FixedPoint.h"
#include "compiler/import/mlir/OpTable.h"

namespace pliant::text::tosa {

// The families, each in the file of its name.
Ops elementwiseOps();
Ops layoutOps();
Ops reductionOps();
Ops shapeOps();
Ops windowOps();

// What an op's enumerations say.
bool ignoresNaN(const Node &node);
bool isBilinear(const Node &node);
Roundings roundingsOf(const Node &node);

/// An operand of one element. Checks that it is 0 if it is a float.
Scalar zeroPoint(const Node &node, int64_t operand);
/// The operand `codes` less its zero point, the operand `zero`. That widens an integer to i32.
Tensor centeredOperand(const Node &node, int64_t codes, int64_t zero);
/// An operand of the type `!tosa.shape`, which must have `count` sizes.
Sizes shapeOperand(const Node &node, int64_t operand, int64_t count);

} // namespace pliant::text::tosa
