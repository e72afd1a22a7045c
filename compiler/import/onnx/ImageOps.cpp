//===- ImageOps.cpp - Resizing, sampling and object detection -------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Regions.h"
#include "compiler/builder/ops/Resize.h"
#include "compiler/builder/ops/Sampling.h"
#include "compiler/builder/ops/Suppression.h"
#include "compiler/import/onnx/OpTable.h"

#include <cmath>

namespace pliant::onnx {

using ResizedAxes = llvm::SmallVector<ResizedAxis>;

static Interpolation interpolationOf(Node &node, Interpolation fallback) {
  using enum Interpolation;
  if (!node.hasAttr("mode"))
    return fallback;
  return node.choice<Interpolation>("mode", {{"nearest", Nearest},
                                             {"linear", Linear},
                                             {"bilinear", Linear},
                                             {"cubic", Cubic},
                                             {"bicubic", Cubic}});
}

/// Whole factors and divisors keep the size within the algebra.
static Size scaledSize(const Size &size, Scalar scale) {
  check(scale > 0, "a scale must be positive");
  constexpr double kLargestExact = 1 << 20;
  if (double known = scale.knownFloat().value_or(0);
      known > 1 / kLargestExact && known < kLargestExact) {
    if (known == std::floor(known))
      return size * static_cast<int64_t>(known);
    if (1 / known == std::floor(1 / known))
      return floorDiv(size, static_cast<int64_t>(1 / known));
  }
  return cast(cast(size, scale.dtype()) * scale, DType::I64).size();
}

static Scalars oneForEach(const Tensor &list, size_t count, const std::string &what) {
  return requireShape(list, {count}, what).elements();
}

static ResizedAxes byScales(const Tensor &x, const Axes &axes, const Scalars &scales) {
  ResizedAxes resized;
  for (auto [axis, scale] : llvm::zip_equal(axes, scales))
    resized.push_back({axis, scaledSize(x.dim(axis), scale), scale});
  return resized;
}

static ResizedAxes bySizes(Node &node, const Tensor &x, const Axes &axes, const Scalars &sizes) {
  using Binary = Scalar (*)(Scalar, Scalar);
  auto choose =
      node.choice<Binary>("keep_aspect_ratio_policy", {{"stretch", nullptr},
                                                       {"not_larger", Binary{minNumber}},
                                                       {"not_smaller", Binary{maxNumber}}});
  ResizedAxes resized;
  Scalar scale = NAN;
  for (auto [axis, size] : llvm::zip_equal(axes, sizes)) {
    resized.push_back({axis, size.size()});
    if (choose)
      scale = choose(scale, cast(size, DType::F64) / cast(x.dim(axis), DType::F64));
  }
  if (choose)
    for (ResizedAxis &axis : resized) {
      axis.size = cast(floor(scale * cast(x.dim(axis.axis), DType::F64) + 0.5), DType::I64).size();
      axis.scale = scale;
    }
  return resized;
}

/// Upsample, and Resize in opset 10.
static Tensor upsample(Node &node) {
  Tensor x = node.input(0);
  Scalars given;
  for (double scale : node.attrOr("scales", Floats()))
    given.push_back(Scalar::floating(scale, DType::F32));
  Tensor scales = node.has(1) ? node.input(1) : vectorOf(given, DType::F32);
  return resize(x, byScales(x, axesFrom(0, x), oneForEach(scales, x.rank(), "the scales")),
                {.interpolation = interpolationOf(node, Interpolation::Nearest),
                 .alignment = Alignment::Asymmetric,
                 .rounding = Rounding::CeilIfShrinking});
}

static ResizeOptions resizeOptions(Node &node) {
  using enum Alignment;
  using enum Rounding;
  return {
      .interpolation = interpolationOf(node, Interpolation::Nearest),
      .alignment = node.choice<Alignment>("coordinate_transformation_mode",
                                          {{"half_pixel", HalfPixel},
                                           {"half_pixel_symmetric", HalfPixelSymmetric},
                                           {"pytorch_half_pixel", PytorchHalfPixel},
                                           {"tf_half_pixel_for_nn", Centers},
                                           {"align_corners", Corners},
                                           {"asymmetric", Asymmetric},
                                           {"tf_crop_and_resize", Crop}}),
      .rounding = node.choice<Rounding>("nearest_mode", {{"round_prefer_floor", HalfDown},
                                                         {"round_prefer_ceil", HalfUp},
                                                         {"floor", Floor},
                                                         {"ceil", Ceil}}),
      .antialias = node.flag("antialias"),
      .excludeOutside = node.flag("exclude_outside"),
      .cubicCoefficient = node.attr("cubic_coeff_a", -0.75),
      .extrapolation = node.attr("extrapolation_value", 0.0),
  };
}

static Tensor resize(Node &node) {
  if (node.opset() < 11)
    return upsample(node);
  Tensor x = node.input(0);
  Axes axes = node.attrOr("axes", axesFrom(0, x));
  // An empty tensor stands for an input that was left out.
  auto isGiven = [&](size_t input) { return node.has(input) && node.input(input).count() != 0; };
  if (isGiven(2) && isGiven(3))
    check(equal(node.input(2).count(), 0), "it has both scales and sizes");
  ResizedAxes resized =
      isGiven(3) ? bySizes(node, x, axes, oneForEach(node.input(3), axes.size(), "the sizes"))
                 : byScales(x, axes, oneForEach(node.input(2), axes.size(), "the scales"));
  ResizeOptions options = resizeOptions(node);
  if (options.alignment == Alignment::Crop) {
    Scalars region = oneForEach(node.input(1), 2 * axes.size(), "the region");
    for (auto [number, axis] : llvm::enumerate(resized)) {
      axis.start = region[number];
      axis.end = region[axes.size() + number];
    }
  }
  return resize(x, resized, options);
}

static Tensor gridSample(Node &node) {
  using enum Outside;
  auto outside = node.choice<Outside>(
      "padding_mode", {{"zeros", Zeros}, {"border", Border}, {"reflection", Reflection}});
  return gridSample(node.input(0), node.input(1), interpolationOf(node, Interpolation::Linear),
                    outside, node.flag("align_corners"));
}

static Tensor affineGrid(Node &node) {
  Tensor theta = node.input(0, Rank{3});
  Sizes sizes = node.input(1).sizes();
  if (sizes.size() < 3)
    invalid("the size needs a batch, channels and at least one more entry, but has {0}",
            sizes.size());
  requireEqual(theta.dim(0), sizes[0], "theta has a batch size of {0}, but the size says {1}");
  return affineGrid(theta, after(sizes, 2), node.flag("align_corners"));
}

static Tensor roiAlign(Node &node) {
  Regions regions{node.input(1), node.input(2), node.attr("spatial_scale", 1.0),
                  node.positive("output_height", 1), node.positive("output_width", 1)};
  bool halfPixel =
      node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  return roiAlign(
      node.input(0), regions,
      {.samples = node.attr("sampling_ratio", 0) > 0 ? node.positive("sampling_ratio") : 0,
       .halfPixel = halfPixel,
       .largest = node.choice<bool>("mode", {{"avg", false}, {"max", true}})});
}

static Tensor maxRoiPool(Node &node) {
  Tensor rows = requireShape(node.input(1), {node.input(1, Rank{2}).dim(0), 5}, "the regions");
  Axes pooled = node.ints("pooled_shape", 2, 0, 1);
  return roiMaxPool(node.input(0), {narrow(rows, 1, 1, 4), cast(pick(rows, 1, 0), DType::I64),
                                    node.attr("spatial_scale", 1.0), pooled[0], pooled[1]});
}

static Tensor nonMaxSuppression(Node &node) {
  return nonMaxSuppression(node.input(0), node.input(1),
                           {.mostPerClass = node.has(2) ? node.size(2) : 0,
                            .overlap = node.has(3) ? node.input(3).item() : 0.0,
                            .score = node.has(4) ? node.input(4).item() : Scalar(),
                            .centered = node.flag("center_point_box")});
}

Ops imageOps() {
  return {
      {"Resize", SinceOpset{10}, resize},
      {"Upsample", SinceOpset{7}, upsample},
      {"GridSample", SinceOpset{16}, gridSample},
      {"AffineGrid", SinceOpset{20}, affineGrid},
      {"RoiAlign", SinceOpset{10}, roiAlign},
      {"MaxRoiPool", SinceOpset{1}, maxRoiPool},
      {"NonMaxSuppression", SinceOpset{10}, nonMaxSuppression},
  };
}

} // namespace pliant::onnx
