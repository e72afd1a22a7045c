//===- VectorFolds.cpp - Folds, in vector code ----------------------------===//
// Inside a vector loop, a fold is its scalar loops over vectors of running values.
// Outside one, it may take its own terms a vector at a time:
//
//   for each trip of the outer loops
//     several vectors a trip, each into its own accumulator; combine those
//     what is left, a masked vector at a time
//   combine the lanes
//===----------------------------------------------------------------------===//

#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/Summation.h"
#include "compiler/codegen/cpu/Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Analysis/VectorUtils.h"

using namespace mlir;

namespace pliant::cpu {

class LaneEmitter::VectorFold {
public:
  VectorFold(LaneEmitter &emitter, ir::ReduceOp reduce, plan::VectorFoldAttr plan)
      : emitter(emitter), code(emitter.code), reduce(reduce), plan(plan),
        nest(nestOf(reduce, plan.getInner().size())), combiners(combinersOf(reduce)),
        lanes(plan.getLanes()), wideLanes(lanes * plan.getAccumulators()),
        length(emitter.countOf(nest.inner)),
        wideEnd(code.sub(length, code.rem(length, code.i64(wideLanes)))) {}

  Registers emit(const Registers &initial) {
    return code.ifElse(
        code.CreateIsNotNull(length), [&] { return combine(initial, foldAllRows()); },
        [&] { return initial; });
  }

private:
  Registers foldAllRows() {
    const Summation sums(code, reduce, planOf<plan::FoldAttr>(reduce).getCarryEvery());
    auto row = [&](const Registers &state) {
      return sums.advance(state, [&](const Registers &totals) { return addRow(totals); });
    };
    Registers state = emitter.foldOver(reduce, nest.outer.size(), sums.start(neutral(lanes)), row);
    Registers totals = narrow(sums.finish(state), lanes, 1);
    for (Register &total : totals)
      total = code.CreateExtractElement(total, code.i64(0));
    return totals;
  }

  /// Takes all terms of the inner loop into `totals`.
  Registers addRow(Registers totals) {
    if (!nest.outer.empty())
      emitter.poll(reduce);
    emitter.emitAll(nest.invariant);
    totals = code.ifElse(
        code.CreateIsNotNull(wideEnd),
        [&] { return combine(totals, narrow(foldWideTrips(), wideLanes, lanes)); },
        [&] { return totals; });
    return emitter.forLanes(nest, wideEnd, length, lanes, /*masked=*/true, totals,
                            [&](Register, const Registers &running) { return step(running); });
  }

  Registers foldWideTrips() {
    const Summation sums(code, reduce, plan.getCarryEvery());
    auto trip = [&](Register, const Registers &state) {
      emitter.poll(reduce);
      return sums.advance(state, [&](const Registers &running) { return step(running); });
    };
    Registers start = sums.start(neutral(wideLanes));
    return sums.finish(
        emitter.forLanes(nest, code.i64(0), wideEnd, wideLanes, /*masked=*/false, start, trip));
  }

  /// Takes one vector of terms in. A lane that is turned off keeps its running value.
  Registers step(const Registers &running) {
    emitter.bind(reduce.getRunning(), running);
    emitter.emitAll(nest.varying);
    Registers next = emitter.get(reduce.getBody()->back().getOperands());
    if (Register mask = emitter.mask())
      for (auto [value, earlier] : llvm::zip_equal(next, running))
        value = code.CreateSelect(mask, value, earlier);
    return next;
  }

  Registers neutral(unsigned count) {
    return llvm::map_to_vector<4>(combiners, [&](Operation *op) {
      return code.CreateVectorSplat(count, constantOf(code, *arith::getNeutralElement(op)));
    });
  }

  Registers combine(const Registers &a, const Registers &b) {
    Registers results;
    for (auto [op, x, y] : llvm::zip_equal(combiners, a, b))
      results.push_back(compute(code, op, {x, y}));
    return results;
  }

  /// Combines the halves of vectors of `from` lanes until they have `to`.
  Registers narrow(Registers values, unsigned from, unsigned to) {
    for (unsigned half = from / 2; half >= to; half /= 2) {
      auto part = [&](unsigned start) {
        return llvm::map_to_vector<4>(values, [&](Register value) {
          return code.CreateShuffleVector(value, llvm::createSequentialMask(start, half, 0));
        });
      };
      Registers low = part(0);
      values = combine(low, part(half));
    }
    return values;
  }

  LaneEmitter &emitter;
  Code &code;
  ir::ReduceOp reduce;
  plan::VectorFoldAttr plan;
  Nest nest;
  Ops combiners;
  /// Of one accumulator, and of them all.
  unsigned lanes, wideLanes;
  /// The terms of the inner loop, and those of them that fill all accumulators.
  Register length, wideEnd;
};

Registers LaneEmitter::emitReduce(ir::ReduceOp reduce, const Registers &running) {
  if (auto plan = findPlan<plan::VectorFoldAttr>(reduce); plan && !lanes)
    return VectorFold(*this, reduce, plan).emit(running);
  // One that is the same in all lanes stays scalar, since it may give the extent of another.
  bool varies = false;
  if (lanes)
    reduce.walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        varies |=
            !reduce->isAncestor(operand.getParentBlock()->getParentOp()) && isVector(get(operand));
    });
  Registers initial = running;
  for (Register &value : initial)
    value = varies ? spreadOverLanes(value) : value;
  return Emitter::emitReduce(reduce, initial);
}

} // namespace pliant::cpu
