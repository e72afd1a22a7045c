//===- Bundles.cpp - Several trips of a loop in each vector's turn --------===//
//   for each trip of the other outer loops
//     for each bundle
//       for each vector of the inner loop
//         the bundle's trips, as its kind has them
//===----------------------------------------------------------------------===//

#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/cpu/Lanes.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pliant::cpu {

/// Turns a square of vectors. Zipping the two halves of the rows moves one bit of each element's
/// row number into its column number.
static Registers transposed(Code &code, Registers rows) {
  const int side = static_cast<int>(rows.size()), half = side / 2;
  const SmallVector<int, 16> zip = llvm::createInterleaveMask(side, 2);
  for (int bit = 1; bit < side; bit *= 2) {
    Registers next;
    for (int row = 0; row < half; ++row)
      for (ArrayRef<int> part : {ArrayRef(zip).take_front(side), ArrayRef(zip).take_back(side)})
        next.push_back(code.CreateShuffleVector(rows[row], rows[row + half], part));
    rows = next;
  }
  return rows;
}

class LaneEmitter::Bundles {
public:
  Bundles(LaneEmitter &emitter, Operation *stage)
      : emitter(emitter), code(emitter.code), sizes(emitter.sizes),
        plan(planOf<plan::BundleAttr>(stage)), bundled(loopsOf(stage, plan.getAxes())),
        index(bundled.back().index), stores(stage, sizes),
        sweep(planOf<plan::SweepAttr>(stage), loopsBeside(plan.getAxes(), stage, sizes),
              opsFor(&stage->getRegion(0).front(), stores.elements), index),
        length(emitter.countOf(bundled)), trips(code.i64(plan.getTrips())),
        extents(emitter.extentsOf(sweep.nest.outer)) {
    sweep.nest.outer.push_back(bundled.back());
    extents.push_back(code.ceilDiv(length, trips));
  }

  Register countPoints() {
    return code.mul(code.product(extents), emitter.countOf(sweep.nest.inner));
  }

  void run(const Span &span) {
    for (const Loop &loop : bundled)
      emitter.bind(loop.index, code.i64(0));
    emitter.visit(sweep, {extents, emitter.countOf(sweep.nest.inner)}, span,
                  [&](Register position) {
                    const llvm::SaveAndRestore earlier(emitter.progress, position);
                    Register number = emitter.get(index), first = code.mul(number, trips);
                    switch (plan.getKind()) {
                    case plan::BundleKind::Transposed:
                      transpose(first);
                      break;
                    case plan::BundleKind::Interleaved:
                      interleave();
                      break;
                    case plan::BundleKind::Jammed:
                      jam(first);
                      break;
                    }
                    emitter.bind(index, number);
                  });
  }

private:
  //===--------------------------------------------------------------------===//
  // Transposed
  //===--------------------------------------------------------------------===//

  /// What a load gives in each trip of the bundle: vectors on the stack, `step` apart.
  struct Square {
    llvm::Type *vector;
    Register memory, step;
  };

  /// A lane that is masked off reads the last one's row again.
  Square readSquare(ir::LoadOp load, Register count) {
    const Size position = sizes.addressOf(load.getTensor(), load.getIndex());
    const auto [stride, corner] = *emitter.progressionOf(position);
    const unsigned side = emitter.lanes->count;
    llvm::Type *element = memoryType(elementTypeOf(load.getTensor()), code.getContext());
    Register step = emitter.evaluate(*strideOf(position, bundled.back(), sizes));
    Register distance = emitter.evaluate(stride);
    Register lastLane = code.sub(emitter.lanes->active, code.i64(1));
    auto readRows = [&](Register mask) {
      Registers rows;
      for (unsigned lane = 0; lane < side; ++lane) {
        Register offset = code.mul(code.min(code.i64(lane), lastLane), distance);
        Register address = emitter.addressOf(load.getTensor(), code.add(corner, offset));
        rows.push_back(emitter.loadRun(element, address, mask));
      }
      return rows;
    };
    Register width = code.max(code.mul(count, step), code.i64(1));
    auto partly = [&] { return readRows(emitter.maskOfFirst(width)); };
    const Registers rows =
        emitter.target.hasFreeMasks
            ? partly()
            : code.ifElse(code.less(width, trips), partly, [&] { return readRows(nullptr); });

    llvm::Type *vector = rows.front()->getType();
    Register memory = code.local(llvm::ArrayType::get(vector, side));
    const Registers columns = transposed(code, rows);
    for (auto [trip, column] : llvm::enumerate(columns))
      code.CreateStore(column, code.CreateConstGEP1_64(vector, memory, trip));
    return {vector, memory, step};
  }

