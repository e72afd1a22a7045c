//===- LinalgExtSorts.cpp - Sort, top-k and arg_compare -------------------===//
// Each has a body that says whether one element goes before another. That may
// also hold for equal ones, as `>=` does in torch-mlir's sorts.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Sorting.h"
#include "compiler/import/linalg/LinalgExt.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::text::upstream {

namespace arith = mlir::arith;

/// The body takes two elements of each operand in turn.
static Scalar goesBefore(const Node &node, const Scalars &a, const Scalars &b) {
  Scalars arguments;
  for (auto [left, right] : llvm::zip_equal(a, b))
    arguments.append({left, right});
  const Scalar result = evaluateBody(node, arguments);
  if (result.dtype() != DType::Bool)
    invalid("its comparator must yield an i1");
  return result;
}

/// Which end comes first, if the body only compares its first two arguments, as elements of `x`.
/// The builder has quicker algorithms for that.
static std::optional<Extremum> plainOrderOf(const Node &node, const Tensor &x) {
  mlir::Block &body = node.region().front();
  if (body.getOperations().size() != 2 || body.getNumArguments() < 2 ||
      findDType(body.getArgument(0).getType()) != x.dtype() || x.dtype() == DType::Bool ||
      !llvm::equal(body.front().getOperands(), body.getArguments().take_front(2)) ||
      !llvm::equal(body.back().getOperands(), body.front().getResults()))
    return std::nullopt;
  llvm::StringRef predicate;
  if (auto floats = mlir::dyn_cast<arith::CmpFOp>(body.front()))
    predicate = stringifyEnum(floats.getPredicate());
  if (auto integers = mlir::dyn_cast<arith::CmpIOp>(body.front()))
    predicate = stringifyEnum(integers.getPredicate());
  if (llvm::is_contained({"ogt", "oge", "sgt", "sge"}, predicate))
    return Extremum::Largest;
  if (llvm::is_contained({"olt", "ole", "slt", "sle"}, predicate))
    return Extremum::Smallest;
  return std::nullopt;
}

/// Sorts its inputs or, if it has none, its outputs.
Results sortByBody(const Node &node) {
  const int64_t count = node.op->getNumResults(), axis = node.integer("dimension");
  countInputs(node, node.operandCount() > count ? count : 0, count, count);
  const Shape shape = node.array(node.operandCount() > count ? count : 0).shape();
  Tensors operands;
  for (int64_t i = 0; i < std::max<int64_t>(count, 1); ++i)
    operands.push_back(requireShape(node.tensor(i), shape, "an operand"));

  if (const std::optional<Extremum> first = plainOrderOf(node, operands[0])) {
    const Tensor order = sort(operands[0], axis, *first).positions;
    return llvm::map_to_vector<4>(
        operands, [&](const Tensor &x) { return gatherElements(x, order, axis, BadIndex::Clamp); });
  }
  return sort(operands, axis, [&](const Scalars &a, const Scalars &b) {
    const Scalar forward = goesBefore(node, a, b);
    return forward & ~goesBefore(node, b, a);
  });
}

namespace {

/// Values with the indices that they go by.
struct Entries {
  Tensor values, indices;
};

} // namespace

/// The inputs, with indices of `dtype`. Without any of its own, a value has its position.
static Entries inputEntries(const Node &node, int64_t inputs, int64_t axis, DType dtype) {
  const Tensor values = node.tensor(0);
  return {values, inputs == 1
                      ? iota(values.shape(), axis, dtype)
                      : cast(requireShape(node.tensor(1), values.shape(), "the indices"), dtype)};
}

/// Only the best `k` can matter. A NaN goes before nothing, so it counts as the worst value.
static Entries bestOf(const Entries &all, int64_t axis, const Size &k, Extremum first) {
  const DType dtype = all.values.dtype();
  const Scalar worst = first == Extremum::Largest ? Scalar::lowest(dtype) : Scalar::highest(dtype);
  const Tensor numbers =
      map([&](Scalar x) { return isFloat(dtype) ? select(isNaN(x), worst, x) : x; }, all.values);
  const Ranked best = topK(numbers, axis, min(k, numbers.dim(axis)), first);
  return {best.values, castLike(best.positions, all.indices)};
}

/// The inputs compete with what the outputs hold. Of two equal values, the lower index wins.
Results topKByBody(const Node &node) {
  const int64_t outputs = node.op->getNumResults() == 1 ? 1 : 2;
  const int64_t inputs = countInputs(node, 1, outputs, outputs);
  const Tensor held = node.tensor(inputs);
  const int64_t axis = held.axis(node.integer("dimension"));
  const Size k = held.dim(axis);
  const Tensor heldIndices =
      outputs == 1 ? zeros(held.shape(), DType::I64)
                   : requireShape(node.tensor(inputs + 1), held.shape(), "the second output");
  requireRank(node.tensor(0), held.rank(), "the input");
  Entries given = inputEntries(node, inputs, axis, heldIndices.dtype());
  if (const std::optional<Extremum> first = plainOrderOf(node, given.values); first && inputs == 1)
    given = bestOf(given, axis, k, *first);

  const auto precedes = [&](const Scalars &a, const Scalars &b) {
    const Scalar forward = goesBefore(node, {a[0]}, {b[0]});
    const Scalar backward = goesBefore(node, {b[0]}, {a[0]});
    return select(equal(forward, backward), a[1] < b[1], forward);
  };
  const Tensor values = concat({held, given.values}, axis);
  Tensors sorted = sort({values, concat({heldIndices, given.indices}, axis)}, axis, precedes);
  sorted.resize(outputs);
  return llvm::map_to_vector<4>(sorted, [&](const Tensor &x) { return narrow(x, axis, 0, k); });
}

/// Starts from the outputs, and takes each element that goes before the best so far.
Results argCompare(const Node &node) {
  const bool hasBase = node.operandCount() > 0 && node.operands().back().getType().isIndex();
  const int64_t inputs = countInputs(node, 1, 2, 2, hasBase ? 1 : 0);
  const int64_t axis = node.tensor(0).axis(node.integer("dimension"));
  const Shape rows = erased(node.array(0).shape(), axis);
  const Entries start{requireShape(node.tensor(inputs), rows, "the first output"),
                      requireShape(node.tensor(inputs + 1), rows, "the second output")};
  Entries given = inputEntries(node, inputs, axis, start.indices.dtype());
  if (hasBase)
    given.indices = given.indices + cast(node.scalar(inputs + 2), given.indices.dtype());

  return generateAll(rows, [&](const Index &row) {
    const auto step = [&](const Index &position, const Scalars &best) -> Scalars {
      const Index i = inserted(row, axis, position[0]);
      const Scalar value = given.values.at(i), index = given.indices.at(i);
      const Scalar wins = goesBefore(node, {value}, {best[0]});
      return {select(wins, value, best[0]), select(wins, index, best[1])};
    };
    return foldAllOver({given.values.dim(axis)}, {start.values.at(row), start.indices.at(row)},
                       step);
  });
}

} // namespace pliant::text::upstream
