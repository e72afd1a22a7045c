//===- TreeOps.cpp - Ensembles of decision trees --------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Tables.h"
#include "compiler/import/onnx/ml/Domain.h"
#include "compiler/import/onnx/ml/Scores.h"
#include "compiler/import/onnx/ml/Trees.h"

namespace pliant::onnx::ml {

static DType precisionFor(const Tensor &x) {
  return x.dtype() == DType::F64 ? DType::F64 : DType::F32;
}

/// The scores of the two older operators, with their `base` values, which may be none.
static Tensor scoresById(Node &node, const std::string &prefix, int64_t targets,
                         Aggregate aggregate, const Floats &base) {
  const Tensor x = rowsOf(node);
  Forest forest(precisionFor(x), targets, aggregate);
  readTreesById(node, prefix, forest);
  const Tensor scores = forest.evaluate(x);
  if (base.empty())
    return scores;
  requireCount("base_values", base.size(), targets);
  return scores + floatTable(base, {targets}, scores.dtype());
}

static Tensor treeEnsembleRegressor(Node &node) {
  using enum Aggregate;
  const auto aggregate = node.choice<Aggregate>(
      "aggregate_function", {{"SUM", Sum}, {"AVERAGE", Mean}, {"MIN", Min}, {"MAX", Max}});
  const Tensor scores = scoresById(node, "target", node.positive("n_targets"), aggregate,
                                   numbersOf(node, "base_values"));
  return cast(transformed(scores, transformOf(node)), DType::F32);
}

/// Exporters give a binary classifier weights only for class 0, although they speak for the second
/// label. If none is negative, they add up to its probability.
static Tensors treeEnsembleClassifier(Node &node) {
  const Tensor labels = labelsOf(node, "classlabels_int64s");
  const int64_t classes = std::ssize(node.attr<Axes>("classlabels_int64s"));
  const Transform transform = transformOf(node);
  const auto &voted = node.attr<Axes>("class_ids");
  Floats base = numbersOf(node, "base_values");
  if (classes != 2 || voted.empty() || !llvm::all_equal(voted)) {
    if (classes == 2 && base.size() == 1)
      base.push_back(0);
    const Tensor scores = scoresById(node, "class", classes, Aggregate::Sum, base);
    return {bestLabel(scores, labels), cast(transformed(scores, transform), DType::F32)};
  }

  const bool hasOneScore = voted.front() == 0 && base.size() < 2;
  const Tensor scores = scoresById(node, "class", hasOneScore ? 1 : 2, Aggregate::Sum, base);
  const bool isMargin =
      llvm::any_of(numbersOf(node, "class_weights"), [](double weight) { return weight < 0; });
  const Evidence evidence = isMargin ? Evidence::Margin : Evidence::Probability;
  const Tensor both =
      hasOneScore ? scoresOfBoth(scores, evidence, transform) : transformed(scores, transform);
  return {binaryLabel(narrow(scores, 1, voted.front() == 0 ? 0 : 1, 1), isMargin ? 0 : 0.5, labels),
          cast(both, DType::F32)};
}

/// The meaning of an attribute that numbers its `options`.
template <typename T>
static T numbered(Node &node, llvm::StringRef name, int fallback, llvm::ArrayRef<T> options) {
  const int64_t number = node.attr(name, fallback);
  if (number < 0 || number >= std::ssize(options))
    invalid("attribute '{0}' is {1}, but must be from 0 to {2}", name, number, options.size() - 1);
  return options[number];
}

static Tensor treeEnsemble(Node &node) {
  using enum Aggregate;
  using enum Transform;
  const Tensor x = requireFloats(rowsOf(node), "input 0");
  Forest forest(precisionFor(x), node.positive("n_targets"),
                numbered<Aggregate>(node, "aggregate_function", 1, {Mean, Sum, Min, Max}));
  readTreesByPlace(node, forest);
  const auto transform = numbered<Transform>(node, "post_transform", 0,
                                             {None, Softmax, Logistic, SoftmaxZero, Probit});
  return castLike(transformed(forest.evaluate(x), transform), x);
}

Ops treeOps() {
  return {
      {"ai.onnx.ml.TreeEnsemble", kAlways, treeEnsemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", kAlways, treeEnsembleClassifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", kAlways, treeEnsembleRegressor},
  };
}

} // namespace pliant::onnx::ml