  void transpose(Register first) {
    Register count = code.min(trips, code.sub(length, first));
    emitter.bind(index, first);
    DenseMap<Operation *, Square> squares;
    for (Operation *op : sweep.nest.varying)
      if (op->hasAttr(kTransposedAttribute))
        squares[op] = readSquare(cast<ir::LoadOp>(op), count);

    code.forEach(code.i64(0), count, [&](Register trip) {
      emitter.bind(index, code.add(first, trip));
      for (Operation *op : sweep.nest.varying) {
        if (!squares.contains(op)) {
          emitter.emit(op);
          continue;
        }
        const auto [vector, memory, step] = squares[op];
        Register column =
            code.CreateLoad(vector, code.CreateGEP(vector, memory, code.mul(trip, step)));
        emitter.bind(op->getResult(0), fromMemory(code, column, elementTypeOf(op->getOperand(0))));
      }
      emitter.storeAll(stores);
    });
  }

  //===--------------------------------------------------------------------===//
  // Interleaved
  //===--------------------------------------------------------------------===//

  void interleave() {
    SmallVector<Registers> vectors(stores.tensors.size());
    for (int64_t trip = 0; trip < plan.getTrips(); ++trip) {
      emitter.bind(index, code.i64(trip));
      emitter.emitAll(sweep.nest.varying);
      for (auto [own, tensor, element] : llvm::zip_equal(vectors, stores.tensors, stores.elements))
        own.push_back(
            emitter.spreadOverLanes(toMemory(code, emitter.get(element), elementTypeOf(tensor))));
    }

    emitter.bind(index, code.i64(0));
    Register start = emitter.progressionOf(stores.address.front())->second;
    const unsigned count = emitter.lanes->count, ways = plan.getTrips();
    const SmallVector<int, 16> order = llvm::createInterleaveMask(count, ways);
    Register stored = code.mul(emitter.lanes->active, trips);
    const llvm::SaveAndRestore whole(emitter.lanes);
    for (unsigned first = 0; first < order.size(); first += count) {
      if (emitter.mask())
        emitter.lanes->mask = emitter.maskOfFirst(code.sub(stored, code.i64(first)));
      for (auto [own, tensor] : llvm::zip_equal(vectors, stores.tensors))
        emitter.storeRun(code.CreateShuffleVector(llvm::concatenateVectors(code, own),
                                                  ArrayRef(order).slice(first, count)),
                         emitter.addressOf(tensor, code.add(start, code.i64(first))));
    }
  }

  //===--------------------------------------------------------------------===//
  // Jammed
  //===--------------------------------------------------------------------===//

  /// Calls `visit` for each of `copies`, with its own bindings in force.
  void inEach(MutableArrayRef<Bindings> copies, function_ref<void(size_t)> visit) {
    for (auto [number, own] : llvm::enumerate(copies)) {
      std::swap(emitter.bound, own);
      visit(copy = number);
      std::swap(emitter.bound, own);
    }
  }

