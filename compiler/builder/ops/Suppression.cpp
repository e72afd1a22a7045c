//===- Suppression.cpp - Keep the best of the boxes that overlap ----------===//
#include "compiler/builder/ops/Suppression.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Scans.h"
#include "compiler/builder/ops/Sorting.h"

namespace pliant {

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

} // namespace pliant
