//===- WindowOps.cpp - Convolutions and pooling ---------------------------===//
#include "compiler/import/onnx/WindowOps.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/Convolution.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/import/onnx/OpTable.h"

namespace pliant::onnx {

namespace {
enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };
}

static AutoPad autoPadOf(Node &node) {
  using enum AutoPad;
  return node.choice<AutoPad>("auto_pad", {{"NOTSET", NotSet},
                                           {"", NotSet},
                                           {"VALID", Valid},
                                           {"SAME_UPPER", SameUpper},
                                           {"SAME_LOWER", SameLower}});
}

static bool isSame(AutoPad mode) {
  return mode == AutoPad::SameUpper || mode == AutoPad::SameLower;
}

/// A window of `sizes`, with the node's strides, dilations and explicit padding.
static Window plainWindow(Node &node, llvm::ArrayRef<Size> sizes) {
  size_t rank = sizes.size();
  Axes strides = node.ints("strides", rank, 1, 1), dilations = node.ints("dilations", rank, 1, 1);
  bool isExplicit = autoPadOf(node) == AutoPad::NotSet;
  if (!isExplicit && llvm::any_of(node.attrOr("pads", Axes()), [](int64_t n) { return n != 0; }))
    invalid("attributes 'pads' and 'auto_pad' exclude each other");
  Axes pads = isExplicit ? node.ints("pads", 2 * rank, 0, 0) : Axes(2 * rank);
  Window window;
  for (auto [axis, size] : llvm::enumerate(sizes))
    window.push_back({size, strides[axis], dilations[axis], pads[axis], pads[rank + axis]});
  return window;
}

static Window windowOver(Node &node, const Tensor &x, llvm::ArrayRef<Size> sizes) {
  AutoPad mode = autoPadOf(node);
  Window window = plainWindow(node, sizes);
  for (auto [axis, length] : llvm::zip_equal(window, after(x.shape(), 2))) {
    axis.roundUp = node.flag("ceil_mode") && !isSame(mode);
    if (isSame(mode)) {
      axis.padToSame(length, mode == AutoPad::SameLower);
      continue;
    }
    // No window at all is an empty result, but the formula for the size must not go below that.
    Size padded = axis.low + length + axis.high;
    check(padded + axis.stride * (axis.roundUp ? 2 : 1) - (axis.roundUp ? 1 : 0) >= axis.span(),
          "the window spans {0} elements, but the padded input only {1}", {axis.span(), padded});
  }
  return window;
}

//===----------------------------------------------------------------------===//
// Convolutions
//===----------------------------------------------------------------------===//

static Sizes tapsOf(Node &node, const Tensor &x, const Tensor &weights) {
  requireRank(weights, requireMinRank(x, 3, "the input").rank(), "the weights");
  Sizes taps = after(weights.shape(), 2);
  if (node.hasAttr("kernel_shape"))
    for (auto [size, stated] : llvm::zip_equal(taps, node.ints("kernel_shape", taps.size(), 1, 1)))
      size = requireEqual(size, stated, "the weights have {0} taps, but 'kernel_shape' says {1}");
  return taps;
}

Tensor convolveAs(Node &node, const Tensor &x, const Tensor &weights) {
  return convolve(x, weights, windowOver(node, x, tapsOf(node, x, weights)),
                  node.positive("group", 1), atLeastF32(x.dtype()));
}

static Tensor plusBias(Node &node, size_t input, const Tensor &y) {
  return node.has(input) ? y + perChannel(node.input(input), y, "the bias") : y;
}

static Tensor conv(Node &node) {
  Tensor x = requireFloats(node.input(0), "the input");
  return castLike(plusBias(node, 2, convolveAs(node, x, node.input(1))), x);
}

static Tensor convTranspose(Node &node) {
  Tensor x = requireFloats(node.input(0), "the input"), weights = node.input(1);
  Window window = plainWindow(node, tapsOf(node, x, weights));
  AutoPad mode = autoPadOf(node);
  Axes extra = node.ints("output_padding", window.size(), 0, 0);
  // Some exporters write the batch and the channels too.
  Axes stated = node.attrOr("output_shape", Axes());
  if (!stated.empty())
    stated =
        node.ints("output_shape", std::ssize(stated) == x.rank() ? x.rank() : window.size(), 0, 0);

  for (auto [number, axis, length] : llvm::enumerate(window, after(x.shape(), 2))) {
    if (!stated.empty() || isSame(mode)) {
      Size wanted = stated.empty() ? length * axis.stride
                                   : llvm::ArrayRef(stated).take_back(window.size())[number];
      Size total = (length - 1) * axis.stride + extra[number] + axis.span() - wanted;
      // A result that is longer than the taps reach is filled up at its end.
      axis.low = floorDiv(max(total, 0) + (mode == AutoPad::SameUpper ? 0 : 1), 2);
      axis.high = total - axis.low;
    }
    axis.high = axis.high - extra[number];
  }
  Tensor y =
      convolveTransposed(x, weights, window, node.positive("group", 1), atLeastF32(x.dtype()));
  return castLike(plusBias(node, 2, y), x);
}

static Tensor deformConv(Node &node) {
  Tensor x = requireFloats(node.input(0), "the input"), weights = node.input(1);
  Tensor y =
      convolveDeformed(x, weights, node.input(2), node.optionalInput(4),
                       windowOver(node, x, tapsOf(node, x, weights)), node.positive("group", 1),
                       node.positive("offset_group", 1), atLeastF32(x.dtype()));
  return castLike(plusBias(node, 3, y), x);
}

