//===- GroupedProducts.h - Products whose rows have their own matrices ----===//
// Neighbouring rows that pick the same matrix run as one product, and a matrix that
// no row picks is not read.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/Products.h"

namespace pliant {

/// Whether the rows that pick the same matrix are neighbours. If not, the compiler makes them so.
enum class Picks : uint8_t { InOrder, Mixed };

/// Inside a formula: `number`, as the pick of ir/Pick.h among `count` matrices. The caller makes
/// sure that there is one. A number that is out of range gives the nearest.
Size pickAmong(const Size &number, const Size &count, Picks order);

/// Consecutive ranges of one axis of a product's left operand.
struct Groups {
  int64_t axis;
  /// Integers, [group] or [batch..., group]: where each ends and the next starts. They are checked
  /// not to fall, from 0 on. Those past the end of the axis stand for that.
  Tensor ends;
};

/// `contract`, where the groups are ranges of rows, and each has its own place on `matrixAxis` of
/// `b`. Rows after the last group give zeros.
Tensor contractGroupsOfRows(const Tensor &a, const Tensor &b, const AxisPairs &contracted,
                            const AxisPairs &batch, const Groups &groups, int64_t matrixAxis,
                            DType dtype);

/// `contract`, where the groups are ranges of terms. The result has a first axis for them.
Tensor contractGroupsOfTerms(const Tensor &a, const Tensor &b, const AxisPairs &contracted,
                             const AxisPairs &batch, const Groups &groups, DType dtype);

} // namespace pliant
