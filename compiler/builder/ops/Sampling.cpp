//===- Sampling.cpp - Read a tensor at given coordinates ------------------===//
#include "compiler/builder/ops/Sampling.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"

namespace pliant {

namespace {
struct Sampling {
  Interpolation interpolation;
  Outside outside;
  bool alignCorners;
};
} // namespace

static Position locate(const Size &position, const Size &length, const Sampling &sampling) {
  if (sampling.outside == Outside::Zeros)
    return {position, inBounds(position, length)};
  if (sampling.outside == Outside::Border)
    return {foldIntoRange(position, length, Border::Edge), length > 0};
  if (sampling.alignCorners)
    return {foldIntoRange(position, length, Border::Reflect), length > 0};
  // The mirror is at the outer side of the last element, which therefore repeats.
  Size phase = mod(position, max(2 * length, 1));
  return {min(phase, 2 * length - 1 - phase), length > 0};
}

/// The mirror image of `at` that lies between the two mirrors.
static Scalar mirrored(Scalar at, const Size &length, bool alignCorners) {
  double first = alignCorners ? 0 : -0.5;
  Scalar span = cast(max(length - (alignCorners ? 1 : 0), 1), at.dtype());
  Scalar phase = abs(at - first) % (2 * span);
  return min(phase, 2 * span - phase) + first;
}

/// Fixes one more axis after those of `index`, until none is left. `valid` guards the read.
static Scalar sample(const Tensor &x, llvm::ArrayRef<Size> index, Scalar valid,
                     llvm::ArrayRef<Scalar> coordinates, const Sampling &sampling) {
  if (coordinates.empty())
    return x.atIf(valid, index);
  // NaN is far outside.
  Scalar at = clamp(maxNumber(coordinates.front(), -kLargestSize), -kLargestSize, kLargestSize);
  auto read = [&](const Size &position) {
    auto [found, exists] = locate(position, x.shape()[index.size()], sampling);
    return sample(x, joined({index, found}), valid & exists, coordinates.drop_front(), sampling);
  };
  if (sampling.interpolation == Interpolation::Nearest) {
    if (sampling.outside == Outside::EarlyReflection)
      at = mirrored(at, x.shape()[index.size()], sampling.alignCorners);
    return read(positionOf(roundEven(at)));
  }

  constexpr double kCubicCoefficient = -0.75;
  int64_t radius = radiusOf(sampling.interpolation);
  Scalar total = 0, below = floor(at);
  Size origin = positionOf(below);
  for (int64_t tap = 1 - radius; tap <= radius; ++tap) {
    Scalar weight = filter(tap - (at - below), sampling.interpolation, kCubicCoefficient);
    total = total + weight * cast(read(origin + tap), at.dtype());
  }
  return total;
}

/// Each axis multiplies the length of the formula.
static void limitSampledAxes(size_t count) {
  constexpr size_t kMostAxes = 4;
  if (count > kMostAxes)
    unsupported("cannot interpolate over {0} axes; the limit is {1}", count, kMostAxes);
}

Scalar sampleLinear(const Tensor &x, llvm::ArrayRef<Size> leading,
                    llvm::ArrayRef<Scalar> coordinates) {
  limitSampledAxes(coordinates.size());
  return sample(x, leading, true, coordinates, {Interpolation::Linear, Outside::Zeros, false});
}

Tensor gridSample(const Tensor &x, const Tensor &grid, Interpolation interpolation, Outside outside,
                  bool alignCorners) {
  int64_t spatial = requireMinRank(x, 3, "the input").rank() - 2;
  limitSampledAxes(spatial);
  Shape places = firstOf(after(requireRank(grid, x.rank(), "the grid").shape(), 1), spatial);
  Tensor points = atLeastF32(requireShape(requireFloats(grid, "the grid"),
                                          joined({x.dim(0), places, Size(spatial)}), "the grid"));
  DType real = x.dtype() == DType::F64 ? DType::F64 : points.dtype();
  return generate(joined({firstOf(x.shape(), 2), places}), [&](const Index &i) {
    Scalars coordinates;
    for (int64_t axis = 0; axis < spatial; ++axis) {
      Scalar unit = cast(points.at(joined({erased(i, 1), Size(spatial - 1 - axis)})), real) + 1;
      Scalar length = cast(x.dim(2 + axis), real);
      coordinates.push_back(alignCorners ? unit / 2 * (length - 1) : (unit * length - 1) / 2);
    }
    Sampling sampling{interpolation, outside, alignCorners};
    return cast(sample(x, firstOf(i, 2), true, coordinates, sampling), x.dtype());
  });
}

Tensor affineGrid(const Tensor &theta, llvm::ArrayRef<Size> sizes, bool alignCorners) {
  int64_t spatial = std::ssize(sizes);
  Shape shape{requireRank(theta, 3, "theta").dim(0)};
  Tensor maps =
      requireShape(requireFloats(theta, "theta"), {shape[0], spatial, spatial + 1}, "theta");
  for (const Size &size : sizes)
    shape.push_back(requireSize(size, "a grid cannot have a size of {0}"));
  shape.push_back(spatial);
  // Terms of opposite signs cancel, so they are summed in f64.
  return generate(shape, [&](const Index &i) {
    auto entry = [&](int64_t column) {
      return cast(maps.at({i[0], i.back(), column}), DType::F64);
    };
    Scalar total = entry(spatial);
    for (int64_t column = 0; column < spatial; ++column) {
      const Size &place = i[spatial - column], &size = shape[spatial - column];
      Size span = alignCorners ? max(size - 1, 1) : size;
      Size offset = alignCorners ? 2 * place - span : 2 * place + 1 - span;
      total = total + entry(column) * cast(offset, DType::F64) / cast(span, DType::F64);
    }
    return cast(total, theta.dtype());
  });
}

} // namespace pliant
