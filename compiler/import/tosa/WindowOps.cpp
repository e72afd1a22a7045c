//===- WindowOps.cpp - Convolutions, pools and resizing -------------------===//
// TOSA has the channels last, and the builder has them second. The views between
// the two cancel. Where a stride does not divide its axis, the rest is left out.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Convolution.h"
#include "compiler/builder/ops/RationalResize.h"
#include "compiler/import/mlir/Elementwise.h"
#include "compiler/import/tosa/Dialect.h"

#include <cmath>

namespace pliant::text::tosa {

/// MLIR has verified the lengths of the lists.
static Window windowOf(const Node &node, llvm::StringRef padding = "pad") {
  const Axes kernel = node.integers("kernel"), dilations = node.integers("dilation");
  const Axes pads = node.integers(padding);
  Window window;
  for (const auto [axis, stride] : llvm::enumerate(node.integers("stride")))
    window.push_back({.size = kernel.empty() ? 1 : kernel[axis],
                      .stride = stride,
                      .dilation = dilations.empty() ? 1 : dilations[axis],
                      .low = pads[2 * axis],
                      .high = pads[2 * axis + 1]});
  return window;
}

static Tensor channelsSecond(const Tensor &x, const Window &window, llvm::StringRef what) {
  return moveAxis(requireRank(x, std::ssize(window) + 2, what), -1, 1);
}

//===----------------------------------------------------------------------===//
// Convolutions
//===----------------------------------------------------------------------===//

static Tensor inputOf(const Node &node, const Window &window) {
  return channelsSecond(centeredOperand(node, 0, 3), window, "the input");
}

static Tensor weightsOf(const Node &node, const Window &window) {
  return channelsSecond(centeredOperand(node, 1, 4), window, "the weights");
}

/// Floats are summed in at least f32, whatever `acc_type` allows.
static DType sumsOf(const Node &node) { return atLeastF32(node.resultDType()); }

/// The bias has one element, or one for each channel.
static Tensor withBias(const Node &node, const Tensor &sums) {
  const Tensor y = moveAxis(sums, 1, -1);
  const Tensor bias = broadcastTo(requireRank(node.tensor(2), 1, "the bias"), {y.dim(-1)});
  return cast(y + castLike(bias, y), node.resultDType());
}

static Tensor convolution(const Node &node) {
  const Window window = windowOf(node);
  return withBias(
      node, convolve(inputOf(node, window), weightsOf(node, window), window, 1, sumsOf(node)));
}

/// The weights are [height, width, channel, multiple].
static Tensor depthwiseConvolution(const Node &node) {
  const Window window = windowOf(node);
  const Tensor given = requireRank(centeredOperand(node, 1, 4), 4, "the weights");
  const Size channels = given.dim(2), multiples = given.dim(3);
  const Tensor weights =
      generate({channels * multiples, 1, given.dim(0), given.dim(1)}, [&](const Index &i) {
        return given.at({i[2], i[3], floorDiv(i[0], multiples), mod(i[0], multiples)});
      });
  return withBias(node, convolve(inputOf(node, window), weights, window, channels, sumsOf(node)));
}

/// Its padding adds to the result, where the builder's takes away.
static Tensor transposedConvolution(const Node &node) {
  Window window = windowOf(node, "out_pad");
  for (WindowAxis &axis : window) {
    axis.low = -axis.low;
    axis.high = -axis.high;
  }
  const Tensor weights = moveAxis(weightsOf(node, window), 1, 0);
  return withBias(node,
                  convolveTransposed(inputOf(node, window), weights, window, 1, sumsOf(node)));
}

//===----------------------------------------------------------------------===//
// Pools and resizing
//===----------------------------------------------------------------------===//

/// Padding does not count. Integers are divided by a multiplier and a shift.
static Tensor averagePool(const Node &node) {
  const Window window = windowOf(node);
  const Tensor x = channelsSecond(centeredOperand(node, 0, 1), window, "the input");
  const Scalar zero = zeroPoint(node, 2);
  if (isFloat(x.dtype()))
    return moveAxis(averagePool(x, window, Padding::Ignored), 1, -1);

  const Tensor ones = full(after(x.shape(), 2), Scalar::integer(1, DType::I32));
  const Tensor counts = sumPool(ones, window);
  const Tensors reciprocals = generateAll(counts.shape(), [&](const Index &i) {
    const auto [multiplier, shift] = reciprocalOf(counts.at(i));
    return Scalars{multiplier, shift};
  });
  const auto divide = [&](Scalar sum, Scalar multiplier, Scalar shift) {
    return saturate(scaleFixed(sum, {multiplier, shift}) + cast(zero, DType::I64),
                    node.resultDType());
  };
  return moveAxis(map(divide, sumPool(x, window), reciprocals[0], reciprocals[1]), 1, -1);
}

static Tensor maxPool(const Node &node) {
  const Window window = windowOf(node);
  const Tensor x = channelsSecond(map(widened, node.tensor(0)), window, "the input");
  const auto largerNumber = [](const Scalars &best, const Scalars &next) {
    return Scalars{maxNumber(best[0], next[0])};
  };
  const Tensor pooled =
      ignoresNaN(node) && isFloat(x.dtype())
          ? reduceWindows(x, window, {Scalar::floating(std::nan(""), x.dtype())}, largerNumber)[0]
          : maxPool(x, window);
  return cast(moveAxis(pooled, 1, -1), node.resultDType());
}

static Tensor resizePicture(const Node &node) {
  const Sizes scale = shapeOperand(node, 1, 4);
  const Sizes offset = shapeOperand(node, 2, 2), border = shapeOperand(node, 3, 2);
  const RationalAxis rows{scale[0], scale[1], offset[0], border[0]};
  const RationalAxis columns{scale[2], scale[3], offset[1], border[1]};
  return isBilinear(node)
             ? resizeBilinearly(node.tensor(0), rows, columns, node.resultDType())
             : cast(resizeToNearest(node.tensor(0), rows, columns), node.resultDType());
}

Ops windowOps() {
  return {
      {"tosa.avg_pool2d", averagePool},
      {"tosa.conv2d", convolution},
      {"tosa.conv3d", convolution},
      {"tosa.depthwise_conv2d", depthwiseConvolution},
      {"tosa.max_pool2d", maxPool},
      {"tosa.resize", resizePicture},
      {"tosa.transpose_conv2d", transposedConvolution},
  };
}

} // namespace pliant::text::tosa
