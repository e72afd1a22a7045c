//===- Boxes.cpp - Operations on the boxes of object detection ------------===//
#include "compiler/builder/Boxes.h"

#include "compiler/builder/Control.h"
#include "compiler/builder/Indexing.h"
#include "compiler/builder/Operands.h"
#include "compiler/builder/Scans.h"
#include "compiler/builder/Sorting.h"
#include "compiler/builder/Views.h"

namespace pliant {

//===----------------------------------------------------------------------===//
// Suppression
//===----------------------------------------------------------------------===//

namespace {

struct Interval {
  Scalar length() const { return high - low; }
  Scalar sharedWith(const Interval &other) const {
    return max(minNumber(high, other.high) - maxNumber(low, other.low), 0);
  }

  Scalar low, high;
};

using Box = std::array<Interval, 2>;

} // namespace

static Box boxAt(const Tensor &boxes, const Size &batch, const Size &position, bool centered) {
  Box box;
  for (auto [axis, interval] : llvm::enumerate(box)) {
    Scalar a = boxes.at({batch, position, axis}), b = boxes.at({batch, position, axis + 2});
    interval =
        centered ? Interval{a - b / 2, a + b / 2} : Interval{minNumber(a, b), maxNumber(a, b)};
  }
  return box;
}

static Scalar overlapsMoreThan(Scalar limit, const Box &a, const Box &b) {
  Scalar shared = a[0].sharedWith(b[0]) * a[1].sharedWith(b[1]);
  Scalar both = a[0].length() * a[1].length() + b[0].length() * b[1].length() - shared;
  return (shared > 0) & (shared / both > limit);
}

Tensor nonMaxSuppression(const Tensor &givenBoxes, const Tensor &scores,
                         const Suppression &options) {
  Size count = requireRank(scores, 3, "the scores").dim(2);
  Tensor boxes = atLeastF32(requireShape(givenBoxes, {scores.dim(0), count, 4}, "the boxes"));
  Scalar overlap = cast(options.overlap, boxes.dtype());
  Size most = max(min(options.mostPerClass, count), 0);
  Ranked ranked = sort(scores, 2, Extremum::Largest);

  // Each class lists the boxes that it keeps, and -1 fills the rest of the list.
  auto suppress = [&](const Index &row, llvm::ArrayRef<Buffer> lists) {
    auto boxNumber = [&](Scalar number) {
      return boxAt(boxes, row[0], number.size(), options.centered);
    };
    auto remains = [&](const Scalars &state) { return (state[0] < count) & (state[1] < most); };
    auto consider = [&](const Scalars &state) -> Scalars {
      Index entry = joined({row, state[0].size()});
      Scalar candidate = ranked.positions.at(entry), kept = state[1];
      Scalar eligible = options.score.exists()
                            ? ranked.values.at(entry) > cast(options.score, scores.dtype())
                            : Scalar::integer(1, DType::Bool);
      Box box = boxNumber(candidate);
      Scalars search = whileTrue(
          {Size(0), eligible}, [&](const Scalars &s) { return (s[0] < kept) & s[1]; },
          [&](const Scalars &s) -> Scalars {
            Box better = boxNumber(lists[0].read(joined({row, s[0].size()})));
            return {s[0] + 1, ~overlapsMoreThan(overlap, box, better)};
          });
      lists[0].write(joined({row, kept.size()}), select(search[1], candidate, -1));
      return {state[0] + 1, kept + cast(search[1], DType::I64)};
    };
    whileTrue({Size(0), Size(0)}, remains, consider);
  };
  Shape rows = firstOf(scores.shape(), 2);
  Tensor lists = update({full(joined({rows, most}), Size(-1))}, rows, suppress).front();

  Tensor found = nonZero(lists >= 0);
  return generate({found.dim(1), 3}, [&](const Index &i) {
    auto coordinate = [&](const Size &axis) { return found.at({axis, i[0]}).size(); };
    Index entry{coordinate(0), coordinate(1), coordinate(2)};
    return select(i[1] < 2, coordinate(i[1]), lists.at(entry));
  });
}

//===----------------------------------------------------------------------===//
// Pooling of regions
//===----------------------------------------------------------------------===//

/// `pooled` gets the element's index, the position of its image, and its region in the image's
/// units, with the vertical axis first.
static Tensor poolRegions(const Tensor &x, const Regions &regions,
                          llvm::function_ref<Scalar(const Index &, Position, const Box &)> pooled) {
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
  return poolRegions(x, regions, [&](const Index &i, Position image, const Box &box) {
    Scalars bin, start;
    Sizes samples;
    for (auto [axis, interval] : llvm::enumerate(box)) {
      Scalar length = options.halfPixel ? interval.length() : max(interval.length(), 1);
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
      for (auto [row, height] : llvm::zip(rows.positions, rows.weights))
        for (auto [column, width] : llvm::zip(columns.positions, columns.weights)) {
          Scalar element = cast(x.atIf(inside, {image.at, i[1], row, column}), real);
          running = combine(running, select(inside, height * width * element, 0));
        }
      return running;
    });
    Size count = product(samples);
    return select(count > 0, options.largest ? total : total / cast(count, real), 0);
  });
}

Tensor roiMaxPool(const Tensor &x, const Regions &regions) {
  return poolRegions(x, regions, [&](const Index &i, Position image, const Box &box) {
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
