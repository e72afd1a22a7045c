//===- Suppression.cpp - Keep the best of the boxes that overlap ----------===//
#include "compiler/builder/ops/Suppression.h"

#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Compaction.h"
#include "compiler/builder/ops/Ranking.h"

namespace pliant {

namespace {

struct Interval {
  Scalar length() const { return high - low; }
  Scalar sharedWith(const Interval &other) const {
    return atLeast(minNumber(high, other.high) - maxNumber(low, other.low), 0);
  }

  Scalar low, high;
};

using Rectangle = std::array<Interval, 2>;

} // namespace

static Rectangle boxAt(const Tensor &boxes, const Size &batch, const Size &position,
                       bool centered) {
  Rectangle box;
  for (auto [axis, interval] : llvm::enumerate(box)) {
    Scalar a = boxes.at({batch, position, axis}), b = boxes.at({batch, position, axis + 2});
    interval =
        centered ? Interval{a - b / 2, a + b / 2} : Interval{minNumber(a, b), maxNumber(a, b)};
  }
  return box;
}

static Scalar overlapsMoreThan(Scalar limit, const Rectangle &a, const Rectangle &b) {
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
  const DType keyType = sortKeyOf(Scalar::integer(0, scores.dtype()), Extremum::Largest).dtype();

  // Each class lists the boxes that it keeps, and -1 fills the rest of the list. It seldom gets far
  // down its candidates, so they wait in a heap.
  auto suppress = [&](const Index &row, llvm::ArrayRef<Buffer> out) {
    const Buffer &list = out[0], &keptBoxes = out[1];
    const Heap heap{out[2], out[3], row, Heap::First};
    auto offer = [&](const Size &i, const Scalars &size) -> Scalars {
      const Scalar score = scores.at(joined({row, i}));
      const Scalar counts =
          options.score.exists() ? score > cast(options.score, scores.dtype()) : Scalar(true);
      heap.put(size[0].size(), {sortKeyOf(score, Extremum::Largest), i});
      return {size[0] + cast(counts, DType::I64)};
    };
    const Scalar candidates = forRange(0, count, {Size(0)}, offer).front();
    heap.build(candidates.size());

    auto remains = [&](const Scalars &state) { return (state[0] > 0) & (state[1] < most); };
    auto consider = [&](const Scalars &state) -> Scalars {
      const Size kept = state[1].size();
      const Scalar candidate = heap.at(0).position;
      heap.pop(state[0].size());
      const Rectangle box = boxAt(boxes, row[0], candidate.size(), options.centered);
      auto side = [&](size_t number, const Size &k) { return joined({row, {number, k}}); };
      const Scalar isDropped =
          foldOver({kept}, Scalar::integer(0, DType::Bool), [&](const Index &k, Scalar sofar) {
            Rectangle better;
            for (auto [axis, interval] : llvm::enumerate(better))
              interval = {keptBoxes.read(side(axis, k[0])), keptBoxes.read(side(axis + 2, k[0]))};
            return sofar | overlapsMoreThan(overlap, box, better);
          });
      list.write(joined({row, kept}), select(isDropped, -1, candidate));
      for (auto [axis, interval] : llvm::enumerate(box)) {
        keptBoxes.write(side(axis, kept), interval.low);
        keptBoxes.write(side(axis + 2, kept), interval.high);
      }
      return {state[0] - 1, kept + cast(~isDropped, DType::I64)};
    };
    whileTrue({candidates, Size(0)}, remains, consider);
  };
  Shape rows = firstOf(scores.shape(), 2);
  Tensor lists =
      update({full(joined({rows, most}), Size(-1)),
              uninitialized(joined({rows, {4, most}}), boxes.dtype()),
              uninitialized(scores.shape(), keyType), uninitialized(scores.shape(), DType::I64)},
             rows, suppress)
          .front();

  Tensor found = nonZero(lists >= 0);
  return generate({found.dim(1), 3}, [&](const Index &i) {
    auto coordinate = [&](const Size &axis) { return found.at({axis, i[0]}).size(); };
    Index entry{coordinate(0), coordinate(1), coordinate(2)};
    return select(i[1] < 2, coordinate(i[1]), lists.at(entry));
  });
}

} // namespace pliant
