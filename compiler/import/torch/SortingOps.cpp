//===- SortingOps.cpp - Sorts, and what is found by sorting ---------------===//
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Compaction.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Sorting.h"
#include "compiler/builder/ops/Tables.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"

#include <cmath>

namespace pliant::torch {

static Extremum firstIf(bool largest) { return largest ? Extremum::Largest : Extremum::Smallest; }
static Tensors both(const Ranked &ranked) { return {ranked.values, ranked.positions}; }

/// The axis and the direction are the last two arguments. Every sort is stable.
static Ranked sortOf(Call &call) {
  size_t last = std::max<size_t>(call.values().size(), 3) - 1;
  return sort(call.tensor(0), call.integer(last - 1), firstIf(call.flag(last)));
}

static Tensors top(Call &call) {
  return both(topK(call.tensor(0), call.integer(2), call.size(1), firstIf(call.flag(3))));
}

static Tensors rankedAt(const Tensor &x, int64_t axis, const Size &rank, ReducedAxes keep) {
  check(inBounds(rank, x.dim(axis)), "there is no element of rank {0} among {1}",
        {rank + 1, x.dim(axis)});
  Tensors results = both(sort(x, axis, Extremum::Smallest));
  for (Tensor &result : results)
    result = keep == KeepDims ? narrow(result, axis, rank, 1) : pick(result, axis, rank);
  return results;
}

/// The lower of the two middle elements, or the first NaN.
static Tensors median(const Tensor &x, int64_t axis, ReducedAxes keep) {
  Tensors middle = rankedAt(x, axis, floorDiv(x.dim(axis) - 1, 2), keep);
  Tensor highest = largest(x, {axis}, keep), hasNaN = notEqual(highest, highest);
  return {select(hasNaN, highest, middle[0]),
          select(hasNaN, argExtremum(x, axis, Extremum::Largest, Tie::First, keep), middle[1])};
}

/// That of no floats is NaN.
static Tensor medianOfAll(Call &call) {
  Tensor x = flattened(call.tensor(0));
  if (isFloat(x.dtype()) && !provablyAtMost(1, x.dim(0)))
    x = generate({max(x.dim(0), 1)}, [&](const Index &i) {
      return x.atIf(inBounds(i[0], x.dim(0)), i, Scalar::floating(NAN, x.dtype()));
    });
  return median(x, 0, DropDims)[0];
}

/// The inverse and the counts are empty unless the flags from `flagsAt` on ask for them.
static Tensors distinct(Call &call, const Tensor &x, int64_t axis, const Shape &inverse,
                        size_t flagsAt) {
  Unique found = unique(x, axis, /*sorted=*/true, NaNs::Distinct);
  Tensor nothing = zeros({0}, DType::I64);
  return {found.values, call.flag(flagsAt) ? reshape(found.inverse, inverse) : nothing,
          call.flag(flagsAt + 1) ? found.counts : nothing};
}

/// Merges the runs of equal slices along an axis, or of equal elements.
static Tensors distinctRuns(Call &call) {
  Tensor x = call.has(3) ? call.tensor(0) : flattened(call.tensor(0));
  int64_t axis = call.has(3) ? x.axis(call.integer(3)) : 0;
  Size length = x.dim(axis);
  Tensor startsRun = generate({length}, [&](const Index &i) {
    return foldOver(erased(x.shape(), axis), equal(i[0], 0),
                    [&](const Index &rest, Scalar differs) {
                      return differs | notEqual(x.at(inserted(rest, axis, i[0])),
                                                x.at(inserted(rest, axis, max(i[0] - 1, 0))));
                    });
  });
  auto [starts, counts, inverse] = runsOf(startsRun);
  Tensor nothing = zeros({0}, DType::I64);
  return {gather(x, starts, axis, BadIndex::Fail),
          call.flag(1) ? reshape(inverse, call.has(3) ? inverse.shape() : call.tensor(0).shape())
                       : nothing,
          call.flag(2) ? counts : nothing};
}

/// Bisects each row of `sorted`, or its only one, for the elements of the same row of `values`.
static Tensor searchSorted(Tensor sorted, const Value &values, Call &call) {
  DType dtype = resultType({sorted, values});
  sorted = convert(requireMinRank(sorted, 1, "the sorted sequence"), dtype);
  if (call.has(5))
    sorted = gatherElements(sorted, call.tensor(5), -1, BadIndex::Fail);
  Tensor wanted = asTensor(values, dtype);
  int64_t rowRank = sorted.rank() - 1;
  if (rowRank > 0)
    wanted = requireShape(wanted, replaced(sorted.shape(), rowRank, wanted.dim(-1)), "the values");
  bool isRight = call.flag(3) || (call.has(4) && call.value(4).text() == "right");

  auto search = [&](const Index &i, llvm::ArrayRef<Buffer> out) {
    Size position = bisect(sorted.dim(-1), [&](const Size &place) {
      Scalar element = sorted.at(joined({firstOf(i, rowRank), place}));
      return isRight ? element > wanted.at(i) : element >= wanted.at(i);
    });
    out[0].write(i, cast(position, out[0].dtype()));
  };
  Tensor positions = zeros(wanted.shape(), call.flag(2) ? DType::I32 : DType::I64);
  return update({positions}, wanted.shape(), search).front();
}

/// Whether each element is among the candidates. PyTorch's decomposition chooses between two
/// algorithms by the example's sizes, and so refuses the sizes at which it would choose the other.
static Tensor isIn(Call &call) {
  DType dtype = resultType({call.value(0), call.value(1)});
  Tensor wanted = asTensor(call.value(0), dtype);
  Tensor sorted = sort(flattened(asTensor(call.value(1), dtype)), 0, Extremum::Smallest).values;
  auto search = [&](const Index &i, llvm::ArrayRef<Buffer> out) {
    Scalar x = wanted.at(i);
    // NaNs come last, and equal nothing.
    Size place = bisect(sorted.dim(0), [&](const Size &at) { return ~(sorted.at({at}) < x); });
    Scalar exists = inBounds(place, sorted.dim(0));
    Scalar isFound = exists & equal(sorted.atIf(exists, {place}, x), x);
    out[0].write(i, call.flag(3) ? ~isFound : isFound);
  };
  return update({zeros(wanted.shape(), DType::Bool)}, wanted.shape(), search).front();
}

Ops sortingOps() {
  return {
      {"sort sort.stable", withScalars([](Call &call) { return both(sortOf(call)); })},
      {"argsort argsort.stable", withScalars([](Call &call) { return sortOf(call).positions; })},
      {"topk", withScalars(top)},
      {"kthvalue", withScalars([](Call &call) {
         return rankedAt(call.tensor(0), call.integer(2), call.size(1) - 1, call.keep(3));
       })},
      {"median", medianOfAll},
      {"median.dim", withScalars([](Call &call) {
         return median(call.tensor(0), call.integer(1), call.keep(2));
       })},
      {"_unique _unique2",
       [](Call &call) {
         return distinct(call, flattened(call.tensor(0)), 0, call.tensor(0).shape(), 2);
       }},
      {"unique_dim",
       [](Call &call) {
         int64_t axis = call.integer(1);
         return distinct(call, call.tensor(0), axis, {call.tensor(0).dim(axis)}, 3);
       }},
      {"searchsorted.Tensor searchsorted.Scalar",
       [](Call &call) { return searchSorted(call.tensor(0), call.value(1), call); }},
      {"bucketize.Tensor bucketize.Scalar",
       [](Call &call) { return searchSorted(call.tensor(1), call.value(0), call); }},
      {"isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor", isIn},
      {"unique_consecutive", distinctRuns},
  };
}

} // namespace pliant::torch
