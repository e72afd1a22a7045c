//===- Generic.cpp - Any loops and any body as a linalg.generic -----------===//
// Each read that an affine map can say becomes an operand. Only the others stay
// in the body, as `tensor.extract`.
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/Generic.h"
#include "compiler/ir/Queries.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::exported {

namespace {

/// What a trip has to do for some values and checks.
struct Body {
  Body(const Nest &nest, ValueRange elements, ArrayRef<Operation *> checks) {
    SetVector<Value> needed(elements.begin(), elements.end());
    DenseSet<Operation *> computed(checks.begin(), checks.end());
    for (Operation *check : checks)
      needed.insert_range(inputsOf(check));
    DenseMap<Operation *, Read> found;
    for (size_t i = 0; i < needed.size(); ++i) {
      Operation *op = needed[i].getDefiningOp();
      if (!op || nest.isInvariant(needed[i]))
        continue;
      if (std::optional<Read> read = nest.readOf(needed[i]))
        found.try_emplace(op, std::move(*read));
      else if (computed.insert(op).second)
        needed.insert_range(inputsOf(op));
    }
    nest.root->walk([&](Operation *op) {
      if (computed.contains(op))
        ops.push_back(op);
      else if (found.contains(op))
        reads.emplace_back(op->getResult(0), found.at(op));
    });
  }

  /// Both in the formula's order.
  SmallVector<std::pair<Value, Read>, 2> reads;
  Ops ops;
};

struct Operands {
  Values tensors;
  SmallVector<AffineMap> maps;
};

} // namespace

/// Gives each axis that `index` reads at 0 a loop with a single trip, if one is free, so that the
/// map is a projection. They are paired from the back, as in broadcasting.
static void useUnitLoops(const Nest &nest, MutableArrayRef<AffineExpr> index) {
  unsigned loop = nest.shape().size();
  for (AffineExpr &i : llvm::reverse(index)) {
    if (auto plain = dyn_cast<AffineDimExpr>(i); plain && plain.getPosition() < loop)
      loop = plain.getPosition();
    else if (i == 0 && loop > 0 && nest.loops[loop - 1].extent == 1)
      i = getAffineDimExpr(--loop, i.getContext());
  }
}

static void addOperand(const Nest &nest, const Read &read, Operands &operands) {
  Builder &builder = nest.writer.ops;
  const Shaped x = nest.fetch(read);
  Sizes shape;
  SmallVector<AffineExpr> index;
  for (auto [position, size] : llvm::zip_equal(read.positions, x.shape)) {
    if (position.areDigits && !position.steps.empty()) {
      for (const Position::Step &digit : position.steps) {
        shape.push_back(nest.loops[digit.loop].extent);
        index.push_back(builder.getAffineDimExpr(digit.loop));
      }
      continue;
    }
    shape.push_back(size);
    AffineExpr &sum = index.emplace_back(builder.getAffineConstantExpr(0));
    for (const Position::Step &step : position.steps)
      sum = sum + builder.getAffineDimExpr(step.loop) * *step.distance.constant();
  }
  useUnitLoops(nest, index);
  // Back ends do best with maps that are projections.
  for (const size_t axis : llvm::reverse(llvm::seq(index.size())))
    if (index[axis] == 0 && shape[axis] == 1) {
      index.erase(index.begin() + axis);
      shape.erase(shape.begin() + axis);
    }
  operands.tensors.push_back(reshape(nest.writer, x, shape).value);
  operands.maps.push_back(AffineMap::get(nest.loops.size(), 0, index, builder.getContext()));
}

/// Linalg takes each loop's extent from an operand's axis. A window's taps have none, and get an
/// empty tensor for that.
static void addMissingExtents(const Nest &nest, Operands &operands) {
  Builder &builder = nest.writer.ops;
  SmallVector<unsigned> missing;
  for (auto [number, loop] : llvm::enumerate(nest.loops)) {
    const AffineExpr index = builder.getAffineDimExpr(number);
    auto spans = [&](AffineMap map) { return llvm::is_contained(map.getResults(), index); };
    if (loop.isReduction && llvm::none_of(operands.maps, spans))
      missing.push_back(number);
  }
  if (missing.empty())
    return;
  operands.tensors.push_back(
      empty(nest.writer, nest.extentsOf(missing), builder.getF32Type()).value);
  operands.maps.push_back(
      AffineMap::getMultiDimMapWithTargets(nest.loops.size(), missing, builder.getContext()));
}

static void bindIndices(const Nest &nest) {
  ImplicitLocOpBuilder &ops = nest.writer.ops;
  const Value zero = constantI64(ops, ops.getLoc(), 0);
  for (const Value index : nest.zeros)
    nest.writer.bind(index, zero);
  for (auto [number, loop] : llvm::enumerate(nest.loops))
    nest.writer.bind(loop.index, arith::IndexCastOp::create(ops, ops.getI64Type(),
                                                            linalg::IndexOp::create(ops, number)));
}

SmallVector<Shaped> writeGeneric(const Nest &nest, ArrayRef<Shaped> outputs, ValueRange running,
                                 ValueRange elements, ArrayRef<Operation *> checks) {
  Writer &writer = nest.writer;
  ImplicitLocOpBuilder &ops = writer.ops;
  const Body body(nest, elements, checks);
  Operands inputs;
  for (const Read &read : llvm::make_second_range(body.reads))
    addOperand(nest, read, inputs);
  addMissingExtents(nest, inputs);

  SmallVector<AffineMap> maps = inputs.maps;
  maps.append(outputs.size(),
              ops.getMultiDimIdentityMap(nest.loops.size()).getSliceMap(0, nest.shape().size()));
  const auto kinds = llvm::map_to_vector(nest.loops, [](const Loop &loop) {
    return loop.isReduction ? utils::IteratorType::reduction : utils::IteratorType::parallel;
  });

  auto writeBody = [&](OpBuilder &inside, Location, ValueRange arguments) {
    const OpBuilder::InsertionGuard restored(ops);
    const Writer::Scope scope(writer);
    ops.setInsertionPointToEnd(inside.getInsertionBlock());
    bindIndices(nest);
    for (auto [element, argument] : llvm::zip(llvm::make_first_range(body.reads), arguments))
      writer.bind(element, writer.convert(argument, element.getType()));
    writer.bind(running, arguments.take_back(running.size()));
    for (Operation *op : body.ops)
      writer.write(op);
    Values stored;
    for (auto [element, output] : llvm::zip_equal(elements, outputs))
      stored.push_back(writer.convert(writer[element], elementTypeOf(output.value)));
    linalg::YieldOp::create(ops, stored);
  };
  const Values room = llvm::map_to_vector(outputs, std::mem_fn(&Shaped::value));
  auto generic = linalg::GenericOp::create(ops, ValueRange(room).getTypes(), inputs.tensors, room,
                                           maps, kinds, writeBody);
  return llvm::map_to_vector(generic.getResults(),
                             [&](Value result) { return Shaped{result, nest.shape()}; });
}

} // namespace pliant::exported
