//===- Resize.cpp - The same picture at another size ----------------------===//
#include "compiler/builder/ops/Resize.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Reductions.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

static DType interpolatedDType(DType dtype) {
  if (isFloat(dtype))
    return atLeastF32(dtype);
  return bitWidth(dtype) <= 16 ? DType::F32 : DType::F64;
}

namespace {

/// Works in the precision of the scale, as other engines do, so that ties fall the same way.
class AxisResizer {
public:
  AxisResizer(const Tensor &x, const ResizedAxis &resized, const ResizeOptions &options)
      : axis(x.axis(resized.axis)), length(x.dim(axis)),
        size(requireSize(resized.size, "cannot resize to a size of {0}")), given(resized),
        options(options),
        real(given.scale.exists() ? atLeastF32(given.scale.dtype()) : DType::F64) {
    check((length > 0) | equal(size, 0), "cannot resize an empty axis to a size of {0}", {size});
  }

  bool changesNothing() const {
    return size == length && (!given.scale.exists() || given.scale.knownFloat() == 1.0) &&
           options.alignment != Alignment::Crop && options.alignment != Alignment::Centers;
  }

  bool shrinks() const {
    return options.antialias || (given.scale.exists() ? given.scale.knownFloat().value_or(1) < 1
                                                      : provablyLess(size, length));
  }

  Scalar isInside(const Size &i) const {
    Scalar at = coordinate(i);
    return (at >= 0) & (at <= number(length - 1));
  }

  /// How often the nearest elements repeat, if they all do so equally often.
  std::optional<int64_t> repeats() const {
    using enum Alignment;
    using enum Rounding;
    const std::optional<int64_t> times = exactQuotient(size, length).value_or(0).constant();
    if (times <= 0 ||
        (given.scale.exists() && given.scale.knownFloat() != static_cast<double>(*times)))
      return std::nullopt;
    const bool roundsDown = options.rounding == Floor || options.rounding == CeilIfShrinking;
    const bool takesFloor =
        roundsDown && llvm::is_contained({Asymmetric, Centers}, options.alignment);
    const bool takesNearest = llvm::is_contained({HalfDown, HalfUp}, options.rounding) &&
                              llvm::is_contained({HalfPixel, PytorchHalfPixel}, options.alignment);
    return takesFloor || takesNearest ? times : std::nullopt;
  }

  /// For each element of the result, the position of the one that it copies.
  Tensor nearest() const {
    if (const std::optional<int64_t> times = repeats())
      return generate({size}, [&](const Index &i) { return Scalar(floorDiv(i[0], *times)); });
    return generate({size},
                    [&](const Index &i) { return inside(positionOf(round(coordinate(i[0])))); });
  }

  Tensor interpolate(const Tensor &x) const {
    Tensors table = filters(x.dtype());
    Size taps = table[0].dim(0);
    return generate(replaced(x.shape(), axis, size), [&](const Index &i) {
      auto term = [&](const Index &tap) {
        Index entry{tap[0], i[axis]};
        Scalar weight = table[1].at(entry);
        // An infinity must not reach the neighbours that give it no weight.
        return select(equal(weight, 0), 0,
                      weight * x.at(replaced(i, axis, table[0].at(entry).size())));
      };
      if (options.antialias)
        return sumOver({taps}, x.dtype(), term);
      Scalar total = term({0});
      for (int64_t tap = 1; tap < 2 * radiusOf(options.interpolation); ++tap)
        total = total + term({tap});
      return total;
    });
  }

  int64_t axis;
  Size length, size;

private:
  Scalar number(Scalar value) const { return cast(value, real); }
  Size inside(const Size &position) const { return foldIntoRange(position, length, Border::Edge); }

  /// Divides by the scale. Between two sizes that is exact wherever the quotient is whole.
  Scalar unscaled(Scalar value) const {
    return given.scale.exists() ? value / number(given.scale)
                                : value * number(length) / number(size);
  }

  Scalar coordinate(const Size &index) const {
    Scalar i = number(index), last = number(length - 1), steps = number(max(size - 1, 1));
    Scalar center = unscaled(i + 0.5);
    switch (options.alignment) {
    case Alignment::HalfPixel:
      return center - 0.5;
    case Alignment::HalfPixelSymmetric:
      return (number(length) - unscaled(number(size))) / 2 + center - 0.5;
    case Alignment::PytorchHalfPixel:
      return select(size > 1, center - 0.5, 0);
    case Alignment::Centers:
      return center;
    case Alignment::Corners:
      return i * last / steps;
    case Alignment::Asymmetric:
      return unscaled(i);
    case Alignment::Crop:
      Scalar start = number(given.start), width = number(given.end) - start;
      return start * last + select(size > 1, i, 0.5) * width * last / steps;
    }
    llvm_unreachable("unknown alignment");
  }

