//===- WindowOps.cpp - Convolutions and pools -----------------------------===//
#include "compiler/import/torch/WindowOps.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Convolution.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/import/torch/OpTable.h"

namespace pliant::torch {

Window windowOf(Call &call, size_t axes, WindowArguments at) {
  Window window(axes);
  auto fill = [&](size_t index, Size WindowAxis::*property) {
    if (index == 0 || call.sizes(index).empty())
      return;
    for (auto [axis, size] : llvm::zip_equal(window, call.sizes(index, axes)))
      axis.*property = size;
  };
  fill(at.size, &WindowAxis::size);
  // An empty stride is the window's size.
  fill(at.size, &WindowAxis::stride);
  fill(at.stride, &WindowAxis::stride);
  fill(at.padding, &WindowAxis::low);
  fill(at.padding, &WindowAxis::high);
  fill(at.dilation, &WindowAxis::dilation);
  for (WindowAxis &axis : window)
    axis.roundUp = at.ceilMode != 0 && call.flag(at.ceilMode);
  return window;
}

static Tensor requirePlaces(const Tensor &result, size_t axes) {
  for (const Size &places : after(result.shape(), result.rank() - static_cast<int64_t>(axes)))
    check(places > 0, "the window is larger than the padded input");
  return result;
}

//===----------------------------------------------------------------------===//
// Convolutions
//===----------------------------------------------------------------------===//

/// `(input, weight, bias, stride, padding, ...)`. Only a transposed one has `outputPaddingAt`.
static Tensor convolution(Call &call, size_t dilationAt, size_t groupsAt, size_t outputPaddingAt) {
  Tensor x = call.tensor(0), weights = requireMinRank(call.tensor(1), 3, "the weights");
  size_t axes = weights.rank() - 2;
  bool isNamed = call.value(4).is<std::string>();
  Window window =
      windowOf(call, axes, {.stride = 3, .padding = isNamed ? 0U : 4U, .dilation = dilationAt});
  bool isBatched = x.rank() == weights.rank();
  x = requireRank(isBatched ? x : unsqueeze(x, {0}), weights.rank(), "the input");
  for (auto [axis, size, length] :
       llvm::zip_equal(window, after(weights.shape(), 2), after(x.shape(), 2))) {
    axis.size = size;
    if (isNamed && call.choice<bool>(4, {{"valid", false}, {"same", true}}))
      axis.padToSame(length);
  }
  if (outputPaddingAt != 0)
    for (auto [axis, extra] : llvm::zip_equal(window, call.sizes(outputPaddingAt, axes)))
      axis.high = axis.high - extra;

  auto *apply = outputPaddingAt != 0 ? convolveTransposed : convolve;
  Tensor y = requirePlaces(apply(x, weights, window, call.integer(groupsAt), x.dtype()), axes);
  if (call.has(2))
    y = y + perChannel(call.tensor(2), y, "the bias");
  return isBatched ? y : squeeze(y, {0});
}

/// From [..., channel, taps..., places...] to [..., channel * tap, place].
static Tensor imageToColumns(Call &call) {
  Tensor x = requireMinRank(call.tensor(0), 3, "the input");
  Tensor windows =
      unfoldWindows(x, windowOf(call, 2, {.size = 1, .stride = 4, .padding = 3, .dilation = 2}));
  Size rows = x.dim(-3) * windows.dim(-4) * windows.dim(-3);
  return reshape(windows, joined({firstOf(x.shape(), x.rank() - 3),
                                  {rows, windows.dim(-2) * windows.dim(-1)}}));
}

static Tensor columnsToImage(Call &call) {
  Tensor columns = requireMinRank(call.tensor(0), 2, "the input");
  Window window = windowOf(call, 2, {.size = 2, .stride = 5, .padding = 4, .dilation = 3});
  Sizes sizes = call.sizes(1, 2);
  Sliding sliding(sizes, window);
  Size channels = floorDiv(columns.dim(-2), product(sliding.taps()));
  Shape shape = joined(
      {firstOf(columns.shape(), columns.rank() - 2), channels, sliding.taps(), sliding.shape()});
  return foldWindows(reshape(columns, shape), window, sizes);
}

//===----------------------------------------------------------------------===//
// Pools
//===----------------------------------------------------------------------===//

static Import maxPooling(size_t axes) {
  return [=](Call &call) {
    Window window = windowOf(call, axes, {1, 2, 3, 4, 5});
    return Tensors{requirePlaces(maxPool(call.tensor(0), window), axes),
                   argMaxPool(call.tensor(0), window)};
  };
}

Tensor poolDivisors(Call &call, size_t at, const Tensor &x, const Window &window) {
  DType dtype = atLeastF32(x.dtype());
  if (call.has(at + 1))
    return full({}, cast(call.number(at + 1), dtype));
  Tensor ones = full(after(x.shape(), x.rank() - std::ssize(window)), 1.0);
  Tensor counts = sumPool(ones, window) /
                  averagePool(ones, window, call.flag(at) ? Padding::Counts : Padding::Ignored);
  return cast(map([](Scalar count) { return roundEven(count); }, counts), dtype);
}

static Import averagePooling(size_t axes) {
  return [=](Call &call) {
    Tensor x = requireMinRank(call.tensor(0), static_cast<int64_t>(axes), "the input");
    Window window = windowOf(call, axes, {.size = 1, .stride = 2, .padding = 3, .ceilMode = 4});
    Tensor y = isFloat(x.dtype()) && !call.has(6)
                   ? averagePool(x, window, call.flag(5) ? Padding::Counts : Padding::Ignored)
                   : sumPool(atLeastF32(x), window) / poolDivisors(call, 5, x, window);
    return requirePlaces(castLike(y, x), axes);
  };
}

static Import adaptiveAverage(size_t axes) {
  return [=](Call &call) { return adaptiveAveragePool(call.tensor(0), call.sizes(1, axes)); };
}

static Import adaptiveMax(size_t axes) {
  return [=](Call &call) {
    Sizes sizes = call.sizes(1, axes);
    return Tensors{adaptiveMaxPool(call.tensor(0), sizes),
                   adaptiveArgMaxPool(call.tensor(0), sizes)};
  };
}

Ops windowOps() {
  return {
      {"convolution _convolution",
       [](Call &call) { return convolution(call, 5, 8, call.flag(6) ? 7 : 0); }},
      {"conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding",
       [](Call &call) { return convolution(call, 5, 6, 0); }},
      {"conv_transpose1d conv_transpose2d.input conv_transpose3d.input",
       [](Call &call) { return convolution(call, 7, 6, 5); }},
      {"im2col", imageToColumns},
      {"col2im", columnsToImage},

      {"max_pool1d max_pool1d_with_indices", maxPooling(1)},
      {"max_pool2d max_pool2d_with_indices", maxPooling(2)},
      {"max_pool3d max_pool3d_with_indices", maxPooling(3)},
      {"avg_pool1d", averagePooling(1)},
      {"avg_pool2d", averagePooling(2)},
      {"avg_pool3d", averagePooling(3)},
      {"adaptive_avg_pool1d", adaptiveAverage(1)},
      {"adaptive_avg_pool2d _adaptive_avg_pool2d", adaptiveAverage(2)},
      {"adaptive_avg_pool3d _adaptive_avg_pool3d", adaptiveAverage(3)},
      {"adaptive_max_pool1d", adaptiveMax(1)},
      {"adaptive_max_pool2d", adaptiveMax(2)},
      {"adaptive_max_pool3d", adaptiveMax(3)},
  };
}

} // namespace pliant::torch
