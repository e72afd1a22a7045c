//===- Statements.cpp - Branches, loops and updates -----------------------===//
// An update writes to buffers, and upstream's tensors are values. So each write
// makes a new tensor, and a region passes on those that it has written to, after
// its own values. Bufferization turns that back into writes in place.
//
// Trips that are independent, and fill a box, need no loop:
//
//   for i: y[row, start + i] += v[i]    =>    insert_slice(y[row, start:] + v)
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/Statements.h"
#include "compiler/export/linalg/Formulas.h"
#include "compiler/ir/Queries.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant::exported {

//===----------------------------------------------------------------------===//
// Regions
//===----------------------------------------------------------------------===//

namespace {

/// The buffers that an op writes to, on their way through its regions. A nonce goes the same way,
/// since each visit counts on from the last.
class Written {
public:
  /// An update inside `op` has buffers of its own.
  Written(Writer &writer, Operation *op) : writer(writer) {
    op->walk([&](ir::WriteOp write) {
      if (!op->isProperAncestor(write.getBuffer().getParentBlock()->getParentOp()))
        buffers.insert(write.getBuffer());
    });
    op->walk([&](ir::NonceOp nonce) { buffers.insert(nonce); });
  }

  /// `values`, and then the buffers as they are now.
  Values after(Values values) const {
    llvm::append_range(values, writer[buffers.getArrayRef()]);
    return values;
  }

  /// The same, as values of these `types`.
  Values after(Values values, TypeRange types) const {
    values = after(std::move(values));
    for (auto [value, type] : llvm::zip_equal(values, types))
      value = castTo(writer, value, type);
    return values;
  }

  /// Takes the buffers from the end of `values`, and returns the rest.
  Values take(ValueRange values) const {
    writer.bind(buffers.getArrayRef(), values.take_back(buffers.size()));
    return values.drop_back(buffers.size());
  }

private:
  Writer &writer;
  SetVector<Value> buffers;
};

} // namespace

/// The types for values that are either of `a` or of `b`. In the core IR a tensor crosses a
/// region's edge with no static size, but upstream has only the type to go by.
static SmallVector<Type> joinedTypes(ValueRange a, ValueRange b) {
  SmallVector<Type> types(a.getTypes());
  for (auto [type, x, y] : llvm::zip_equal(types, a, b)) {
    auto first = x.getDefiningOp<ir::ReshapeOp>(), second = y.getDefiningOp<ir::ReshapeOp>();
    if (!first || !second)
      continue;
    SmallVector<int64_t> shape;
    for (auto [own, other] : llvm::zip_equal(first.getSizes(), second.getSizes())) {
      const std::optional<int64_t> size = getConstantIntValue(own);
      shape.push_back(size && size == getConstantIntValue(other) ? *size : ShapedType::kDynamic);
    }
    type = first.getType().clone(shape);
  }
  return types;
}

static void writeIf(Writer &writer, scf::IfOp op) {
  if (op.getNumResults() == 0 && writer.isAsserted(op.getCondition())) {
    writer.write(*op.thenBlock(), {});
    return;
  }
  const Written written(writer, op);
  const Values before = written.after({});
  SmallVector<Type> types;
  if (op.getNumResults() > 0)
    types = joinedTypes(op.thenYield().getOperands(), op.elseYield().getOperands());
  llvm::append_range(types, ValueRange(before).getTypes());

  auto branch = scf::IfOp::create(writer.ops, types, writer[op.getCondition()]);
  const OpBuilder::InsertionGuard restored(writer.ops);
  for (auto [source, region] : llvm::zip_equal(op->getRegions(), branch->getRegions())) {
    writer.ops.createBlock(&region);
    written.take(before);
    const Values results = source.empty() ? Values() : writer.write(source.front(), {});
    scf::YieldOp::create(writer.ops, written.after(results, types));
  }
  writer.bind(op.getResults(), written.take(branch.getResults()));
}

