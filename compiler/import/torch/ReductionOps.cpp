//===- ReductionOps.cpp - Reductions and scans ----------------------------===//
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Attention.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/Scans.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"

#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>

namespace pliant::torch {

using Reduce = Tensor (*)(const Tensor &, llvm::ArrayRef<int64_t>, ReducedAxes);

/// None, and for most ops an empty list, stands for all axes.
static Axes axesAt(Call &call, size_t index) {
  Axes axes = call.has(index) ? call.integers(index) : Axes();
  return axes.empty() ? axesFrom(0, call.tensor(0)) : axes;
}

static Tensor totalled(Call &call, size_t dtypeAt) {
  return convert(call.tensor(0), call.dtype(dtypeAt, totalFor(call.tensor(0).dtype())));
}

/// `sum(self, dtype)` and `sum(self, dim, keepdim, dtype)`.
static Import overAll(Reduce reduce) {
  return
      [=](Call &call) { return reduce(totalled(call, 1), axesFrom(0, call.tensor(0)), DropDims); };
}
static Import overAxes(Reduce reduce) {
  return withScalars(
      [=](Call &call) { return reduce(totalled(call, 3), axesAt(call, 1), call.keep(2)); });
}

static Import extreme(Reduce reduce) {
  return withScalars([=](Call &call) {
    Axes axes = axesAt(call, 1);
    for (int64_t axis : axes)
      check(call.tensor(0).dim(axis) > 0, "an empty axis has no largest or smallest element");
    return reduce(call.tensor(0), axes, call.keep(2));
  });
}

static Import quantifier(Reduce reduce) {
  return withScalars([=](Call &call) {
    Tensor x = call.tensor(0);
    Axes axes = call.has(1) ? call.integers(1) : axesFrom(0, x);
    Tensor truth = reduce(cast(x, DType::Bool), axes, call.keep(2));
    return x.dtype() == DType::U8 ? castLike(truth, x) : truth;
  });
}

static Import argExtreme(Extremum which) {
  return withScalars([=](Call &call) {
    Tensor x = call.tensor(0);
    if (call.has(1))
      return argExtremum(x, call.integer(1), which, Tie::First, call.keep(2));
    Tensor position = argExtremum(flattened(x), 0, which, Tie::First, DropDims);
    return reshape(position, Shape(call.flag(2) ? x.rank() : 0, 1));
  });
}

static Import extremeWithPosition(Extremum which) {
  return [=](Call &call) {
    Value value = extreme(which == Extremum::Largest ? largest : smallest)(call).values[0];
    return Values{value, argExtreme(which)(call).values[0]};
  };
}

//===----------------------------------------------------------------------===//
// Moments and norms
//===----------------------------------------------------------------------===//

/// The variance or its root, and the mean. The overloads are `(self, unbiased)` and
/// `(self, dim, unbiased or correction, keepdim)`.
static Import spread(bool takesRoot) {
  return withScalars([=](Call &call) {
    Tensor x = call.tensor(0);
    bool hasAxes = call.values().size() > 2;
    Axes axes = hasAxes ? axesAt(call, 1) : axesFrom(0, x);
    size_t correctionAt = hasAxes ? 2 : 1;
    Scalar correction = cast(call.has(correctionAt) ? call.number(correctionAt) : 1, DType::F64);
    Size count = product(llvm::map_to_vector(axes, [&](int64_t axis) { return x.dim(axis); }));

    auto [center, biased] = moments(x, axes);
    Scalar whole = cast(count, DType::F64);
    Tensor variance = biased * cast(whole / max(whole - correction, 0), biased.dtype());
    Tensors results{takesRoot ? sqrt(variance) : variance, center};
    for (Tensor &result : results)
      result = castLike(call.flag(3) ? result : squeeze(result, axes), x);
    return results;
  });
}

static Tensor normOf(const Tensor &x, double order, llvm::ArrayRef<int64_t> axes,
                     ReducedAxes keep) {
  if (order == 0)
    return sum(castLike(notEqual(x, 0), x), axes, keep);
  if (std::isinf(order))
    return order > 0 ? max(largest(abs(x), axes, keep), 0) : smallest(abs(x), axes, keep);
  return lpNorm(x, order, axes, keep);
}

static Tensor vectorNorm(Call &call) {
  Tensor x = requireFloats(totalled(call, 4), "the input");
  return normOf(x, call.has(1) ? call.real(1) : 2, axesAt(call, 2), call.keep(3));
}

static Tensor distances(const Tensor &a, const Tensor &b, double order) {
  Tensor rows = unsqueeze(requireMinRank(a, 2, "the first operand"), {-2});
  Tensor columns = unsqueeze(requireMinRank(b, 2, "the second operand"), {-3});
  requireEqual(a.dim(-1), b.dim(-1), "the points have {0} and {1} coordinates");
  return normOf(rows - columns, order, {-1}, DropDims);
}

/// The part of `distances` above the diagonal, row by row.
static Tensor pairDistances(Call &call) {
  Tensor x = requireRank(call.tensor(0), 2, "the input"), all = distances(x, x, call.real(1));
  Size n = x.dim(0);
  auto fill = [&](const Index &row, llvm::ArrayRef<Buffer> out) {
    Size before = floorDiv(row[0] * (2 * n - row[0] - 1), 2);
    forRange(row[0] + 1, n, {}, [&](const Size &column, const Scalars &) {
      out[0].write({before + column - row[0] - 1}, all.at({row[0], column}));
      return Scalars{};
    });
  };
  return update({zeros({max(floorDiv(n * (n - 1), 2), 0)}, x.dtype())}, {n}, fill).front();
}

/// `softmax` has a dtype where `_softmax` has a flag that asks for f32.
static Tensor logitsOf(Call &call) {
  Tensor x = call.tensor(0);
  if (call.has(2) && call.number(2).dtype() == DType::Bool)
    return call.flag(2) ? atLeastF32(x) : x;
  return requireFloats(convert(x, call.dtype(2, x.dtype())), "the input");
}

static Tensor safeSoftmax(Call &call) {
  Tensor x = logitsOf(call);
  int64_t axis = call.integer(1);
  return castLike(moveAxis(attentionWeights(moveAxis(atLeastF32(x), axis, -1)), -1, axis), x);
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

/// The running extremum, and the last position that has it.
static Import runningExtreme(Extremum which) {
  return withScalars([=](Call &call) {
    Tensor x = call.tensor(0);
    int64_t axis = x.axis(call.integer(1));
    auto larger = [](Scalar a, Scalar b) { return max(a, b); };
    auto smaller = [](Scalar a, Scalar b) { return min(a, b); };
    Tensor best = which == Extremum::Largest ? scan(x, axis, Scalar::lowest(x.dtype()), larger)
                                             : scan(x, axis, Scalar::highest(x.dtype()), smaller);
    Tensor records = generate(x.shape(), [&](const Index &i) {
      return select(equal(x.at(i), best.at(i)) | isNaN(x.at(i)), i[axis], 0);
    });
    return Tensors{best, scan(records, axis, Size(0), larger)};
  });
}

Ops reductionOps() {
  return {
      {"sum", overAll(sum)},
      {"sum.dim_IntList", overAxes(sum)},
      {"prod", overAll(prod)},
      {"prod.dim_int", overAxes(prod)},
      {"mean", overAll(mean)},
      {"mean.dim", overAxes(mean)},
      {"amax max", extreme(largest)},
      {"amin min", extreme(smallest)},
      {"max.dim", extremeWithPosition(Extremum::Largest)},
      {"min.dim", extremeWithPosition(Extremum::Smallest)},
      {"argmax", argExtreme(Extremum::Largest)},
      {"argmin", argExtreme(Extremum::Smallest)},
      {"any any.dim any.dims", quantifier(largest)},
      {"all all.dim all.dims", quantifier(smallest)},

      {"var var.dim var.correction prims.var var_mean var_mean.dim var_mean.correction",
       spread(false)},
      {"std std.dim std.correction", spread(true)},
      {"linalg_vector_norm", withScalars(vectorNorm)},
      {"logsumexp", withScalars([](Call &call) {
         Tensor x = call.tensor(0);
         return logSumExp(cast(x, floatFor(x.dtype())), axesAt(call, 1), call.keep(2));
       })},
      {"cdist _cdist_forward",
       [](Call &call) { return distances(call.tensor(0), call.tensor(1), call.real(2)); }},
      {"pdist _pdist_forward", pairDistances},
      {"softmax.int _softmax",
       withScalars([](Call &call) { return softmax(logitsOf(call), call.integer(1)); })},
      {"log_softmax.int _log_softmax",
       withScalars([](Call &call) { return logSoftmax(logitsOf(call), call.integer(1)); })},
      {"_safe_softmax", withScalars(safeSoftmax)},

      {"cumsum",
       withScalars([](Call &call) { return cumulativeSum(totalled(call, 2), call.integer(1)); })},
      {"cumprod", withScalars([](Call &call) {
         return cumulativeProduct(totalled(call, 2), call.integer(1));
       })},
      {"logcumsumexp", withScalars([](Call &call) {
         Tensor x = requireFloats(call.tensor(0), "the input");
         return cumulativeLogSumExp(x, call.integer(1));
       })},
      {"cummax", runningExtreme(Extremum::Largest)},
      {"cummin", runningExtreme(Extremum::Smallest)},
  };
}

} // namespace pliant::torch
