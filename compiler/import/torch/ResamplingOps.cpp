//===- ResamplingOps.cpp - Resizing and sampling pictures -----------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/Resize.h"
#include "compiler/builder/ops/Sampling.h"
#include "compiler/import/torch/OpTable.h"

namespace pliant::torch {

/// The sizes are argument 1. The scales start at `scalesAt`, as one list or as one argument each.
/// Either they or the sizes may be None.
static llvm::SmallVector<ResizedAxis> resizedAxes(Call &call, size_t scalesAt) {
  Tensor x = requireMinRank(call.tensor(0), 3, "the input");
  size_t count = x.rank() - 2;
  Values scales = call.value(scalesAt).is<Values>() ? call.value(scalesAt).items() : Values();
  while (scales.size() < count)
    scales.push_back(call.value(scalesAt + scales.size()));

  llvm::SmallVector<ResizedAxis> axes;
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const Value &given = scales[axis - 2];
    Scalar scale = call.has(1) && given.is<None>() ? Scalar() : cast(given.number(), DType::F64);
    Size size = call.has(1) ? call.sizes(1, count)[axis - 2]
                            : cast(cast(x.dim(axis), DType::F64) * scale, DType::I64).size();
    axes.push_back({axis, requireSize(size, "cannot resize to a size of {0}"), scale});
  }
  return axes;
}

/// `(input, output_size, align_corners, scales)`
static Import interpolate(ResizeOptions given) {
  return [=](Call &call) {
    Tensor x = call.tensor(0);
    ResizeOptions options = given;
    if (call.flag(2) && !options.antialias)
      options.alignment = Alignment::Corners;
    llvm::SmallVector<ResizedAxis> axes = resizedAxes(call, 3);
    for (ResizedAxis &axis : axes) {
      Size length = x.dim(axis.axis);
      // With antialiasing, PyTorch takes only the ratio from the corners, and not the alignment.
      if (call.flag(2))
        axis.scale = options.antialias ? cast(max(axis.size - 1, 1), DType::F64) /
                                             cast(max(length - 1, 1), DType::F64)
                                       : Scalar();
      // Except in a plain cubic resize, an axis that keeps its size is copied, whatever its scale.
      else if (axis.scale.exists() &&
               (options.antialias || options.interpolation == Interpolation::Linear))
        axis.scale = select(equal(axis.size, length), 1, axis.scale);
    }
    return resize(x, axes, options);
  };
}

//===----------------------------------------------------------------------===//
// Nearest pixels
//===----------------------------------------------------------------------===//
// Where a position is whole in exact arithmetic, rounding decides which pixel is
// taken. PyTorch has two kernels for the CPU, which round differently: a general
// one, and one for small or channels-last pictures. Both are followed step by step.

/// Whether the position of a pixel is that of its corner ("nearest") or centre ("nearest-exact").
namespace {
enum class Anchor : uint8_t { Corner, Centre };
} // namespace

/// How far apart in the input two neighbours of the result lie.
static Scalar stepOf(const ResizedAxis &axis, const Size &length, DType real) {
  return axis.scale.exists() ? cast(1 / axis.scale, real)
                             : cast(length, real) / cast(axis.size, real);
}

static Scalar generalSource(const Size &i, Scalar step, Anchor anchor) {
  Scalar at = cast(i, step.dtype()), half = Scalar::floating(0.5, step.dtype());
  at = anchor == Anchor::Corner ? at * step : max(fma(step, at + half, -half), 0) + half;
  return cast(cast(at, DType::F32), DType::I64);
}

static Scalar channelsLastSource(const Size &i, const ResizedAxis &axis, const Size &length,
                                 Anchor anchor) {
  Scalar at = cast(i, DType::F32), step = stepOf(axis, length, DType::F32);
  if (anchor == Anchor::Centre)
    return cast((at + 0.5) * step, DType::I64);
  step = select(equal(axis.size, length), 1, select(equal(axis.size, 2 * length), 0.5, step));
  return cast(at * step, DType::I64);
}

/// `(input, output_size, scales)`
static Import nearest(Anchor anchor) {
  return [=](Call &call) {
    constexpr int64_t kMostSmallSides = 128, kMostNarrowChannels = 3;
    Tensor x = call.tensor(0);
    llvm::SmallVector<ResizedAxis> resized = resizedAxes(call, 2);
    Scalar isGeneral =
        Scalar(!call.expected.isChannelsLast) | (x.dim(1) <= Scalar(kMostNarrowChannels));
    if (resized.size() == 2)
      isGeneral = isGeneral & (resized[0].size + resized[1].size > Scalar(kMostSmallSides));
    DType real = x.dtype() == DType::F64 ? DType::F64 : DType::F32;

    Axes axes;
    Tensors sources;
    for (const ResizedAxis &axis : resized) {
      Size length = x.dim(axis.axis);
      check((length > 0) | equal(axis.size, 0), "cannot resize an empty axis to a size of {0}",
            {axis.size});
      axes.push_back(axis.axis);
      sources.push_back(generate({axis.size}, [&](const Index &i) {
        Scalar source = select(isGeneral, generalSource(i[0], stepOf(axis, length, real), anchor),
                               channelsLastSource(i[0], axis, length, anchor));
        return clamp(source, 0, length - 1);
      }));
    }
    return copyPositions(x, axes, sources);
  };
}

static Tensor sampleGrid(Call &call) {
  using enum Interpolation;
  using enum Outside;
  return gridSample(call.tensor(0), call.tensor(1),
                    call.choice<Interpolation>(
                        2, {{"bilinear", Linear}, {"nearest", Nearest}, {"bicubic", Cubic}}),
                    call.choice<Outside>(
                        3, {{"zeros", Zeros}, {"border", Border}, {"reflection", EarlyReflection}}),
                    call.flag(4));
}

Ops resamplingOps() {
  using enum Interpolation;
  return {
      {"upsample_nearest1d upsample_nearest1d.vec upsample_nearest2d upsample_nearest2d.vec "
       "upsample_nearest3d upsample_nearest3d.vec",
       nearest(Anchor::Corner)},
      {"_upsample_nearest_exact1d _upsample_nearest_exact1d.vec _upsample_nearest_exact2d "
       "_upsample_nearest_exact2d.vec _upsample_nearest_exact3d _upsample_nearest_exact3d.vec",
       nearest(Anchor::Centre)},
      {"upsample_linear1d upsample_linear1d.vec upsample_bilinear2d upsample_bilinear2d.vec "
       "upsample_trilinear3d upsample_trilinear3d.vec",
       interpolate({Linear})},
      {"upsample_bicubic2d upsample_bicubic2d.vec", interpolate({Cubic})},
      {"_upsample_bilinear2d_aa _upsample_bilinear2d_aa.vec",
       interpolate({.interpolation = Linear, .antialias = true, .excludeOutside = true})},
      {"_upsample_bicubic2d_aa _upsample_bicubic2d_aa.vec",
       interpolate({.interpolation = Cubic,
                    .antialias = true,
                    .excludeOutside = true,
                    .cubicCoefficient = -0.5})},
      {"grid_sampler grid_sampler_2d grid_sampler_3d", sampleGrid},
  };
}

} // namespace pliant::torch
