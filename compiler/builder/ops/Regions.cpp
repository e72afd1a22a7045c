//===- Regions.cpp - Pool regions of an image to one size -----------------===//
#include "compiler/builder/ops/Regions.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"

namespace pliant {

namespace {
struct Edges {
  Scalar low, high;
};
using Region = std::array<Edges, 2>;
} // namespace

/// `pooled` gets the element's index, the position of its image, and its region in the image's
/// units, with the vertical axis first.
static Tensor
poolRegions(const Tensor &x, const Regions &regions,
            llvm::function_ref<Scalar(const Index &, Position, const Region &)> pooled) {
  requireFloats(requireRank(x, 4, "the input"), "the input");
  if (regions.height < 1 || regions.width < 1)
    invalid("cannot pool regions to {0} by {1}", regions.height, regions.width);
  Size count = requireRank(regions.images, 1, "the batch indices").dim(0);
  Tensor boxes =
      cast(requireShape(regions.boxes, {count, 4}, "the regions"), atLeastF32(x.dtype()));
  return generate({count, x.dim(1), regions.height, regions.width}, [&](const Index &i) {
    auto edge = [&](int64_t column) { return boxes.at({i[0], column}) * regions.scale; };
    Position image = resolveIndex(regions.images.at({i[0]}), x.dim(0), BadIndex::Fail);
    return cast(pooled(i, image, {{{edge(1), edge(3)}, {edge(0), edge(2)}}}), x.dtype());
  });
}

/// A whole float as a size from 0 to `highest`.
static Size sizeUpTo(Scalar whole, const Size &highest) {
  return max(min(cast(whole, DType::I64).size(), highest), 0);
}

namespace {

/// The two elements around a point on an axis. Up to one element beyond the ends, the ends stand
/// in.
struct Neighbours {
  Neighbours(Scalar at, const Size &length) {
    Scalar end = cast(length, at.dtype());
    inside = (at >= -1) & (at <= end) & (length > 0);
    at = clamp(at, 0, end - 1);
    positions[0] = sizeUpTo(floor(at), length - 1);
    positions[1] = min(positions[0] + 1, length - 1);
    weights = {1 - (at - floor(at)), at - floor(at)};
  }

  Scalar inside;
  std::array<Size, 2> positions;
  std::array<Scalar, 2> weights;
};

} // namespace

Tensor roiAlign(const Tensor &x, const Regions &regions, const RoiAlignOptions &options) {
  // Far more than any region within an image needs. It bounds the time that a wild one takes.
  constexpr int64_t kMostSamples = 1 << 12;
  DType real = atLeastF32(x.dtype());
  auto combine = [&](Scalar a, Scalar b) { return options.largest ? max(a, b) : a + b; };
  Scalar nothing = options.largest ? Scalar::lowest(real) : Scalar::integer(0, real);
  return poolRegions(x, regions, [&](const Index &i, Position image, const Region &box) {
    Scalars bin, start;
    Sizes samples;
    for (auto [axis, interval] : llvm::enumerate(box)) {
      Scalar span = interval.high - interval.low;
      Scalar length = options.halfPixel ? span : max(span, 1);
      bin.push_back(length / (axis == 0 ? regions.height : regions.width));
      start.push_back(interval.low - (options.halfPixel ? 0.5 : 0) +
                      cast(i[2 + axis], real) * bin.back());
      samples.push_back(options.samples > 0 ? options.samples
                                            : sizeUpTo(ceil(bin.back()), kMostSamples));
    }
    Scalar total = foldOver(samples, nothing, [&](const Index &sample, Scalar running) {
      auto around = [&](int64_t axis) {
        Scalar offset = (cast(sample[axis], real) + 0.5) * bin[axis] / cast(samples[axis], real);
        return Neighbours(start[axis] + offset, x.dim(2 + axis));
      };
      Neighbours rows = around(0), columns = around(1);
      Scalar inside = rows.inside & columns.inside & image.valid;
      Scalar value = nothing;
      for (auto [row, height] : llvm::zip(rows.positions, rows.weights))
        for (auto [column, width] : llvm::zip(columns.positions, columns.weights)) {
          Scalar element = cast(x.atIf(inside, {image.at, i[1], row, column}), real);
          value = combine(value, select(inside, height * width * element, 0));
        }
      return combine(running, value);
    });
    Size count = product(samples);
    return select(count > 0, options.largest ? total : total / cast(count, real), 0);
  });
}

Tensor roiMaxPool(const Tensor &x, const Regions &regions) {
  return poolRegions(x, regions, [&](const Index &i, Position image, const Region &box) {
    Sizes start, taps;
    for (auto [axis, interval] : llvm::enumerate(box)) {
      Scalar first = roundAway(interval.low), place = cast(i[2 + axis], first.dtype());
      Scalar bin = max(roundAway(interval.high) - first + 1, 1) /
                   (axis == 0 ? regions.height : regions.width);
      Size length = x.shape()[2 + axis];
      start.push_back(sizeUpTo(floor(place * bin) + first, length));
      taps.push_back(max(sizeUpTo(ceil((place + 1) * bin) + first, length) - start.back(), 0));
    }
    Scalar top = foldOver(taps, Scalar::lowest(x.dtype()), [&](const Index &tap, Scalar running) {
      return max(running,
                 x.atIf(image.valid, {image.at, i[1], start[0] + tap[0], start[1] + tap[1]}));
    });
    return select(product(taps) > 0, top, 0);
  });
}

} // namespace pliant
