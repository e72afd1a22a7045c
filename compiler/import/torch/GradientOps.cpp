//===- GradientOps.cpp - The backward ops of the Core ATen set ------------===//
// Each takes the gradient of a result first. Results that an output mask leaves
// out are computed all the same, and cost nothing if they are not used.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/AdvancedIndexing.h"
#include "compiler/builder/ops/Convolution.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/WindowOps.h"

namespace pliant::torch {

static Tensor adaptiveAverageBackward(Call &call) {
  Tensor x = requireMinRank(call.tensor(1), 2, "the input"), spread = call.tensor(0);
  for (int64_t axis : axesFrom(x.rank() - 2, x)) {
    Size inputs = x.dim(axis), outputs = requireRank(spread, x.rank(), "the gradient").dim(axis);
    spread = generate(replaced(spread.shape(), axis, inputs), [&](const Index &i) {
      Size first = floorDiv(i[axis] * outputs, inputs),
           end = ceilDiv((i[axis] + 1) * outputs, inputs);
      return sumOver({end - first}, spread.dtype(), [&](const Index &k) {
        Size place = first + k[0];
        Size taps = ceilDiv((place + 1) * inputs, outputs) - floorDiv(place * inputs, outputs);
        return spread.at(replaced(i, axis, place)) / cast(taps, spread.dtype());
      });
    });
  }
  return spread;
}

static Tensor averageBackward(Call &call) {
  Tensor x = requireMinRank(call.tensor(1), 2, "the input");
  Window window = windowOf(call, 2, {.size = 2, .stride = 3, .padding = 4, .ceilMode = 5});
  Tensor shares = atLeastF32(call.tensor(0)) / poolDivisors(call, 6, x, window);
  int64_t leading = x.rank() - 2;
  Shape shape = joined({firstOf(x.shape(), leading),
                        {window[0].size, window[1].size, shares.dim(-2), shares.dim(-1)}});
  Tensor windows = broadcastTo(unsqueeze(shares, {-4, -3}), shape);
  return castLike(foldWindows(windows, window, after(x.shape(), leading)), x);
}

static Tensor maxBackward(Call &call) {
  auto planes = [](const Tensor &x) {
    Shape leading = firstOf(requireMinRank(x, 2, "an operand").shape(), x.rank() - 2);
    return reshape(x, joined({leading, x.dim(-2) * x.dim(-1)}));
  };
  Tensor x = call.tensor(1);
  return reshape(scatterElements(planes(zeros(x.shape(), x.dtype())), planes(call.tensor(7)),
                                 planes(call.tensor(0)), -1, std::plus(), BadIndex::Fail),
                 x.shape());
}

/// The gradient of the weights in `y = convolve(x, weights)`.
static Tensor weightGradient(const Tensor &x, const Tensor &dy, const Window &window,
                             int64_t groups, const Shape &shape) {
  auto grouped = [&](const Tensor &z) {
    return reshape(z,
                   joined({{z.dim(0), groups, floorDiv(z.dim(1), groups)}, after(z.shape(), 2)}));
  };
  Tensor left = grouped(dy), right = grouped(unfoldWindows(x, window));
  AxisPairs summed{{0}, {0}};
  for (int64_t axis = -std::ssize(window); axis < 0; ++axis) {
    right = slice(right, axis, 0, left.dim(axis));
    summed.left.push_back(axis);
    summed.right.push_back(axis);
  }
  return reshape(contract(left, right, summed, {{1}, {1}}, x.dtype()), shape);
}

/// `(grad, input, weight, bias_sizes, stride, padding, dilation, transposed, output_padding,
/// groups)`
static Tensors convolutionBackward(Call &call) {
  Tensor weights = requireMinRank(call.tensor(2), 3, "the weights");
  Tensor dy = requireRank(call.tensor(0), weights.rank(), "the gradient");
  Tensor x = requireRank(call.tensor(1), weights.rank(), "the input");
  int64_t groups = call.integer(9);
  bool isTransposed = call.flag(7);
  const Tensor &wide = isTransposed ? dy : x, &narrowed = isTransposed ? x : dy;

  // The padding at the end is whatever makes the windows fit exactly.
  Window window = windowOf(call, weights.rank() - 2, {.stride = 4, .padding = 5, .dilation = 6});
  for (auto [number, axis] : llvm::enumerate(window)) {
    auto at = static_cast<int64_t>(number) + 2;
    axis.size = weights.dim(at);
    axis.high = (narrowed.dim(at) - 1) * axis.stride + axis.span() - axis.low - wide.dim(at);
  }
  Axes notChannels = axesFrom(1, dy);
  notChannels.front() = 0;
  return {(isTransposed ? convolve : convolveTransposed)(dy, weights, window, groups, x.dtype()),
          weightGradient(wide, narrowed, window, groups, weights.shape()), sum(dy, notChannels)};
}

/// `(grad, indices, num_weights, padding_idx, scale_grad_by_freq)`
static Tensor embeddingBackward(Call &call) {
  Tensor dy = call.tensor(0), indices = call.tensor(1);
  Size rows = call.count(2);
  Tensor sums =
      putIndexed(zeros({rows, dy.dim(-1)}, dy.dtype()), {indices}, dy, std::plus(), BadIndex::Fail);
  Tensor counts = putIndexed(zeros({rows}, DType::I64), {indices}, full({}, Size(1)), std::plus(),
                             BadIndex::Fail);
  return generate(sums.shape(), [&](const Index &i) {
    Scalar total = sums.at(i);
    if (call.flag(4))
      total = total / cast(max(counts.at({i[0]}), 1), dy.dtype());
    return select(equal(i[0], call.size(3)), 0, total);
  });
}

static Tensors roundedLike(Tensors results, const Tensor &model) {
  for (Tensor &result : results)
    result = castLike(result, model);
  return results;
}

/// `(grad, input, normalized_shape, mean, rstd, weight, bias)`
static Tensors layerNormBackward(Call &call) {
  Tensor dy = atLeastF32(call.tensor(0)), x = atLeastF32(call.tensor(1));
  int64_t first = std::max<int64_t>(x.rank() - std::ssize(call.sizes(2)), 0);
  Axes inner = axesFrom(first, x), outer = axesFrom(0, x);
  outer.truncate(first);
  Tensor scale = castLike(call.tensor(4), x), unit = (x - castLike(call.tensor(3), x)) * scale;
  Tensor dUnit = call.has(5) ? dy * castLike(call.tensor(5), x) : dy;
  return roundedLike(
      {standardizeBackward(dUnit, unit, inner) * scale, sum(dy * unit, outer), sum(dy, outer)},
      call.tensor(1));
}

/// `(grad, input, mean, rstd, weight, N, C, HxW, group)`
static Tensors groupNormBackward(Call &call) {
  Size batch = call.size(5), groups = call.size(8), members = floorDiv(call.size(6), groups);
  auto shaped = [&](size_t index, const Shape &shape) {
    return reshape(atLeastF32(call.tensor(index)), shape);
  };
  Shape whole{batch, groups, members, call.size(7)}, perGroup{batch, groups, 1, 1};
  Tensor dy = shaped(0, whole), scale = shaped(3, perGroup);
  Tensor unit = (shaped(1, whole) - shaped(2, perGroup)) * scale;
  Tensor dUnit = call.has(4) ? dy * shaped(4, {groups, members, 1}) : dy;
  Tensor dx = reshape(standardizeBackward(dUnit, unit, {2, 3}) * scale, call.tensor(1).shape());
  return roundedLike({dx, flattened(sum(dy * unit, {0, 3})), flattened(sum(dy, {0, 3}))},
                     call.tensor(1));
}

Ops gradientOps() {
  return {
      {"_adaptive_avg_pool2d_backward", adaptiveAverageBackward},
      {"avg_pool2d_backward", averageBackward},
      {"max_pool2d_with_indices_backward", maxBackward},
      {"convolution_backward", convolutionBackward},
      {"embedding_dense_backward", embeddingBackward},
      {"native_layer_norm_backward", layerNormBackward},
      {"native_group_norm_backward", groupNormBackward},
  };
}

} // namespace pliant::torch