static Tensors causalConv(Node &node) {
  Tensor x = node.input(0, Rank{3}), given = node.input(1, Rank{3});
  Tensor weights = atLeastF32(requireShape(given, {x.dim(1), 1, given.dim(2)}, "the weights"));
  int64_t dilation = node.positive("dilation", 1);
  check(weights.dim(2) > 0, "the weights have no taps");
  Size history = max(weights.dim(2) - 1, 0) * dilation;
  Shape stateShape = replaced(x.shape(), 2, history);
  Tensor past = node.has(3) ? requireShape(node.input(3), stateShape, "the state")
                            : zeros(stateShape, x.dtype());
  Tensor samples = concat({past, x}, 2), wide = atLeastF32(samples);
  Tensor y = generate(x.shape(), [&](const Index &i) {
    return sumOver({weights.dim(2)}, wide.dtype(), [&](const Index &tap) {
      Scalar sample = wide.at({i[0], i[1], i[2] + tap[0] * dilation});
      return sample * weights.at({i[1], 0, tap[0]});
    });
  });
  y = plusBias(node, 2, y);
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}}))
    y = map([](Scalar v) { return swish(v); }, y);
  return {castLike(y, x), narrow(samples, 2, x.dim(2), history)};
}

static Tensor col2Im(Node &node) {
  Tensor columns = node.input(0, Rank{3});
  Shape image = requireSizes(node.input(1).sizes()), block = requireSizes(node.input(2).sizes());
  if (image.size() != block.size())
    invalid("the image has {0} axes, but a block has {1}", image.size(), block.size());
  Window window = plainWindow(node, block);
  Size channels =
      divideEvenly(columns.dim(1), product(block), "{0} rows do not divide into blocks of {1}");
  Shape places = Sliding(image, window).shape();
  requireEqual(columns.dim(2), product(places), "the input has {0} blocks, but the image has {1}");
  return foldWindows(reshape(columns, joined({{columns.dim(0), channels}, block, places})), window,
                     image);
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

static Sizes kernelShape(Node &node) {
  size_t count = node.attr<Axes>("kernel_shape").size();
  requireRank(node.input(0), static_cast<int64_t>(count) + 2, "the input");
  return sizesOf(node.ints("kernel_shape", count, 1, 1));
}

static Window poolWindow(Node &node) { return windowOver(node, node.input(0), kernelShape(node)); }

static Tensors maxPool(Node &node) {
  Tensor x = node.input(0);
  Window window = poolWindow(node);
  if (node.outputCount() < 2)
    return {maxPool(x, window)};

  Tensor positions = argMaxPool(x, window);
  Shape space = after(x.shape(), 2);
  Tensor indices = generate(positions.shape(), [&](const Index &i) {
    Size position = positions.at(i).size();
    if (node.flag("storage_order"))
      position =
          flatten(Index(llvm::reverse(unflatten(position, space))), Shape(llvm::reverse(space)));
    return (i[0] * x.dim(1) + i[1]) * product(space) + position;
  });
  return {maxPool(x, window), indices};
}

static Tensor averagePool(Node &node) {
  return averagePool(requireFloats(node.input(0), "the input"), poolWindow(node),
                     node.flag("count_include_pad") ? Padding::Counts : Padding::Ignored);
}

static Tensor lpPool(Node &node) {
  auto p = static_cast<double>(node.positive("p", 2));
  Tensor powers = map([&](Scalar v) { return absPower(v, p); }, atLeastF32(node.input(0)));
  Tensor sums = sumPool(powers, poolWindow(node));
  return castLike(map([&](Scalar v) { return root(v, p); }, sums), node.input(0));
}

static Op::Import global(Tensor (*reduction)(const Tensor &, llvm::ArrayRef<int64_t>,
                                             ReducedAxes)) {
  return [=](Node &node) {
    Tensor x = node.input(0, MinRank{2});
    return reduction(x, axesFrom(2, x), KeepDims);
  };
}

static Tensor globalLpPool(Node &node) {
  Tensor x = node.input(0, MinRank{2});
  return lpNorm(x, static_cast<double>(node.positive("p", 2)), axesFrom(2, x), KeepDims);
}

static Tensor maxUnpool(Node &node) {
  Tensor x = node.input(0, MinRank{3});
  Shape shape = firstOf(x.shape(), 2);
  for (auto [axis, length] :
       llvm::zip_equal(plainWindow(node, kernelShape(node)), after(x.shape(), 2)))
    shape.push_back((length - 1) * axis.stride + axis.size - axis.low - axis.high);
  shape = requireSizes(node.has(2) ? requireShape(node.input(2), {x.rank()}, "the shape").sizes()
                                   : shape);
  Tensor indices = requireShape(node.input(1), x.shape(), "the indices");
  Tensor placed = scatterElements(flattened(zeros(shape, x.dtype())), flattened(indices),
                                  flattened(x), 0, replace, BadIndex::Fail);
  return reshape(placed, shape);
}

Ops windowOps() {
  return {
      {"Conv", SinceOpset{1}, conv},
      {"ConvTranspose", SinceOpset{1}, convTranspose},
      {"DeformConv", SinceOpset{19}, deformConv},
      {"CausalConvWithState", SinceOpset{27}, causalConv},
      {"Col2Im", SinceOpset{18}, col2Im},
      {"MaxPool", SinceOpset{1}, maxPool},
      {"AveragePool", SinceOpset{1}, averagePool},
      {"LpPool", SinceOpset{2}, lpPool},
      {"GlobalMaxPool", SinceOpset{1}, global(largest)},
      {"GlobalAveragePool", SinceOpset{1}, global(mean)},
      {"GlobalLpPool", SinceOpset{2}, globalLpPool},
      {"MaxUnpool", SinceOpset{9}, maxUnpool},
  };
}

} // namespace pliant::onnx
