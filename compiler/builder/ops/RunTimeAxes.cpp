//===- RunTimeAxes.cpp - Operations on axes that only the run will tell ---===//
#include "compiler/builder/ops/RunTimeAxes.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"

namespace pliant {

/// Counted from 0, in their order. Checks that each is in range and that none repeats.
static Sizes resolveAxes(llvm::ArrayRef<Size> axes, int64_t rank) {
  if (std::cmp_greater(axes.size(), rank))
    invalid("{0} axes are too many for rank {1}", axes.size(), rank);
  Sizes resolved;
  for (const Size &axis : axes) {
    check((axis >= -rank) & (axis < rank), "axis {0} is out of range for rank {1}", {axis, rank});
    Size fromZero = mod(axis, rank);
    for (const Size &earlier : resolved)
      check(notEqual(earlier, fromZero), "axis {0} is repeated", {fromZero});
    resolved.push_back(fromZero);
  }
  return resolved;
}

static Scalar isAmong(int64_t axis, llvm::ArrayRef<Size> axes) {
  Scalar found = false;
  for (const Size &candidate : axes)
    found = found | equal(candidate, axis);
  return found;
}

/// The position of `axis` among the axes that are not `removed`.
static Size positionWithout(int64_t axis, llvm::ArrayRef<Size> removed) {
  Size position = axis;
  for (const Size &other : removed)
    position = position - selectSize(other < axis, 1, 0);
  return position;
}

Sizes spreadOverAxes(llvm::ArrayRef<Size> values, llvm::ArrayRef<Size> axes,
                     llvm::ArrayRef<Size> defaults) {
  if (values.size() != axes.size())
    invalid("found {0} values for {1} axes", values.size(), axes.size());
  Sizes spread(defaults);
  for (auto [value, target] : llvm::zip(values, resolveAxes(axes, std::ssize(defaults))))
    for (auto [axis, slot] : llvm::enumerate(spread))
      slot = selectSize(equal(target, axis), value, slot);
  return spread;
}

Tensor squeezeAt(const Tensor &x, llvm::ArrayRef<Size> axes) {
  if (std::optional<Axes> known = constantsOf(axes))
    return squeeze(x, *known);
  Sizes removed = resolveAxes(axes, x.rank());
  Shape shape(x.rank() - removed.size(), 1);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    Scalar kept = ~isAmong(axis, removed);
    check(kept | equal(x.dim(axis), 1), "cannot squeeze axis {0}, of size {1}",
          {axis, x.dim(axis)});
    Size target = positionWithout(axis, removed);
    for (auto [position, size] : llvm::enumerate(shape))
      size = selectSize(kept & equal(target, position), x.dim(axis), size);
  }
  return reshape(x, shape);
}

Tensor unsqueezeAt(const Tensor &x, llvm::ArrayRef<Size> axes) {
  if (std::optional<Axes> known = constantsOf(axes))
    return unsqueeze(x, *known);
  Shape shape(x.rank() + axes.size(), 1);
  Sizes added = resolveAxes(axes, std::ssize(shape));
  for (int64_t position = 0; position < std::ssize(shape); ++position) {
    Scalar old = ~isAmong(position, added);
    Size source = positionWithout(position, added);
    for (int64_t axis = 0; axis < x.rank(); ++axis)
      shape[position] = selectSize(old & equal(source, axis), x.dim(axis), shape[position]);
  }
  return reshape(x, shape);
}

Tensor reduceAt(const Tensor &x, llvm::ArrayRef<Size> axes, ReducedAxes keep, Reduction reduction) {
  if (std::optional<Axes> known = constantsOf(axes))
    return reduction(x, normalizeAxes(*known, x.rank()), keep);

  Sizes reduced = resolveAxes(axes, x.rank());
  Shape keptParts, reducedParts;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    Scalar isReduced = isAmong(axis, reduced);
    keptParts.push_back(max(selectSize(isReduced, 1, x.dim(axis)), 0));
    reducedParts.push_back(max(selectSize(isReduced, x.dim(axis), 1), 0));
  }
  Tensor split = generate(joined({keptParts, reducedParts}), [&](const Index &i) {
    Index source;
    for (int64_t axis = 0; axis < x.rank(); ++axis)
      source.push_back(i[axis] + i[x.rank() + axis]);
    return x.at(source);
  });
  Tensor result = reduction(split, axesFrom(x.rank(), split), DropDims);
  return keep == KeepDims ? result : squeezeAt(result, reduced);
}

Tensor alongAxis(const Tensor &x, const Size &axis,
                 llvm::function_ref<Tensor(const Tensor &, int64_t)> operation, int64_t untouched) {
  int64_t candidates = x.rank() - untouched;
  Size target = resolveAxes({axis}, x.rank()).front();
  check(target < candidates, "cannot work along axis {0}", {axis});
  if (std::optional<int64_t> known = target.constant())
    return operation(x, *known);

  Shape leading = firstOf(x.shape(), candidates);
  Size outer = 1, length = 1, inner = 1;
  for (auto [position, size] : llvm::enumerate(leading)) {
    outer = selectSize(target > position, outer * size, outer);
    length = selectSize(equal(target, position), size, length);
    inner = selectSize(target < position, inner * size, inner);
  }
  Shape around = joined({{outer, length, inner}, after(x.shape(), candidates)});
  Tensor result = operation(reshape(x, around), 1);
  leading = spreadOverAxes({result.dim(1)}, {target}, leading);
  return reshape(result, joined({leading, after(result.shape(), 3)}));
}

} // namespace pliant
