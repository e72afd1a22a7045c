//===- ReductionOps.cpp - Reductions, running totals and losses -----------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/RunTimeAxes.h"
#include "compiler/builder/ops/Scans.h"
#include "compiler/import/onnx/OpTable.h"

namespace pliant::onnx {

using AxesRef = llvm::ArrayRef<int64_t>;

static ReducedAxes keptAxes(Node &node) {
  return node.flag("keepdims", true) ? KeepDims : DropDims;
}

static Op::Import reducing(Tensor (*reduction)(const Tensor &, AxesRef, ReducedAxes)) {
  return [=](Node &node) {
    Tensor x = node.input(0);
    Sizes axes = node.list("axes", 1).value_or(Sizes());
    if (axes.empty() && !node.flag("noop_with_empty_axes"))
      axes = sizesOf(axesFrom(0, x));
    return reduceAt(x, axes, keptAxes(node), reduction);
  };
}

template <int P>
static Tensor norm(const Tensor &x, AxesRef axes, ReducedAxes keep) {
  return lpNorm(x, P, axes, keep);
}

static Tensor sumOfSquares(const Tensor &x, AxesRef axes, ReducedAxes keep) {
  Tensor wide = atLeastF32(x);
  return castLike(sum(wide * wide, axes, keep), x);
}

static Tensor logOfSum(const Tensor &x, AxesRef axes, ReducedAxes keep) {
  Tensor total = sum(atLeastF32(x), axes, keep);
  return castLike(log(isFloat(x.dtype()) ? total : cast(total, DType::F64)), x);
}

static Op::Import positionOf(Extremum which) {
  return [=](Node &node) {
    Tie tie = node.flag("select_last_index") ? Tie::Last : Tie::First;
    return argExtremum(node.input(0), node.attr("axis", 0), which, tie, keptAxes(node));
  };
}

/// Before opset 13, Softmax and its kin work on all axes from the given one on.
static Axes softmaxAxes(Node &node) {
  Tensor x = node.input(0);
  if (node.opset() >= 13)
    return {x.axis(node.attr("axis", -1))};
  return axesFrom(x.axis(node.attr("axis", 1)), x);
}

static Tensor hardmax(Node &node) {
  Tensor input = node.input(0);
  Axes axes = softmaxAxes(node);
  int64_t axis = axes.front();
  Shape shape = input.shape();
  Tensor x =
      axes.size() == 1
          ? input
          : reshape(input, inserted(firstOf(shape, axis), axis, product(after(shape, axis))));
  // An empty axis has no largest element, and no result that would need one.
  Shape none(x.rank(), 0), filler = replaced(none, axis, 1 - min(x.dim(axis), 1));
  Tensor winner =
      argExtremum(pad(x, none, filler, 0), axis, Extremum::Largest, Tie::First, KeepDims);
  return reshape(castLike(equal(iota(x.shape(), axis, DType::I64), winner), input), shape);
}

static Op::Import cumulative(Tensor (*total)(const Tensor &, int64_t, ScanOptions)) {
  return [=](Node &node) {
    ScanOptions options{.exclusive = node.flag("exclusive"), .reverse = node.flag("reverse")};
    return alongAxis(node.input(0), node.size(1),
                     [&](const Tensor &x, int64_t axis) { return total(x, axis, options); });
  };
}

/// `logProbabilities` is [batch, class, ...]. Inputs 1 and 2 are the labels and the class weights.
static Tensor negativeLogLikelihood(Node &node, const Tensor &logProbabilities) {
  Tensor x = atLeastF32(logProbabilities);
  Size classes = x.dim(1);
  Tensor labels = cast(requireShape(node.input(1), erased(x.shape(), 1), "the labels"), DType::I64);
  Tensor classWeights = node.has(2)
                            ? castLike(requireShape(node.input(2), {classes}, "the weights"), x)
                            : full({classes}, Scalar::integer(1, x.dtype()));
  Tensors terms = generateAll(labels.shape(), [&](const Index &i) -> Scalars {
    Scalar label = labels.at(i);
    Scalar counts =
        node.hasAttr("ignore_index") ? notEqual(label, node.attr<int64_t>("ignore_index")) : true;
    auto [at, valid] = resolveIndex(select(counts, label, 0), classes, BadIndex::Fail);
    Scalar weight = classWeights.atIf(counts & valid, {at});
    return {-x.atIf(counts & valid, inserted(i, 1, at)) * weight, weight};
  });

  enum class Total : uint8_t { Mean, Sum, None };
  auto total = node.choice<Total>(
      "reduction", {{"mean", Total::Mean}, {"sum", Total::Sum}, {"none", Total::None}});
  Tensor loss = total == Total::None ? terms[0] : sum(terms[0], axesFrom(0, labels));
  if (total == Total::Mean)
    loss = loss / sum(terms[1], axesFrom(0, labels));
  return castLike(loss, node.input(0));
}

static Tensors softmaxCrossEntropy(Node &node) {
  Tensor scores = node.input(0, MinRank{2});
  Tensor logProbabilities = logSoftmax(atLeastF32(scores), {1});
  return {negativeLogLikelihood(node, logProbabilities), castLike(logProbabilities, scores)};
}

Ops reductionOps() {
  return {
      {"ReduceSum", SinceOpset{1}, reducing(sum)},
      {"ReduceProd", SinceOpset{1}, reducing(prod)},
      {"ReduceMean", SinceOpset{1}, reducing(mean)},
      {"ReduceMax", SinceOpset{1}, reducing(largest)},
      {"ReduceMin", SinceOpset{1}, reducing(smallest)},
      {"ReduceL1", SinceOpset{1}, reducing(norm<1>)},
      {"ReduceL2", SinceOpset{1}, reducing(norm<2>)},
      {"ReduceSumSquare", SinceOpset{1}, reducing(sumOfSquares)},
      {"ReduceLogSum", SinceOpset{1}, reducing(logOfSum)},
      {"ReduceLogSumExp", SinceOpset{1}, reducing(logSumExp)},
      {"ArgMax", SinceOpset{1}, positionOf(Extremum::Largest)},
      {"ArgMin", SinceOpset{1}, positionOf(Extremum::Smallest)},
      {"Softmax", SinceOpset{1},
       [](Node &node) { return softmax(node.input(0), softmaxAxes(node)); }},
      {"LogSoftmax", SinceOpset{1},
       [](Node &node) { return logSoftmax(node.input(0), softmaxAxes(node)); }},
      {"Hardmax", SinceOpset{1}, hardmax},
      {"CumSum", SinceOpset{11}, cumulative(cumulativeSum)},
      {"CumProd", SinceOpset{26}, cumulative(cumulativeProduct)},
      {"LogCumSumExp", SinceOpset{29},
       [](Node &node) { return cumulativeLogSumExp(node.input(0), node.attr("axis", 0)); }},
      {"NegativeLogLikelihoodLoss", SinceOpset{12},
       [](Node &node) { return negativeLogLikelihood(node, node.input(0, MinRank{2})); }},
      {"SoftmaxCrossEntropyLoss", SinceOpset{12}, softmaxCrossEntropy},
  };
}

} // namespace pliant::onnx
