//===- Reductions.cpp - Sums, extrema, and what is built from them --------===//

#include "compiler/builder/ops/Reductions.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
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

static Scalar worstOf(DType dtype, Extremum which) {
  return which == Extremum::Largest ? Scalar::lowest(dtype) : Scalar::highest(dtype);
}

/// Carries the best element and its position, so only other rows can share a vector with it.
static Tensor argExtremumInOrder(const Tensor &x, int64_t axis, Extremum which, Tie tie) {
  auto beats = [&](Scalar a, Scalar b) {
    return (which == Extremum::Largest ? a > b : a < b) | (isNaN(a) & ~isNaN(b));
  };
  return reduceAll(
             x, axis, DropDims, {worstOf(x.dtype(), which), Scalar::integer(0, DType::I64)},
             [&](const Scalars &best, const Scalars &next, const Index &position) {
               Scalar take = tie == Tie::First ? beats(next[0], best[0]) : ~beats(best[0], next[0]);
               return Scalars{select(take, next[0], best[0]), select(take, position[0], best[1])};
             })
      .back();
}

static constexpr int64_t kArgBlock = 1024;

/// Finds the best of each block, then the block that has the best of all, and then its place there.
/// Each of those folds may take its terms in any order.
static Tensor argExtremumByBlocks(const Tensor &x, int64_t axis, Extremum which, Tie tie) {
  using Elements = llvm::function_ref<Scalar(const Size &)>;
  auto bestOf = [&](const Size &count, Elements element) {
    return foldOver({count}, worstOf(x.dtype(), which), [&](const Index &k, Scalar best) {
      return which == Extremum::Largest ? max(best, element(k[0])) : min(best, element(k[0]));
    });
  };
  // If there is a NaN, `best` is one.
  auto positionOf = [&](Scalar best, const Size &count, DType dtype, Elements element) {
    const Scalar none = cast(tie == Tie::First ? count - 1 : 0, dtype);
    const Scalar found = foldOver({count}, none, [&](const Index &k, Scalar sofar) {
      const Scalar value = element(k[0]);
      const Scalar own = select(equal(value, best) | isNaN(value), cast(k[0], dtype), none);
      return tie == Tie::First ? min(sofar, own) : max(sofar, own);
    });
    return cast(found, DType::I64).size();
  };
  const Size length = x.dim(axis), blocks = ceilDiv(length, kArgBlock);
  auto lengthOf = [&](const Size &block) { return min(length - block * kArgBlock, kArgBlock); };

  const Tensor bests = generate(replaced(x.shape(), axis, blocks), [&](const Index &i) {
    return bestOf(lengthOf(i[axis]),
                  [&](const Size &k) { return x.at(replaced(i, axis, i[axis] * kArgBlock + k)); });
  });
  return generate(erased(x.shape(), axis), [&](const Index &row) {
    auto ofBlock = [&](const Size &block) { return bests.at(inserted(row, axis, block)); };
    const Scalar best = bestOf(blocks, ofBlock);
    const Size block = positionOf(best, blocks, DType::I64, ofBlock), start = block * kArgBlock;
    return Scalar(start + positionOf(best, lengthOf(block), DType::I32, [&](const Size &k) {
                    return x.at(inserted(row, axis, start + k));
                  }));
  });
}

Tensor argExtremum(const Tensor &x, int64_t axis, Extremum which, Tie tie, ReducedAxes keep) {
  axis = x.axis(axis);
  check(Scalar(x.dim(axis)) > 0, "an empty axis has no largest or smallest element");
  // An axis with more blocks than this is not in memory, and theirs might not fit either.
  constexpr int64_t kMostBlocks = 1 << 24;
  // Along a row, the blocks pay once they fill some vectors. Down columns, the other method has
  // vectors too, and only lacks threads.
  const int64_t longestInOrder = product(after(x.shape(), axis + 1)) == 1 ? 32 : 64 * kArgBlock;
  const Scalar goesInOrder =
      (x.dim(axis) <= longestInOrder) | (x.dim(axis) > kMostBlocks * kArgBlock);
  const Tensor found = branch(
                           isExported() ? true : goesInOrder,
                           [&] { return Tensors{argExtremumInOrder(x, axis, which, tie)}; },
                           [&] { return Tensors{argExtremumByBlocks(x, axis, which, tie)}; })
                           .front();
  const Tensor positions = requireShape(found, erased(x.shape(), axis), "the positions");
  return keep == KeepDims ? unsqueeze(positions, {axis}) : positions;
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
