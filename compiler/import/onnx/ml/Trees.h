//===- Trees.h - The attributes that list a forest's nodes ----------------===//
#pragma once

#include "compiler/builder/ops/Forest.h"
#include "compiler/import/onnx/Node.h"

namespace pliant::onnx::ml {

/// Adds the trees of a TreeEnsembleClassifier or a TreeEnsembleRegressor, whose nodes go by a
/// tree's id and their own. The attributes of the weights begin with `prefix`.
void readTreesById(Node &node, const std::string &prefix, Forest &forest);

/// Adds those of a TreeEnsemble, whose branches and leaves go by their places in two lists.
void readTreesByPlace(Node &node, Forest &forest);

} // namespace pliant::onnx::ml
