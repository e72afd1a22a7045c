//===- ExpertOps.cpp - Mixtures of experts --------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/Experts.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Quantization.h"
#include "compiler/builder/ops/Sorting.h"
#include "compiler/import/onnx/microsoft/Domain.h"

namespace pliant::onnx::microsoft {

namespace {

/// ONNX Runtime calls them FC1, FC2 and FC3. The last is optional, and multiplies the activation.
struct Layers {
  ExpertLayer first, second, linear;
  /// Unless it is 0, their inputs may be rounded to bytes, in blocks of so many.
  int64_t roundedBlock = 0;
};

/// Each is [token, choice].
struct Routing {
  Tensor experts, shares;
};

} // namespace

/// The gate and the linear factor of a gated unit, from the results of FC1 and, if it exists, FC3.
static std::pair<Tensor, Tensor> gateAndLinear(Node &node, const Tensor &x, const Tensor &linear) {
  enum Fusion : uint8_t { Separate, Interleaved, Halves };
  int64_t fusion = node.attr("swiglu_fusion", 0);
  if (fusion < Separate || fusion > Halves || (fusion == Separate) != linear.exists())
    invalid("attribute 'swiglu_fusion' is {0}, but must be 0 with FC3, and 1 or 2 without", fusion);
  if (fusion == Separate)
    return {x, linear};
  Size half = divideEvenly(x.dim(2), 2, "cannot halve {0} features");
  if (fusion == Interleaved)
    return {narrow(x, 2, 0, half, 2), narrow(x, 2, 1, half, 2)};
  return {narrow(x, 2, 0, half), narrow(x, 2, half, half)};
}

static Tensor activated(Node &node, const Tensor &x, const Tensor &linear) {
  requireAttr(node, "swiglu_limit_after_activation", 0);
  double alpha = node.attr("activation_alpha", 1.0), beta = node.attr("activation_beta", 0.0);
  double limit = node.attr("swiglu_limit", std::numeric_limits<double>::infinity());
  auto type = node.attrOr<std::string>("activation_type", "relu");
  if (type == "swiglu" || type == "geglu") {
    auto combine = [&](Scalar gate, Scalar factor) {
      if (type == "geglu")
        return geluTanh(gate) * factor;
      Scalar opening = swish(atMost(gate, limit), alpha);
      return opening * (clamp(factor, -limit, limit) + beta);
    };
    auto [gates, factors] = gateAndLinear(node, x, linear);
    return map(combine, gates, factors);
  }

  requireAttr(node, "swiglu_fusion", 0);
  auto activation = node.choice<Scalar (*)(Scalar)>("activation_type",
                                                    {{"relu", relu},
                                                     {"gelu", geluTanh},
                                                     {"silu", [](Scalar v) { return swish(v); }},
                                                     {"identity", [](Scalar v) { return v; }}});
  return linear.exists() ? map(activation, x) * linear : map(activation, x);
}

/// The experts with the largest logits, in input 1, and their shares of the softmax over all.
static Routing route(Node &node) {
  requireAttr(node, "use_sparse_mixer", 0);
  Tensor logits = atLeastF32(requireFloats(node.input(1, Rank{2}), "the router's logits"));
  Tensor experts = topK(logits, 1, node.positive("k", 1), Extremum::Largest).positions;
  return {experts, gatherElements(softmax(logits, {1}), experts, 1, BadIndex::Fail)};
}

static Tensor normalized(const Tensor &shares) {
  auto divide = [](Scalar share, Scalar total) {
    return select(equal(total, 0), 0, share / total);
  };
  return map(divide, shares, sum(shares, {1}, KeepDims));
}

static Tensor mixture(Node &node, const Layers &layers, const Routing &routing) {
  Tensor input = requireFloats(node.input(0, MinRank{2}), "the input");
  Size tokens = product(firstOf(input.shape(), input.rank() - 1));
  requireEqual(routing.experts.dim(0), tokens, "the router has {0} rows for {1} tokens");
  auto apply = [&](const ExpertLayer &layer, const Tensor &x) {
    requireEqual(requireRank(layer.weights, 3, "the weights").dim(0), node.input(1).dim(1),
                 "the weights have {0} experts, but the router {1}");
    return expertLayer(x, layer, routing.experts);
  };
  auto rounded = [&](const Tensor &x) {
    return layers.roundedBlock == 0 ? x : roundByBlocks(x, layers.roundedBlock);
  };
  Tensor x = forEachChoice(rounded(reshape(input, {tokens, input.dim(-1)})), routing.experts);
  Tensor first = apply(layers.first, x), linear;
  if (layers.linear.weights.exists())
    linear = requireShape(apply(layers.linear, x), first.shape(), "the result of FC3");
  Tensor hidden = rounded(activated(node, first, linear));
  Tensor y = mixChoices(apply(layers.second, hidden), routing.shares);
  return castLike(reshape(y, input.shape()), input);
}

static Tensor moe(Node &node) {
  auto layer = [&](size_t first) {
    return ExpertLayer{node.input(first), node.optionalInput(first + 1)};
  };
  Routing routing = route(node);
  if (node.flag("normalize_routing_weights"))
    routing.shares = normalized(routing.shares);
  return mixture(node, {layer(2), layer(4), node.has(6) ? layer(6) : ExpertLayer()}, routing);
}

/// Layer `number`, from 0, has its codes, scales and bias in three inputs, and its zero points in a
/// later one. Without blocks, those are packed along the outputs.
static ExpertLayer quantizedLayer(Node &node, size_t number) {
  size_t first = 2 + 3 * number, zeroInput = 11 + number;
  std::string name = "fc" + std::to_string(number + 1);
  int64_t bits =
      node.positive(name + "_expert_weight_bits", node.positive("expert_weight_bits", 4));
  Tensor zero = middleCode(bits), bytes = node.input(first, Rank{3});
  Tensor codes = unpackRows(bytes, bits, bytes.dim(2) * (8 / bits), "the weights of " + name);

  int64_t block = node.attr("block_size", 0) == 0 ? 0 : node.positive("block_size");
  Shape shape = firstOf(codes.shape(), 2);
  if (block != 0)
    shape.push_back(
        divideEvenly(codes.dim(2), block, "{0} terms do not divide into blocks of {1}"));
  auto spread = [&](const Tensor &parameter, const std::string &what) {
    Tensor checked = requireShape(parameter, shape, what);
    return block == 0 ? unsqueeze(checked, {2}) : spreadParameter(checked, codes, 2, block);
  };
  Tensor scale = spread(requireFloats(node.input(first + 1), "a scale"), "the scales of " + name);
  if (std::string what = "the zero points of " + name; node.has(zeroInput))
    zero = spread(unpackRows(node.input(zeroInput), bits, shape.back(), what), what);
  return {dequantize(codes, {scale, zero}, DType::F32), node.optionalInput(first + 2)};
}

static Tensor quantizedMoe(Node &node) {
  constexpr size_t kLinearCodes = 8, kShares = 14;
  if (auto type = node.attrOr<std::string>("quant_type", "int"); type != "int")
    unsupported("attribute 'quant_type' is '{0}', but only 'int' is supported", type);
  if (node.attr("weights_prepacked", -1) > 0)
    unsupported("weights that are packed for a GPU are not supported");
  constexpr int64_t kInt8Accuracy = 4;
  bool mayRound = node.attr("accuracy_level", 0) == kInt8Accuracy;

  Routing routing = route(node);
  if (node.has(kShares)) {
    Tensor given = requireShape(node.input(kShares), node.input(1).shape(), "the router's weights");
    routing.shares = atLeastF32(gatherElements(given, routing.experts, 1, BadIndex::Fail));
  }
  // Unlike MoE, the CPU kernel takes its softmax over the chosen experts, whatever the flag says.
  if (node.flag("normalize_routing_weights") || !node.has(kShares))
    routing.shares = normalized(routing.shares);
  return mixture(node,
                 {quantizedLayer(node, 0), quantizedLayer(node, 1),
                  node.has(kLinearCodes) ? quantizedLayer(node, 2) : ExpertLayer(),
                  mayRound ? node.attr("block_size", 0) : 0},
                 routing);
}

Ops expertOps() {
  return {
      {"com.microsoft.MoE", kAlways, moe},
      {"com.microsoft.QMoE", kAlways, quantizedMoe},
  };
}

} // namespace pliant::onnx::microsoft
