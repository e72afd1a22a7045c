//===- LinalgExt.h - The ops of tm_tensor and iree_linalg_ext -------------===//
// An op's operands are its inputs, and then one output for each result, which
// gives that result's shape and its elements before the op.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/mlir/OpTable.h"

namespace pliant::text::upstream {

/// Checks that it has `outputs` results, and from `fewest` to `most` inputs. `trailing` operands
/// follow the outputs.
int64_t countInputs(const Node &node, int64_t fewest, int64_t most, int64_t outputs,
                    int64_t trailing = 0);
/// What the op's body gives for `arguments`, which must be one real number.
Scalar evaluateBody(const Node &node, llvm::ArrayRef<Scalar> arguments);
/// A mask of integers as bools. Only the lowest bit of each counts.
Tensor lowestBits(const Tensor &mask);

// LinalgExtAttention.cpp
Results torchAttention(const Node &node);
Results ireeAttention(const Node &node);

// LinalgExtSorts.cpp
Results sortByBody(const Node &node);
Results topKByBody(const Node &node);
Results argCompare(const Node &node);

} // namespace pliant::text::upstream
