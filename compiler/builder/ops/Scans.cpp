//===- Scans.cpp - Running totals, and keeping some elements --------------===//
#include "compiler/builder/ops/Scans.h"

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Reductions.h"

#include "mlir/IR/IRMapping.h"

namespace pliant {

/// `step` takes the state past one element, and `valueOf` gives the result for a state.
static Tensor scanWith(const Tensor &x, int64_t axis, const Scalars &initial,
                       llvm::function_ref<Scalars(const Scalars &, Scalar)> step,
                       llvm::function_ref<Scalar(const Scalars &)> valueOf, ScanOptions options) {
  axis = x.axis(axis);
  Size length = x.dim(axis);
  auto scanRow = [&](const Index &row, llvm::ArrayRef<Buffer> out) {
    forRange(0, length, initial, [&](const Size &k, const Scalars &before) {
      Index i = inserted(row, axis, options.reverse ? length - 1 - k : k);
      Scalar element = cast(x.at(i), initial[0].dtype());
      Scalars after = step(before, element);
      if (options.fromFirst)
        after[0] = select(equal(k, 0), element, after[0]);
      out[0].write(i, cast(valueOf(options.exclusive ? before : after), x.dtype()));
      return after;
    });
  };
  return update({uninitialized(x.shape(), x.dtype())}, erased(x.shape(), axis), scanRow).front();
}

/// A sum of f64 has no wider type to go to. What each addition loses is found exactly (Knuth's
/// two-sum), and is summed on the side.
static Tensor compensatedSums(const Tensor &x, int64_t axis, Scalar initial, ScanOptions options) {
  auto step = [](const Scalars &state, Scalar term) -> Scalars {
    Scalar sum = state[0] + term, added = sum - state[0];
    return {sum, state[1] + ((state[0] - (sum - added)) + (term - added))};
  };
  auto valueOf = [](const Scalars &state) {
    return select(isFinite(state[1]), state[0] + state[1], state[0]);
  };
  return scanWith(x, axis, {initial, Scalar::floating(0, DType::F64)}, step, valueOf, options);
}

static bool isAddition(llvm::function_ref<Scalar(Scalar, Scalar)> step) {
  bool found = false;
  dryRun([&] {
    Scalar a = cast(opaque(Size(0)), DType::F64), b = cast(opaque(Size(0)), DType::F64);
    found = llvm::is_contained({(a + b).value(), (b + a).value()}, step(a, b).value());
  });
  return found;
}

/// `value`, an f32 or a bool, with the f32 arithmetic that makes it done again in f64. `wider` has
/// the values that are known so already.
static mlir::Value inF64(mlir::Value value, mlir::IRMapping &wider) {
  if (wider.contains(value))
    return wider.lookup(value);
  mlir::Operation *op = value.getDefiningOp();
  auto isPlain = [](mlir::Type type) { return type.isF32() || type.isInteger(1); };
  if (!op || !op->hasTrait<mlir::OpTrait::Elementwise>() ||
      !llvm::all_of(op->getOperandTypes(), isPlain)) {
    wider.map(value, value.getType().isF32() ? cast(Scalar(value, DType::F32), DType::F64).value()
                                             : value);
    return wider.lookup(value);
  }
  for (mlir::Value operand : op->getOperands())
    inF64(operand, wider);
  mlir::OpBuilder &ops = Builder::current().ops;
  mlir::Value result = ops.clone(*op, wider)->getResult(0);
  if (result.getType().isF32())
    result.setType(ops.getF64Type());
  return result;
}

Tensor scan(const Tensor &x, int64_t axis, Scalar initial,
            llvm::function_ref<Scalar(Scalar, Scalar)> step, ScanOptions options) {
  DType dtype = initial.dtype();
  if (dtype == DType::F64 && isAddition(step))
    return compensatedSums(x, axis, initial, options);
  // Each step inherits the errors of all before it.
  bool widens = llvm::is_contained({DType::F32, DType::F16, DType::BF16}, dtype);
  auto advance = [&](const Scalars &state, Scalar next) -> Scalars {
    if (!widens)
      return {step(state[0], next)};
    auto narrowed = [&](Scalar wide) { return Scalar(cast(wide, DType::F32).value(), dtype); };
    Scalar running = narrowed(state[0]);
    mlir::IRMapping wider;
    wider.map(running.value(), state[0].value());
    return {Scalar(inF64(step(running, narrowed(next)).value(), wider), DType::F64)};
  };
  return scanWith(
      x, axis, {widens ? cast(initial, DType::F64) : initial}, advance,
      [](const Scalars &state) { return state[0]; }, options);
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

/// Each position is written, and the next one overwrites it unless it is kept.
static Tensor nonZeroInOrder(const Tensor &mask) {
  const Tensor flat = flattened(mask), count = sum(cast(flat, DType::I64), {0}, DropDims);
  const Size total = requireSize(count.item().size(), "cannot keep {0} elements");
  auto fill = [&](const Index &, llvm::ArrayRef<Buffer> out) {
    forRange(0, flat.count(), {Size(0)}, [&](const Size &position, const Scalars &kept) -> Scalars {
      out[0].write({min(kept[0].size(), total)}, position);
      return {kept[0] + cast(flat.at({position}), DType::I64)};
    });
  };
  const Tensor positions = update(uninitialized({total + 1}, DType::I64), {}, fill).front();
  return generate({mask.rank(), total}, [&](const Index &i) {
    Scalar coordinate = Size(0);
    for (auto [axis, own] : llvm::enumerate(unflatten(positions.at({i[1]}).size(), mask.shape())))
      coordinate = select(equal(i[0], Size(axis)), own, coordinate);
    return coordinate;
  });
}

/// Each row is cut into chunks. Their counts say where each one's coordinates go, so that threads
/// can fill them in side by side.
Tensor nonZero(const Tensor &x) {
  constexpr int64_t kChunk = 4096;
  if (x.rank() == 0)
    return narrow(nonZero(unsqueeze(x, {0})), 0, 0, 0);
  const Tensor mask = cast(x, DType::Bool);
  if (isExported())
    return nonZeroInOrder(mask);
  const int64_t last = x.rank() - 1;
  const Shape chunks = replaced(x.shape(), last, ceilDiv(x.dim(last), kChunk));
  auto lengthOf = [&](const Index &chunk) {
    return min(x.dim(last) - chunk[last] * kChunk, kChunk);
  };
  auto elementOf = [&](const Index &chunk, const Size &k) {
    return replaced(chunk, last, chunk[last] * kChunk + k);
  };
  const Tensor counts = generate(chunks, [&](const Index &chunk) {
    auto one = [&](const Index &k) { return cast(mask.at(elementOf(chunk, k[0])), DType::I32); };
    return cast(sumOver({lengthOf(chunk)}, DType::I32, one), DType::I64);
  });
  const Tensor ends = cumulativeSum(flattened(counts), 0);
  const Size total =
      requireSize(ends.atIf(ends.dim(0) > 0, {ends.dim(0) - 1}).size(), "cannot keep {0} elements");

  auto fill = [&](const Index &chunk, llvm::ArrayRef<Buffer> out) {
    const Size end = ends.at({flatten(chunk, chunks)}).size(), count = counts.at(chunk).size();
    for (int64_t axis = 0; axis < last; ++axis)
      forEachApart(count,
                   [&](const Size &k) { out[0].write({axis, end - count + k}, chunk[axis]); });
    // Each position is written, and the next one overwrites it unless it is kept. The last one
    // always is, which keeps the loop in bounds even if a recomputed mask rounds differently.
    const Size final = lengthOf(chunk) - 1;
    whileTrue(
        {end - count, Size(0)}, [&](const Scalars &state) { return state[0] < end; },
        [&](const Scalars &state) -> Scalars {
          const Index i = elementOf(chunk, min(state[1].size(), final));
          out[0].write({last, state[0].size()}, i[last]);
          return {state[0] + cast(mask.at(i) | (state[1] >= final), DType::I64), state[1] + 1};
        });
  };
  return update({uninitialized({x.rank(), total}, DType::I64)}, chunks, fill).front();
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
