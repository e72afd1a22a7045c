//===- Reductions.cpp - Sums, extrema, and what is built from them --------===//

#include "compiler/builder/ops/Reductions.h"
#include "compiler/builder/core/Views.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

Tensors
reduceAll(llvm::ArrayRef<Tensor> operands, llvm::ArrayRef<int64_t> axes, ReducedAxes keep,
          const Scalars &initial,
          llvm::function_ref<Scalars(const Scalars &, const Scalars &, const Index &)> step) {
  Shape whole = operands.front().shape();
  Axes reduced = normalizeAxes(axes, operands.front().rank());
  Tensors checked;
  for (const Tensor &operand : operands)
    checked.push_back(requireShape(operand, whole, "an operand of the reduction"));

  Shape shape, extents;
  for (auto [axis, size] : llvm::enumerate(whole)) {
    bool isReduced = llvm::is_contained(reduced, axis);
    (isReduced ? extents : shape).push_back(size);
    if (isReduced && keep == KeepDims)
      shape.push_back(1);
  }
  return generateAll(shape, [&](const Index &i) {
    return foldAllOver(extents, initial, [&](const Index &r, const Scalars &running) {
      Index source = i;
      for (auto [axis, position] : llvm::zip_equal(reduced, r)) {
        if (keep == KeepDims)
          source[axis] = position;
        else
          source.insert(source.begin() + axis, position);
      }
      auto next = llvm::map_to_vector<4>(checked, [&](const Tensor &x) { return x.at(source); });
      return step(running, next, r);
    });
  });
}

Tensor reduce(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep, Scalar initial,
              llvm::function_ref<Scalar(Scalar, Scalar)> step) {
  return reduceAll(x, axes, keep, {cast(initial, x.dtype())},
                   [&](const Scalars &running, const Scalars &next, const Index &) {
                     return Scalars{step(running[0], next[0])};
                   })
      .front();
}

Tensor sum(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep) {
  return reduce(x, axes, keep, 0, [](Scalar a, Scalar b) { return a + b; });
}

Tensor prod(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep) {
  return reduce(x, axes, keep, 1, [](Scalar a, Scalar b) { return a * b; });
}

Tensor mean(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep) {
  Size count = 1;
  for (int64_t axis : axes)
    count = count * x.dim(axis);
  Tensor total = sum(atLeastF32(x), axes, keep);
  return cast(total / cast(count, total.dtype()), x.dtype());
}

Tensor largest(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep) {
  return reduce(x, axes, keep, Scalar::lowest(x.dtype()),
                [](Scalar a, Scalar b) { return max(a, b); });
}

Tensor smallest(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep) {
  return reduce(x, axes, keep, Scalar::highest(x.dtype()),
                [](Scalar a, Scalar b) { return min(a, b); });
}

Tensor argExtremum(const Tensor &x, int64_t axis, Extremum which, Tie tie, ReducedAxes keep) {
  check(Scalar(x.dim(axis)) > 0, "an empty axis has no largest or smallest element");
  auto beats = [&](Scalar a, Scalar b) {
    return (which == Extremum::Largest ? a > b : a < b) | (isNaN(a) & ~isNaN(b));
  };
  Scalar worst =
      which == Extremum::Largest ? Scalar::lowest(x.dtype()) : Scalar::highest(x.dtype());
  return reduceAll(
             x, axis, keep, {worst, Scalar::integer(0, DType::I64)},
             [&](const Scalars &best, const Scalars &next, const Index &position) {
               Scalar take = tie == Tie::First ? beats(next[0], best[0]) : ~beats(best[0], next[0]);
               return Scalars{select(take, next[0], best[0]), select(take, position[0], best[1])};
             })
      .back();
}

/// `x` less its largest element, whose exponentials cannot overflow. A NaN spreads through the sum.
static Tensor shifted(const Tensor &x, llvm::ArrayRef<int64_t> axes) {
  Tensor wide = atLeastF32(x);
  return wide - reduce(wide, axes, KeepDims, Scalar::lowest(wide.dtype()), maxNumber);
}

Tensor softmax(const Tensor &x, llvm::ArrayRef<int64_t> axes) {
  Tensor powers = exp(shifted(x, axes));
  return cast(powers * (1 / sum(powers, axes, KeepDims)), x.dtype());
}

Tensor logSoftmax(const Tensor &x, llvm::ArrayRef<int64_t> axes) {
  Tensor logits = shifted(x, axes);
  // The largest element adds exactly 1 to the sum, which would swamp tiny terms. It is kept apart.
  Scalar zero = Scalar::integer(0, logits.dtype());
  auto add = [](const Scalars &sums, const Scalars &next, const Index &) -> Scalars {
    Scalar isLargest = equal(next[0], 0);
    return {sums[0] + cast(isLargest, next[0].dtype()),
            sums[1] + select(isLargest, 0, exp(next[0]))};
  };
  Tensors sums = reduceAll(logits, axes, KeepDims, {zero, zero}, add);
  auto logarithm = [](Scalar ones, Scalar rest) { return log1p(ones - 1 + rest); };
  return cast(logits - map(logarithm, sums[0], sums[1]), x.dtype());
}

} // namespace pliant