/// The builder's loops pass their values from the first region to the second as they are.
static void writeWhile(Writer &writer, scf::WhileOp op) {
  const Written written(writer, op);
  SmallVector<Type> types = joinedTypes(op.getInits(), op.getYieldOp().getOperands());
  llvm::append_range(types, ValueRange(written.after({})).getTypes());
  const SmallVector<Location> locations(types.size(), writer.ops.getLoc());

  auto loop = scf::WhileOp::create(writer.ops, types, written.after(writer[op.getInits()], types));
  const OpBuilder::InsertionGuard restored(writer.ops);
  Block *before = writer.ops.createBlock(&loop.getBefore(), {}, types, locations);
  const Values tested = writer.write(*op.getBeforeBody(), written.take(before->getArguments()));
  scf::ConditionOp::create(writer.ops, tested.front(),
                           written.after(Values(llvm::drop_begin(tested)), types));
  Block *after = writer.ops.createBlock(&loop.getAfter(), {}, types, locations);
  const Values next = writer.write(*op.getAfterBody(), written.take(after->getArguments()));
  scf::YieldOp::create(writer.ops, written.after(next, types));
  writer.bind(op.getResults(), written.take(loop.getResults()));
}

/// Gets the index as i64 and the running values, and returns the next ones.
using Trip = llvm::function_ref<Values(ValueRange, ValueRange)>;

/// Writes a loop from each of `firsts` to each of `ends`, one inside the other.
static Values writeLoops(Writer &writer, const Written &written, ValueRange firsts, ValueRange ends,
                         const Values &initial, Trip trip, Values index = {}) {
  if (ends.empty())
    return trip(index, initial);
  if (isZeroInteger(firsts[0]) && isOneInteger(ends[0])) {
    index.push_back(firsts[0]);
    return writeLoops(writer, written, firsts.drop_front(), ends.drop_front(), initial, trip,
                      index);
  }
  ImplicitLocOpBuilder &ops = writer.ops;
  const Values bounds = writer.asIndices({firsts[0], ends[0], constantI64(ops, ops.getLoc(), 1)});
  auto body = [&](OpBuilder &inside, Location, Value i, ValueRange carried) {
    const OpBuilder::InsertionGuard restored(ops);
    ops.setInsertionPointToEnd(inside.getInsertionBlock());
    index.push_back(arith::IndexCastOp::create(ops, ops.getI64Type(), i));
    const Values next = writeLoops(writer, written, firsts.drop_front(), ends.drop_front(),
                                   written.take(carried), trip, index);
    scf::YieldOp::create(ops, written.after(next, carried.getTypes()));
  };
  return written.take(
      scf::ForOp::create(ops, bounds[0], bounds[1], bounds[2], written.after(initial), body)
          .getResults());
}

/// The same from 0, for an op of the core IR.
static Values writeLoops(Writer &writer, Operation *op, const Values &initial, Trip trip) {
  const Values ends = writer[extentsOf(op)];
  const Values zeros(ends.size(), constantI64(writer.ops, writer.ops.getLoc(), 0));
  return writeLoops(writer, Written(writer, op), zeros, ends, initial, trip);
}

/// A trip that runs `body`, whose arguments are the index and the running values.
static auto tripOf(Writer &writer, Block &body) {
  return [&](ValueRange index, ValueRange running) {
    Values arguments(index);
    llvm::append_range(arguments, running);
    return writer.write(body, arguments);
  };
}

//===----------------------------------------------------------------------===//
// Updates
//===----------------------------------------------------------------------===//

/// Whether each trip of `body` reads a buffer only before it writes to it, and writes in no region.
static bool writesLast(Block &body) {
  DenseSet<Value> written;
  return !body.walk([&](Operation *op) {
                auto write = dyn_cast<ir::WriteOp>(op);
                auto read = dyn_cast<ir::ReadOp>(op);
                if (write)
                  written.insert(write.getBuffer());
                const bool isLate = read && written.contains(read.getBuffer());
                return isLate || (write && op->getBlock() != &body) ? WalkResult::interrupt()
                                                                    : WalkResult::advance();
              })
              .wasInterrupted();
}

