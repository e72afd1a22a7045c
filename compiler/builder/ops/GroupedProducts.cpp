//===- GroupedProducts.cpp - Products whose rows have their own matrices --===//
#include "compiler/builder/ops/GroupedProducts.h"

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/PairedAxes.h"
#include "compiler/ir/Pick.h"

namespace pliant {

Size pickAmong(const Size &number, const Size &count, Picks order) {
  Size clamped = max(min(number, count - 1), 0);
  if (clamped.constant())
    return clamped;
  Builder &builder = Builder::current();
  const mlir::Value value = builder.valueOf(clamped);
  const int64_t last = std::clamp<int64_t>(count.range().highest, 1, kLargestSize) - 1;
  auto pick = builder.create<ir::BindOp>(value.getType(), value, 0, last);
  pick->setAttr(kPickAttribute, builder.ops.getI64IntegerAttr(count.constant().value_or(0)));
  if (order == Picks::Mixed)
    pick->setAttr(kMixedAttribute, builder.ops.getUnitAttr());
  return builder.sizes.of(pick);
}

namespace {

/// The groups of each product of a batch, cut off at `length`.
class Ranges {
public:
  Ranges(const Tensor &given, const Shape &batch, const Size &length) {
    Tensor ends = requireMinRank(requireIntegers(given, "the groups"), 1, "the groups");
    if (ends.rank() > 1)
      ends = requireShape(ends, joined({batch, ends.dim(-1)}), "the groups");
    count = ends.dim(-1);
    bounds = generate(replaced(ends.shape(), ends.rank() - 1, count + 1), [&](const Index &i) {
      auto boundAt = [&](const Size &number) {
        return ends.atIf(number > 0, replaced(i, ends.rank() - 1, number - 1)).size();
      };
      const Size start = boundAt(i.back() - 1), end = boundAt(i.back());
      check(start <= Scalar(end), "group {0} cannot run from {1} to {2}",
            {i.back() - 1, start, end});
      return max(min(end, length), 0);
    });
  }

  /// Where `group` starts. Group `count` starts where the last one ends.
  Size startOf(llvm::ArrayRef<Size> batch, const Size &group) const {
    return bounds.at(joined({batch.take_front(bounds.rank() - 1), group})).size();
  }

  /// For each position on an axis of `length`. One that no group has goes with the one before it.
  Tensor groupsAt(const Size &length) const {
    return generate(replaced(bounds.shape(), bounds.rank() - 1, length), [&](const Index &i) {
      const Size position = min(i.back(), startOf(i, count) - 1);
      return sumOver({count}, DType::I64, [&](const Index &group) {
        return cast(startOf(i, group[0] + 1) <= Scalar(position), DType::I64);
      });
    });
  }

  Size count;

private:
  Tensor bounds;
};

} // namespace

/// Where `axis` is among the `axes` of `x`.
static int64_t placeAmong(llvm::ArrayRef<int64_t> axes, const Tensor &x, int64_t axis) {
  return llvm::find_if(axes, [&](int64_t own) { return x.axis(own) == x.axis(axis); }) -
         axes.begin();
}

Tensor contractGroupsOfRows(const Tensor &a, const Tensor &b, const AxisPairs &contracted,
                            const AxisPairs &batch, const Groups &groups, int64_t matrixAxis,
                            DType dtype) {
  const Shape extents = pairedSizes(a, b, contracted, "contracted");
  const Shape batches = pairedSizes(a, b, batch, "batch");
  Axes matrixAxes = batch.right;
  matrixAxes.push_back(matrixAxis);
  const ProductOperand left(a, batch.left, contracted.left), right(b, matrixAxes, contracted.right);
  const Shape shape = joined({batches, left.free, right.free});

  const Size rows = a.dim(groups.axis);
  const Ranges ranges(groups.ends, batches, rows);
  const Size count =
      requireEqual(ranges.count, b.dim(matrixAxis), "there are {0} groups for {1} matrices");
  if (count == 0)
    return zeros(shape, dtype);
  check((count > 0) | equal(rows, 0), "there is no group for any of the {0} rows", {rows});
  const Tensor picks = ranges.groupsAt(rows);
  const int64_t rowAxis = placeAmong(left.order, a, groups.axis) - std::ssize(extents);

  return generate(shape, [&](llvm::ArrayRef<Size> i) {
    const llvm::ArrayRef<Size> product = i.take_front(batches.size());
    const Size number = picks.at(joined({product.take_front(picks.rank() - 1), i[rowAxis]})).size();
    const Index matrix = joined({product, pickAmong(number, count, Picks::InOrder)});
    const Scalar sum = sumOfProducts(extents, a, b, dtype, [&](const Index &k) -> Factors {
      return {left.at(product, k, i.slice(batches.size(), left.free.size())),
              right.at(matrix, k, i.take_back(right.free.size()))};
    });
    return select(i[rowAxis] < Scalar(ranges.startOf(product, count)), sum, 0);
  });
}

Tensor contractGroupsOfTerms(const Tensor &a, const Tensor &b, const AxisPairs &contracted,
                             const AxisPairs &batch, const Groups &groups, DType dtype) {
  const Shape extents = pairedSizes(a, b, contracted, "contracted");
  const Shape batches = pairedSizes(a, b, batch, "batch");
  const ProductOperand left(a, batch.left, contracted.left),
      right(b, batch.right, contracted.right);
  const int64_t axis = placeAmong(contracted.left, a, groups.axis);
  const Ranges ranges(groups.ends, batches, extents[axis]);

  const Shape shape = joined({ranges.count, batches, left.free, right.free});
  return generate(shape, [&](llvm::ArrayRef<Size> i) {
    const llvm::ArrayRef<Size> product = i.slice(1, batches.size());
    const Size start = ranges.startOf(product, i[0]), end = ranges.startOf(product, i[0] + 1);
    auto factors = [&](const Index &own) -> Factors {
      const Index k = replaced(own, axis, start + own[axis]);
      return {left.at(product, k, i.slice(1 + batches.size(), left.free.size())),
              right.at(product, k, i.take_back(right.free.size()))};
    };
    return sumOfProducts(replaced(extents, axis, end - start), a, b, dtype, factors);
  });
}

} // namespace pliant
