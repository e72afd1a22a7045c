//===- Schema.h - What ONNX lets a node have ------------------------------===//
#pragma once

#include "compiler/import/onnx/Model.h"

namespace pliant::onnx {

/// Throws an error if the import of `use` has passed over something that its operator does not have
/// at that opset, such as a misspelled attribute. What it does have may rightly be without effect,
/// and what was read is honoured, even if it belongs to another opset. Of an operator that ONNX
/// does not define, everything must have been read.
void requireNothingDropped(const NodeDefinition &node, const Node &use);

} // namespace pliant::onnx
