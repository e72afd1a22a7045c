//===- Scores.cpp - From a model's raw scores to its outputs --------------===//
#include "compiler/import/onnx/ml/Scores.h"

#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Reductions.h"
#include "compiler/builder/ops/Special.h"
#include "compiler/import/onnx/ml/Domain.h"

#include <numbers>

namespace pliant::onnx::ml {

Transform transformOf(Node &node) {
  using enum Transform;
  return node.choice<Transform>("post_transform", {{"NONE", None},
                                                   {"SOFTMAX", Softmax},
                                                   {"LOGISTIC", Logistic},
                                                   {"SOFTMAX_ZERO", SoftmaxZero},
                                                   {"PROBIT", Probit}});
}

/// The softmax of the scores that are not 0, which is to within ONNX Runtime's 1e-7.
static Tensor softmaxOfNonzero(const Tensor &scores) {
  return softmax(select(abs(scores) <= 1e-7, Scalar::lowest(scores.dtype()), scores), {1});
}

static Scalar probit(Scalar p) { return std::numbers::sqrt2 * inverseErf(2 * p - 1); }

Tensor transformed(const Tensor &scores, Transform transform) {
  if (transform == Transform::Probit)
    return map(probit, scores);
  if (transform == Transform::None || scores.dim(1) == 1)
    return scores;
  if (transform == Transform::Logistic)
    return sigmoid(scores);
  return transform == Transform::Softmax ? softmax(scores, {1}) : softmaxOfNonzero(scores);
}

Tensor scoresOfBoth(const Tensor &score, Evidence evidence, Transform transform) {
  const bool isMargin = evidence == Evidence::Margin || transform == Transform::Logistic;
  const Tensor both = concat({isMargin ? -score : 1 - score, score}, 1);
  // ONNX Runtime takes no softmax of these.
  const bool isElementwise = transform == Transform::Logistic || transform == Transform::Probit;
  return isElementwise ? transformed(both, transform) : both;
}

Tensor labelsOf(Node &node, llvm::StringRef name) {
  // Strings among the labels were refused before any import.
  node.attrOr("classlabels_strings", Strings());
  if (node.attr<Axes>(name).empty())
    invalid("attribute '{0}' has no labels", name);
  return integersOf(node, name);
}

Tensor bestLabel(const Tensor &scores, const Tensor &labels) {
  requireEqual(scores.dim(1), labels.dim(0), "it has scores for {0} classes, but {1} labels");
  const Tensor best = argExtremum(scores, 1, Extremum::Largest, Tie::First, DropDims);
  return map([&](Scalar place) { return labels.at(place.size()); }, best);
}

Tensor binaryLabel(const Tensor &score, double threshold, const Tensor &labels) {
  return select(pick(score, 1, 0) > threshold, labels.at({1}), labels.at({0}));
}

} // namespace pliant::onnx::ml
