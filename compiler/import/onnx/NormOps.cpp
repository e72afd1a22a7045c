//===- NormOps.cpp - Normalizations ---------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/import/onnx/OpTable.h"

namespace pliant::onnx {

static double epsilon(Node &node) { return node.attr("epsilon", 1e-5); }

/// Input 0, in which statistics are f32 at least, and f64 if 'stash_type' asks for that.
static Tensor stashed(Node &node) {
  Tensor x = node.input(0);
  return node.dtype("stash_type", DType::F32) == DType::F64 ? cast(x, DType::F64) : x;
}

/// Scales and shifts each channel of `y` by inputs 1 and 2, and rounds to the dtype of input 0.
static Tensor affinePerChannel(Node &node, const Tensor &y) {
  Tensor scaled = y * perChannel(node.input(1), y, "the scale");
  return castLike(scaled + perChannel(node.input(2), y, "the bias"), node.input(0));
}

/// An input that broadcasts to `y`, in its dtype.
static Tensor parameterFor(const Tensor &y, const Tensor &parameter) {
  return broadcastTo(castLike(parameter, y), y.shape());
}

static Tensors layerNorm(Node &node) {
  Tensor x = stashed(node);
  Moments statistics = moments(x, axesFrom(x.axis(node.attr("axis", -1)), x));
  Tensor y = standardize(x, statistics, epsilon(node));
  y = y * parameterFor(y, node.input(1));
  if (node.has(2))
    y = y + parameterFor(y, node.input(2));
  DType stash = node.dtype("stash_type", DType::F32);
  return {castLike(y, node.input(0)), cast(statistics.mean, stash),
          cast(rsqrt(statistics.variance + epsilon(node)), stash)};
}

static Tensor rmsNorm(Node &node) {
  Tensor x = stashed(node), scale = node.input(1);
  Tensor y = rmsNormalize(x, axesFrom(x.axis(node.attr("axis", -1)), x), epsilon(node));
  return castLike(y * parameterFor(y, scale), scale);
}

static Tensor instanceNorm(Node &node) {
  Tensor x = node.input(0, MinRank{3});
  return affinePerChannel(node, standardize(x, moments(x, axesFrom(2, x)), epsilon(node)));
}

static Tensor groupNorm(Node &node) {
  int64_t groups = node.attr<int64_t>("num_groups");
  Tensor y = standardizeGroups(stashed(node), groups, epsilon(node));
  if (node.opset() >= 21)
    return affinePerChannel(node, y);

  // Until then, the scale and the bias had one element for each group.
  auto perGroup = [&](size_t input, const std::string &what) {
    Tensor values = requireShape(node.input(input), {groups}, what);
    Tensor repeated = broadcastInto(values, {groups, floorDiv(y.dim(1), groups)}, {0});
    return perChannel(flattened(repeated), y, what);
  };
  Tensor scaled = y * perGroup(1, "the scale");
  return castLike(scaled + perGroup(2, "the bias"), node.input(0));
}

static Tensors batchNorm(Node &node) {
  Tensor input = node.input(0, MinRank{1});
  Tensor x = atLeastF32(input.rank() == 1 ? unsqueeze(input, {1}) : input);
  // In opset 7, statistics that are not 'spatial' have the shape of a whole sample.
  bool spatial = node.flag("spatial", true);
  auto parameter = [&](size_t index, const std::string &what) {
    return spatial ? perChannel(node.input(index), x, what) : parameterFor(x, node.input(index));
  };
  auto normalize = [&](const Moments &statistics) {
    Tensor scaled = standardize(x, statistics, epsilon(node)) * parameter(1, "the scale");
    return reshape(castLike(scaled + parameter(2, "the bias"), input), input.shape());
  };
  Moments stored{parameter(3, "the mean"), parameter(4, "the variance")};
  if (node.opset() >= 14 ? !node.flag("training_mode") : node.outputCount() == 1)
    return {normalize(stored)};

  Axes axes = spatial ? axesFrom(2, x) : Axes();
  axes.insert(axes.begin(), 0);
  Moments current = moments(x, axes);
  double momentum = node.attr("momentum", 0.9);
  auto likeInput = [&](const Tensor &statistic, size_t index) {
    return castLike(reshape(statistic, node.input(index).shape()), node.input(index));
  };
  auto running = [&](const Tensor &statistic, size_t index) {
    Tensor past = node.input(index) * momentum;
    return past + likeInput(statistic, index) * (1 - momentum);
  };
  return {normalize(current), running(current.mean, 3), running(current.variance, 4),
          likeInput(current.mean, 3), likeInput(current.variance, 4)};
}

static Tensor meanVarianceNorm(Node &node) {
  Tensor x = node.input(0);
  Axes axes = node.attrOr("axes", Axes{0, 2, 3});
  auto [center, variance] = moments(x, axes.empty() ? axesFrom(0, x) : axes);
  Tensor centered = atLeastF32(x) - center;
  return castLike(centered / (sqrt(variance) + node.attr("epsilon", 1e-9)), x);
}

static Tensor lpNormalize(Node &node) {
  Tensor x = atLeastF32(node.input(0));
  auto p = static_cast<double>(node.attr("p", 2));
  Tensor norm = lpNorm(x, p, {node.attr("axis", -1)}, KeepDims);
  auto divide = [](Scalar v, Scalar length) { return select(equal(length, 0), 0, v / length); };
  return castLike(map(divide, x, norm), node.input(0));
}

/// Divides by a power of the mean square of neighbouring channels.
static Tensor localResponseNorm(Node &node) {
  Tensor x = atLeastF32(node.input(0, MinRank{2}));
  int64_t size = node.positive("size");
  double scale = node.attr("alpha", 1e-4) / static_cast<double>(size);
  Tensor y = generate(x.shape(), [&](const Index &i) {
    Scalar squares = sumOver({size}, x.dtype(), [&](const Index &k) {
      Size channel = i[1] + k[0] - (size - 1) / 2;
      return absPower(x.atIf(inBounds(channel, x.dim(1)), replaced(i, 1, channel)), 2);
    });
    Scalar damping = pow(squares * scale + node.attr("bias", 1.0), node.attr("beta", 0.75));
    return x.at(i) / damping;
  });
  return castLike(y, node.input(0));
}

Ops normOps() {
  return {
      // ONNX has it from opset 17, but ONNX Runtime's optimizer writes it into models of any.
      {"LayerNormalization", SinceOpset{1}, layerNorm},
      {"RMSNormalization", SinceOpset{23}, rmsNorm},
      {"InstanceNormalization", SinceOpset{6}, instanceNorm},
      {"GroupNormalization", SinceOpset{18}, groupNorm},
      {"BatchNormalization", SinceOpset{7}, batchNorm},
      {"MeanVarianceNormalization", SinceOpset{9}, meanVarianceNorm},
      {"LpNormalization", SinceOpset{1}, lpNormalize},
      {"LRN", SinceOpset{1}, localResponseNorm},
  };
}

} // namespace pliant::onnx
