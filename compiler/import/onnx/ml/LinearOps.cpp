//===- LinearOps.cpp - Linear models and support vector machines ----------===//
// They compute in f32, whatever their input is.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/SupportVectors.h"
#include "compiler/import/onnx/ml/Domain.h"
#include "compiler/import/onnx/ml/Scores.h"

namespace pliant::onnx::ml {

/// An attribute that must be a list of `count` floats, as a vector.
static Tensor floatsOf(Node &node, llvm::StringRef name, int64_t count) {
  requireCount(name, node.attr<Floats>(name).size(), count);
  return floatsOf(node, name);
}

/// The products of each row with `count` rows of coefficients.
static Tensor weighted(Node &node, int64_t count) {
  return similarities(cast(rowsOf(node), DType::F32), matrixOf(node, "coefficients", count), {});
}

static Tensor linearScores(Node &node, int64_t count) {
  const Tensor scores = weighted(node, count);
  return node.attrOr("intercepts", Floats()).empty() ? scores
                                                     : scores + floatsOf(node, "intercepts", count);
}

static Tensor linearRegressor(Node &node) {
  return transformed(linearScores(node, node.positive("targets", 1)), transformOf(node));
}

static Tensors linearClassifier(Node &node) {
  // How the model was trained shows in its transform.
  node.flag("multi_class");
  const Tensor labels = labelsOf(node, "classlabels_ints");
  const int64_t classes = std::ssize(node.attr<Axes>("classlabels_ints"));
  const int64_t intercepts = std::ssize(node.attrOr("intercepts", Floats()));
  const Tensor scores = linearScores(node, intercepts > 0 ? intercepts : classes);
  if (intercepts == 1 && classes == 2)
    return {binaryLabel(scores, 0, labels),
            scoresOfBoth(scores, Evidence::Probability, transformOf(node))};
  return {bestLabel(scores, labels), transformed(scores, transformOf(node))};
}

static Similarity similarityOf(Node &node) {
  using enum Similarity::Kind;
  const auto kind = node.choice<Similarity::Kind>(
      "kernel_type",
      {{"LINEAR", Linear}, {"POLY", Polynomial}, {"RBF", Radial}, {"SIGMOID", Sigmoid}});
  const Floats parameters = node.attrOr("kernel_params", Floats());
  if (parameters.empty())
    return {kind};
  requireCount("kernel_params", parameters.size(), 3);
  return {kind, parameters[0], parameters[1], parameters[2]};
}

/// The kernel function of each row with each of `count` support vectors. A machine with none is a
/// linear model, and this gives its `scores` instead, without the intercept.
static Tensor supportOf(Node &node, int64_t count, int64_t scores) {
  const Similarity similarity = similarityOf(node);
  if (count > 0)
    return similarities(cast(rowsOf(node), DType::F32), matrixOf(node, "support_vectors", count),
                        similarity);
  requireCount("support_vectors", node.attrOr("support_vectors", Floats()).size(), 0);
  return weighted(node, scores);
}

static Tensor svmRegressor(Node &node) {
  const int64_t count = node.attr("n_supports", 0) == 0 ? 0 : node.positive("n_supports");
  Tensor score = supportOf(node, count, 1);
  if (count > 0)
    score = matmul(score, unsqueeze(floatsOf(node, "coefficients", count), {1}));
  score = score + floatsOf(node, "rho", 1);
  if (node.flag("one_class"))
    score = cast(select(score > 0, 1.0, -1.0), DType::F32);
  return transformed(score, transformOf(node));
}

/// Platt's sigmoid of each decision, kept away from 0 and 1 as in libsvm.
static Tensor chancesOf(Node &node, const Tensor &decisions, int64_t pairs) {
  constexpr double kLeast = 1e-7;
  const Tensor logits =
      decisions * floatsOf(node, "prob_a", pairs) + floatsOf(node, "prob_b", pairs);
  return clamp(sigmoid(-logits), kLeast, 1 - kLeast);
}

/// The scores are the probabilities of the classes if the model has them, and else the decisions.
static Tensors svmClassifier(Node &node) {
  const Tensor labels = labelsOf(node, "classlabels_ints");
  const int64_t classes = std::ssize(node.attr<Axes>("classlabels_ints"));
  const Transform transform = transformOf(node);
  const bool hasChances =
      node.attrOr("prob_a", Floats()).size() + node.attrOr("prob_b", Floats()).size() > 0;
  const Axes counts = node.attrOr("vectors_per_class", Axes()).empty()
                          ? Axes()
                          : node.ints("vectors_per_class", classes, 0, 0);
  const int64_t vectors = llvm::sum_of(counts), pairs = classes * (classes - 1) / 2;
  const Tensor support = supportOf(node, vectors, classes);
  if (vectors == 0) {
    const Tensor scores = support + floatsOf(node, "rho", 1);
    return {bestLabel(scores, labels), transformed(scores, transform)};
  }

  const Tensor intercepts = floatsOf(node, "rho", pairs);
  const Tensor coefficients = matrixOf(node, "coefficients", classes - 1);
  requireCount("coefficients", node.attr<Floats>("coefficients").size(), (classes - 1) * vectors);
  const Tensor decisions = pairDecisions(support, coefficients, counts) + intercepts;
  const Tensor label = bestLabel(countWins(decisions, classes), labels);
  if (hasChances)
    return {label,
            transformed(coupleChances(chancesOf(node, decisions, pairs), classes), transform)};
  if (classes > 2)
    return {label, transformed(decisions, transform)};
  const Evidence evidence = transform == Transform::None ? Evidence::Margin : Evidence::Probability;
  return {label, scoresOfBoth(decisions, evidence, transform)};
}

Ops linearOps() {
  return {
      {"ai.onnx.ml.LinearClassifier", kAlways, linearClassifier},
      {"ai.onnx.ml.LinearRegressor", kAlways, linearRegressor},
      {"ai.onnx.ml.SVMClassifier", kAlways, svmClassifier},
      {"ai.onnx.ml.SVMRegressor", kAlways, svmRegressor},
  };
}

} // namespace pliant::onnx::ml