/// Writes the independent trips of `body` as whole slices, if each of its writes fills one.
static bool writeSlices(const Nest &nest, Block &body) {
  const auto writes = llvm::to_vector(body.getOps<ir::WriteOp>());
  if (writes.empty() || !writesLast(body))
    return false;
  std::vector<Box> boxes;
  Values elements;
  SmallVector<Type> stored;
  for (ir::WriteOp write : writes) {
    const std::optional<Read> place = nest.readOf(write.getBuffer(), write.getIndex());
    if (!place || place->order() != nest.spanningLoops() || nest.spanningLoops().empty())
      return false;
    boxes.push_back(nest.boxOf(place->positions));
    elements.push_back(write.getValue());
    stored.push_back(elementTypeOf(write.getBuffer()));
  }
  Writer &writer = nest.writer;
  const SmallVector<Shaped> parts = writeElements(nest, elements, stored, checksIn(body));
  for (auto [number, box, part] : llvm::enumerate(boxes, parts)) {
    const Value buffer = ir::WriteOp(writes[number]).getBuffer();
    writer.bind(buffer, insert(writer, writer.tensorOf(buffer), box, part).value);
  }
  return true;
}

static void writeFor(Writer &writer, scf::ForOp op) {
  if (op->hasAttr(kIndependentAttribute)) {
    Nest nest(writer, op);
    nest.addLoops(op.getInductionVar(), max(writer.sizeOf(op.getUpperBound()), 0));
    if (writeSlices(nest, *op.getBody()))
      return;
  }
  writer.bind(op.getResults(), writeLoops(writer, Written(writer, op), writer[op.getLowerBound()],
                                          writer[op.getUpperBound()], writer[op.getInitArgs()],
                                          tripOf(writer, *op.getBody())));
}

static void writeUpdate(Writer &writer, ir::UpdateOp op) {
  Block &body = *op.getBody();
  const ValueRange rows = body.getArguments().take_front(op.getSizes().size());
  const ValueRange buffers = body.getArguments().drop_front(rows.size());
  for (auto [buffer, tensor] : llvm::zip_equal(buffers, op.getBuffers()))
    writer.bind(buffer, writer.tensorOf(tensor).value);
  Nest nest(writer, op);
  nest.addLoops(rows, writer.sizesOf(op.getSizes()));
  if (!writeSlices(nest, body))
    writeLoops(writer, op, {}, [&](ValueRange row, ValueRange) {
      return tripOf(writer, body)(row, writer[buffers]);
    });
  writer.bind(op.getResults(), writer[buffers]);
}

/// A copy has more room only if nothing is in it yet, or for more rows.
static Value writeOwn(Writer &writer, ir::OwnOp own) {
  const Shaped source = writer.tensorOf(own.getSource());
  const Sizes shape = writer.shapeOf(own);
  if (source.shape == shape)
    return source.value;
  const Shaped room = empty(writer, shape, elementTypeOf(own));
  if (product(source.shape) == 0)
    return room.value;
  const Box rows{Sizes(shape.size(), 0), source.shape, Sizes(shape.size(), 1)};
  return insert(writer, room, rows, source).value;
}

bool writeStatement(Writer &writer, Operation *op) {
  ImplicitLocOpBuilder &ops = writer.ops;
  bool isStatement = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](scf::IfOp branch) { writeIf(writer, branch); })
      .Case([&](scf::WhileOp loop) { writeWhile(writer, loop); })
      .Case([&](scf::ForOp loop) { writeFor(writer, loop); })
      .Case([&](ir::ReduceOp fold) {
        writer.bind(fold.getResults(), writeLoops(writer, fold, writer[fold.getInitial()],
                                                  tripOf(writer, *fold.getBody())));
      })
      .Case([&](ir::OwnOp own) { writer.bind(own, writeOwn(writer, own)); })
      .Case([&](ir::UpdateOp update) { writeUpdate(writer, update); })
      .Case([&](ir::ReadOp read) {
        const Values index = writer.asIndices(writer[read.getIndex()]);
        const Value element = tensor::ExtractOp::create(ops, writer[read.getBuffer()], index);
        writer.bind(read, writer.convert(element, read.getType()));
      })
      .Case([&](ir::WriteOp write) {
        const Value buffer = write.getBuffer();
        const Value element = writer.convert(writer[write.getValue()], elementTypeOf(buffer));
        const Values index = writer.asIndices(writer[write.getIndex()]);
        writer.bind(buffer, tensor::InsertOp::create(ops, element, writer[buffer], index));
      })
      .Default([&](Operation *) { isStatement = false; });
  return isStatement;
}

} // namespace pliant::exported
