//===- Scores.h - From a model's raw scores to its outputs ----------------===//
// Scores are [rows, classes or targets].
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/onnx/Node.h"

namespace pliant::onnx::ml {

enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

/// The attribute 'post_transform', as a string.
Transform transformOf(Node &node);
/// As in ONNX Runtime, only `Probit` changes a score that is alone in its row.
Tensor transformed(const Tensor &scores, Transform transform);

/// What the only score of a binary classifier is. It speaks for the second class.
enum class Evidence : uint8_t { Probability, Margin };
/// The transformed scores of both classes, from that one.
Tensor scoresOfBoth(const Tensor &score, Evidence evidence, Transform transform);

/// The vector of a classifier's labels, from the attribute `name`. There is at least one.
Tensor labelsOf(Node &node, llvm::StringRef name);
/// For each row, the label of the first class that has the highest score.
Tensor bestLabel(const Tensor &scores, const Tensor &labels);
/// For each row, the second label if its only score is above `threshold`, or else the first.
Tensor binaryLabel(const Tensor &score, double threshold, const Tensor &labels);

} // namespace pliant::onnx::ml