  Scalar round(Scalar at) const {
    switch (options.rounding) {
    case Rounding::HalfDown:
      return ceil(at - 0.5);
    case Rounding::HalfUp:
      return floor(at + 0.5);
    case Rounding::Floor:
      return floor(at);
    case Rounding::Ceil:
      return ceil(at);
    case Rounding::CeilIfShrinking:
      return select(unscaled(number(1)) > 1, ceil(at), floor(at));
    }
    llvm_unreachable("unknown rounding");
  }

  /// The positions and the weights, [tap, element], of what each element of the result sums.
  Tensors filters(DType dtype) const {
    Scalar stretch = options.antialias ? maxNumber(unscaled(number(1)), 1) : number(1);
    Size radius = radiusOf(options.interpolation);
    if (options.antialias)
      radius = max(min(positionOf(ceil(stretch * number(radius))), radius * (length + 1)), 1);
    Tensors table = generateAll({2 * radius, size}, [&](const Index &i) -> Scalars {
      Scalar at = coordinate(i[1]);
      Size position = positionOf(floor(at)) + 1 - radius + i[0];
      Scalar offset = number(i[0] + 1 - radius) - (at - floor(at));
      Scalar weight = filter(offset / stretch, options.interpolation, options.cubicCoefficient);
      if (options.excludeOutside)
        weight = select(inBounds(position, length), weight, 0);
      return {inside(position), cast(weight, dtype)};
    });
    if (options.antialias || options.excludeOutside)
      table[1] = table[1] / sum(table[1], {0}, KeepDims);
    return table;
  }

  ResizedAxis given;
  const ResizeOptions &options;
  DType real;
};

} // namespace

Tensor copyPositions(const Tensor &x, llvm::ArrayRef<int64_t> axes,
                     llvm::ArrayRef<Tensor> sources) {
  Shape shape = x.shape();
  for (auto [axis, source] : llvm::zip_equal(axes, sources))
    shape[axis] = source.dim(0);
  return generate(shape, [&](Index i) {
    for (auto [axis, source] : llvm::zip_equal(axes, sources))
      i[axis] = source.at({i[axis]}).size();
    return x.at(i);
  });
}

static Tensor copyNearest(const Tensor &x, llvm::ArrayRef<AxisResizer> resizers) {
  return copyPositions(x, llvm::map_to_vector(resizers, std::mem_fn(&AxisResizer::axis)),
                       llvm::map_to_vector<4>(resizers, std::mem_fn(&AxisResizer::nearest)));
}

/// One axis at a time. The last one takes gathers, so it goes when the picture is smallest.
static Tensor interpolate(const Tensor &x, llvm::ArrayRef<AxisResizer> resizers) {
  Tensor y = cast(x, interpolatedDType(x.dtype()));
  for (const AxisResizer &resizer : resizers)
    if (resizer.shrinks())
      y = resizer.interpolate(y);
  for (const AxisResizer &resizer : llvm::reverse(resizers))
    if (!resizer.shrinks())
      y = resizer.interpolate(y);
  return map([&](Scalar v) { return cast(isFloat(x.dtype()) ? v : roundEven(v), x.dtype()); }, y);
}

Tensor resize(const Tensor &x, llvm::ArrayRef<ResizedAxis> axes, const ResizeOptions &options) {
  normalizeAxes(llvm::map_to_vector(axes, std::mem_fn(&ResizedAxis::axis)), x.rank());
  std::vector<AxisResizer> resizers;
  for (const ResizedAxis &axis : axes)
    if (AxisResizer resizer(x, axis, options); !resizer.changesNothing())
      resizers.push_back(resizer);
  if (resizers.empty())
    return x;

  Tensor y = options.interpolation == Interpolation::Nearest ? copyNearest(x, resizers)
                                                             : interpolate(x, resizers);
  if (options.alignment != Alignment::Crop)
    return y;
  return generate(y.shape(), [&](const Index &i) {
    Scalar inside = true;
    for (const AxisResizer &resizer : resizers)
      inside = inside & resizer.isInside(i[resizer.axis]);
    return select(inside, y.at(i), options.extrapolation);
  });
}

} // namespace pliant