  /// `position` in terms of the bundle's first trip, `start`, and with written-out taps as numbers.
  /// LLVM can then see which loads of the copies are the same.
  Register evaluateFrom(Register start, const Size &position) {
    Register own = emitter.get(index);
    const Size plain = position.substitute([&](const Atom &atom) -> std::optional<Size> {
      const Value symbol = SizeAnalysis::valueOf(atom);
      if (symbol == index)
        return Size(atom) + copy;
      auto *known = symbol ? dyn_cast<llvm::ConstantInt>(emitter.get(symbol)) : nullptr;
      return known ? std::optional<Size>(known->getSExtValue()) : std::nullopt;
    });
    emitter.bind(index, start);
    Register value = emitter.evaluate(plain);
    emitter.bind(index, own);
    return value;
  }

  /// One set of loops takes the steps of all the copies.
  void jamFold(ir::ReduceOp fold, MutableArrayRef<Bindings> copies) {
    const size_t count = fold.getNumResults();
    auto append = [&](Registers &all, const Registers &values) {
      for (Register value : values)
        all.push_back(emitter.spreadOverLanes(value));
    };
    auto step = [&](const Registers &running) {
      const Registers tap = emitter.get(fold.getIndex());
      Registers next;
      inEach(copies, [&](size_t number) {
        Registers arguments = tap;
        llvm::append_range(arguments, ArrayRef(running).slice(number * count, count));
        append(next, emitter.emit(*fold.getBody(), arguments));
      });
      return next;
    };
    Registers initial;
    inEach(copies, [&](size_t) { append(initial, emitter.get(fold.getInitial())); });
    const Registers totals = emitter.foldOver(fold, fold.getSizes().size(), initial, step);
    inEach(copies, [&](size_t number) {
      emitter.bind(fold.getResults(), ArrayRef(totals).slice(number * count, count));
    });
  }

  /// Runs `count` trips from `start` on. Those before `first` store nothing.
  void runSideBySide(int64_t count, Register start, Register first) {
    const llvm::SaveAndRestore<std::function<Register(const Size &)>> shared(
        emitter.evaluateAddress,
        [&](const Size &position) { return evaluateFrom(start, position); });
    SmallVector<Bindings> copies(count, emitter.bound);
    inEach(copies, [&](size_t number) { emitter.bind(index, code.add(start, code.i64(number))); });
    for (Operation *op : sweep.nest.varying) {
      if (auto fold = dyn_cast<ir::ReduceOp>(op))
        jamFold(fold, copies);
      else
        inEach(copies, [&](size_t) { emitter.emit(op); });
    }
    inEach(copies, [&](size_t) {
      code.when(code.CreateICmpSGE(emitter.get(index), first), [&] { emitter.storeAll(stores); });
    });
  }

  /// The last bundle overlaps the one before it, if there is one.
  void jam(Register first) {
    auto oneByOne = [&] {
      code.forEach(code.i64(0), length, [&](Register trip) { runSideBySide(1, trip, trip); });
      return Registers();
    };
    auto together = [&] {
      runSideBySide(plan.getTrips(), code.min(first, code.sub(length, trips)), first);
      return Registers();
    };
    code.ifElse(code.less(length, trips), oneByOne, together);
  }

  LaneEmitter &emitter;
  Code &code;
  SizeAnalysis &sizes;
  plan::BundleAttr plan;
  /// They run as one, with the last one's `index` counting.
  Loops bundled;
  Value index;
  Stores stores;
  Sweep sweep;
  /// The trips of the bundled loop, and of one bundle.
  Register length, trips;
  /// Of the outer loops, of which the last is over the bundles.
  Registers extents;
  /// Which of the jammed trips is being written.
  size_t copy = 0;
};

Register LaneEmitter::countBundledPoints(Operation *stage) {
  return Bundles(*this, stage).countPoints();
}

void LaneEmitter::runBundles(Operation *stage, const Span &span) {
  Bundles(*this, stage).run(span);
}

} // namespace pliant::cpu
