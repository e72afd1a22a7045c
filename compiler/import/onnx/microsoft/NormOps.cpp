//===- NormOps.cpp - Normalizations, with the sums before them ------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/Quantization.h"
#include "compiler/import/onnx/microsoft/Domain.h"

namespace pliant::onnx::microsoft {

/// That of the operators made for BERT.
static constexpr double kBertEpsilon = 1e-12;

/// A vector for the last axis of `y`, in its dtype.
static Tensor perFeature(const Tensor &values, const Tensor &y, const std::string &what) {
  return castLike(requireShape(values, {y.dim(-1)}, what), y);
}

//===----------------------------------------------------------------------===//
// Layer norms
//===----------------------------------------------------------------------===//

/// Input 0, the skipped input 1 and the optional input `bias`.
static Tensor skipSum(Node &node, size_t bias) {
  Tensor x = atLeastF32(requireFloats(node.input(0, MinRank{2}), "the input"));
  Tensor skip = node.input(1, MinRank{2});
  // Only the batch broadcasts, and saying so keeps the choice out of the loops over a row.
  Shape shape = joined({firstOf(skip.shape(), skip.rank() - 2), after(x.shape(), x.rank() - 2)});
  skip = broadcastTo(requireShape(skip, shape, "the skipped input"), x.shape());
  return plusBias(node, bias, x + castLike(skip, x));
}

static Tensors skipLayerNorm(Node &node) {
  Tensor x = skipSum(node, 4);
  double epsilon = node.attr("epsilon", kBertEpsilon);
  Moments statistics = moments(x, {-1});
  Tensor y = standardize(x, statistics, epsilon) * perFeature(node.input(2), x, "the scale");
  return {castLike(plusBias(node, 3, y), node.input(0)), cast(statistics.mean, DType::F32),
          cast(rsqrt(statistics.variance + epsilon), DType::F32), castLike(x, node.input(0))};
}

/// What `rmsNormalize` multiplies by, which is an output for training.
static Tensor inverseRms(const Tensor &x, const Axes &axes, double epsilon) {
  Tensor wide = atLeastF32(x);
  return cast(rsqrt(mean(wide * wide, axes, KeepDims) + epsilon), DType::F32);
}

static Tensors skipSimplifiedLayerNorm(Node &node) {
  Tensor x = skipSum(node, 3);
  double epsilon = node.attr("epsilon", kBertEpsilon);
  Tensor y = rmsNormalize(x, {-1}, epsilon) * perFeature(node.input(2), x, "the scale");
  Tensor inverse = inverseRms(x, {-1}, epsilon);
  return {castLike(y, node.input(0)), zeros(inverse.shape(), DType::F32), inverse,
          castLike(x, node.input(0))};
}

static Tensors simplifiedLayerNorm(Node &node) {
  Tensor x = node.input(0), y = asStandard("RMSNormalization", node);
  return {y, inverseRms(x, axesFrom(x.axis(node.attr("axis", -1)), x), node.attr("epsilon", 1e-5))};
}

//===----------------------------------------------------------------------===//
// Embeddings
//===----------------------------------------------------------------------===//

/// `parameter` gives the values of one of inputs 2 to 6: the tables of words, positions and
/// segments, the scale and the bias. `positions` is optional.
static Tensors embedAndNormalize(Node &node, Tensor positions,
                                 llvm::function_ref<Tensor(size_t)> parameter) {
  Tensor words = node.input(0, Rank{2});
  auto lookUp = [&](size_t input, const Tensor &ids) {
    Tensor table = requireRank(parameter(input), 2, "a table of embeddings");
    return atLeastF32(gather(table, ids, 0, BadIndex::Fail));
  };
  Tensor x = lookUp(2, words);
  auto add = [&](size_t input, const Tensor &ids) {
    x = x + requireShape(lookUp(input, ids), x.shape(), "the embeddings");
  };
  add(3, positions.exists() ? broadcastTo(positions, words.shape())
                            : iota(words.shape(), 1, DType::I64));
  if (node.has(1) || node.has(4))
    add(4, requireShape(node.input(1), words.shape(), "the segments"));

  Tensor y = standardize(x, moments(x, {-1}), node.attr("epsilon", kBertEpsilon));
  Tensor scale = parameter(5);
  y = y * perFeature(scale, y, "the scale");
  y = y + perFeature(parameter(6), y, "the bias");

  Tensor lengths = zeros({words.dim(0)}, DType::I32);
  if (node.has(7))
    lengths = sum(
        cast(equal(requireShape(node.input(7), words.shape(), "the mask"), 1), DType::I32), {1});
  return {castLike(y, scale), lengths, castLike(x, scale)};
}

static Tensors embedLayerNorm(Node &node) {
  // 'mask_index_type' only tells shape inference whether the second output is there.
  disregard(node, "mask_index_type");
  return embedAndNormalize(node, node.optionalInput(8),
                           [&](size_t input) { return node.input(input); });
}

/// The five parameters' scales are inputs 8 to 12, and their zero points 13 to 17.
static Tensors qEmbedLayerNorm(Node &node) {
  return embedAndNormalize(node, {}, [&](size_t input) {
    Quantization quantization{full({}, node.input(input + 6).item()),
                              full({}, node.input(input + 11).item())};
    return dequantize(node.input(input), quantization, DType::F32);
  });
}

//===----------------------------------------------------------------------===//
// Group norms
//===----------------------------------------------------------------------===//

static bool hasChannelsLast(Node &node) { return node.flag("channels_last", true); }

static Tensor normalizeGroups(Node &node, const Tensor &x) {
  Tensor y = withChannelsFirst(x, hasChannelsLast(node), [&](const Tensor &image) {
    Tensor unit = standardizeGroups(image, node.positive("groups"), node.attr("epsilon", 1e-5));
    Tensor scaled = unit * perChannel(node.input(1), unit, "the scale");
    return scaled + perChannel(node.input(2), unit, "the bias");
  });
  int64_t activation = node.attr<int64_t>("activation");
  if (activation != 0 && activation != 1)
    invalid("attribute 'activation' is {0}, but must be 0, or 1 for SiLU", activation);
  return castLike(activation == 1 ? map([](Scalar v) { return swish(v); }, y) : y, node.input(0));
}

static Tensors skipGroupNorm(Node &node) {
  Tensor x = atLeastF32(node.input(0, Rank{4})), skip = castLike(node.input(3), x);
  int64_t channels = hasChannelsLast(node) ? 3 : 1;
  x = x + (skip.rank() == 2 ? broadcastInto(skip, x.shape(), {0, channels})
                            : broadcastTo(skip, x.shape()));
  x = moveAxis(plusBias(node, 4, moveAxis(x, channels, 3)), 3, channels);
  return {normalizeGroups(node, x), castLike(x, node.input(0))};
}

/// Normalizes each run of as many features as there are weights, and multiplies by a gate.
static Tensor gatedRmsNorm(Node &node) {
  Tensor x = node.input(0, MinRank{1}), weights = node.input(1, Rank{1});
  Size runs =
      divideEvenly(x.dim(-1), weights.dim(0), "{0} features do not divide into runs of {1}");
  Shape shape = joined({firstOf(x.shape(), x.rank() - 1), runs, weights.shape()});
  Tensor unit = rmsNormalize(reshape(x, shape), {-1}, node.attr("epsilon", 1e-5));
  Tensor gate = castLike(reshape(requireShape(node.input(2), x.shape(), "the gate"), shape), unit);
  bool isSwish =
      node.choice<bool>("activation", {{"silu", true}, {"swish", true}, {"sigmoid", false}});
  gate = map([&](Scalar v) { return isSwish ? swish(v) : sigmoid(v); }, gate);
  return reshape(castLike(unit * castLike(weights, unit) * gate, x), x.shape());
}

Ops normOps() {
  return {
      {"com.microsoft.SkipLayerNormalization", kAlways, skipLayerNorm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", kAlways, skipSimplifiedLayerNorm},
      // ONNX Runtime keeps this one in the default domain, though ONNX does not have it.
      {"SimplifiedLayerNormalization", kAlways, simplifiedLayerNorm},
      {"com.microsoft.EmbedLayerNormalization", kAlways, embedLayerNorm},
      {"com.microsoft.QEmbedLayerNormalization", kAlways, qEmbedLayerNorm},
      {"com.microsoft.GroupNorm", kAlways,
       [](Node &node) { return normalizeGroups(node, node.input(0)); }},
      {"com.microsoft.SkipGroupNorm", kAlways, skipGroupNorm},
      {"com.microsoft.GatedRMSNorm", kAlways, gatedRmsNorm},
  };
}

} // namespace pliant::onnx::microsoft
