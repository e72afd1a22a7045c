//===- Scans.cpp - Running totals, and keeping some elements --------------===//
#include "compiler/builder/Scans.h"

#include "compiler/builder/Activations.h"
#include "compiler/builder/Control.h"
#include "compiler/builder/Indexing.h"
#include "compiler/builder/Operands.h"
#include "compiler/builder/Reductions.h"
#include "compiler/builder/Views.h"

namespace pliant {

Tensor scan(const Tensor &x, int64_t axis, Scalar initial,
            llvm::function_ref<Scalar(Scalar, Scalar)> step, ScanOptions options) {
  axis = x.axis(axis);
  Size length = x.dim(axis);
  auto scanRow = [&](const Index &row, llvm::ArrayRef<Buffer> out) {
    forRange(0, length, {initial}, [&](const Size &k, const Scalars &before) -> Scalars {
      Index i = inserted(row, axis, options.reverse ? length - 1 - k : k);
      Scalar running = step(before[0], cast(out[0].read(i), initial.dtype()));
      out[0].write(i, cast(options.exclusive ? before[0] : running, x.dtype()));
      return {running};
    });
  };
  return update({x}, erased(x.shape(), axis), scanRow).front();
}

Tensor cumulativeSum(const Tensor &x, int64_t axis, ScanOptions options) {
  return scan(x, axis, Scalar::integer(0, atLeastF32(x.dtype())), std::plus<>(), options);
}

Tensor cumulativeProduct(const Tensor &x, int64_t axis, ScanOptions options) {
  return scan(x, axis, Scalar::integer(1, atLeastF32(x.dtype())), std::multiplies<>(), options);
}

Tensor cumulativeLogSumExp(const Tensor &x, int64_t axis) {
  return scan(x, axis, Scalar::lowest(atLeastF32(x.dtype())), logAddExp);
}

Tensor nonZero(const Tensor &x) {
  Tensor mask = cast(x, DType::Bool);
  Size count = requireSize(sum(cast(mask, DType::I64), axesFrom(0, x)).item().size(),
                           "cannot keep {0} elements");
  auto fill = [&](const Index &, llvm::ArrayRef<Buffer> out) {
    const Buffer &coordinates = out[0], &cursor = out[1];
    forEachIndex(x.shape(), [&](const Index &i) {
      // The second test keeps the write in bounds, even if a recomputed mask rounds differently.
      Size next = cursor.read({}).size();
      when(mask.at(i) & (next < count), [&] {
        for (auto [axis, position] : llvm::enumerate(i))
          coordinates.write({axis, next}, position);
        cursor.write({}, next + 1);
      });
    });
  };
  return update({zeros({x.rank(), count}, DType::I64), zeros({}, DType::I64)}, {}, fill).front();
}

Tensor positionsOf(const Tensor &mask) {
  return pick(nonZero(requireRank(mask, 1, "the mask")), 0, 0);
}

Tensor compress(const Tensor &x, const Tensor &mask, int64_t axis) {
  return gather(x, positionsOf(mask), axis, BadIndex::Fail);
}

Runs runsOf(const Tensor &isStart) {
  Tensor starts = positionsOf(isStart);
  Tensor lengths = generate(starts.shape(), [&](const Index &i) {
    return starts.atIf(i[0] + 1 < starts.dim(0), {i[0] + 1}, isStart.dim(0)) - starts.at(i);
  });
  return {starts, lengths, cumulativeSum(cast(isStart, DType::I64), 0) - 1};
}

} // namespace pliant
