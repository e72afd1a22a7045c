//===- Lanes.cpp - Formulas as vector code --------------------------------===//

#include "compiler/codegen/cpu/Lanes.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/Summation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pliant::cpu {

/// A sum waits about four cycles for the one before it, so this many are kept going.
static constexpr unsigned kAccumulators = 4;
/// A loop of this many ops takes two vectors a trip. Their chains of dependent ops then overlap,
/// and they share the scalar work. A longer one would spill its registers.
static constexpr size_t kShortestPaired = 16, kLongestPaired = 128;
static constexpr unsigned kFewestLanes = 4;

/// The trips of the inner loop.
static Size lengthOf(const Nest &nest, SizeAnalysis &sizes) {
  Size length = 1;
  for (const Loop &loop : nest.inner)
    length = length * sizes.of(loop.extent);
  return length;
}

Register LaneEmitter::spreadOverLanes(Register value) {
  return lanes && !isVector(value) ? code.CreateVectorSplat(lanes->count, value) : value;
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

Registers LaneEmitter::forLanes(const Nest &nest, Register begin, Register end, unsigned count,
                                bool masked, const Registers &state, Step step) {
  for (const Loop &loop : nest.inner)
    bind(loop.index, code.i64(0));
  return code.forLoop(
      begin, end, code.i64(count), state, [&](Register first, const Registers &values) {
        llvm::SaveAndRestore outside(lanes);
        Value index = nest.inner.back().index;
        bind(index, first);
        if (count == 1)
          return step(first, values);
        auto steps = [&](llvm::Type *type) {
          return code.CreateStepVector(llvm::FixedVectorType::get(type, count));
        };
        lanes = {index, first, count, nullptr};
        bind(index, code.add(spreadOverLanes(first), steps(code.getInt64Ty())));
        if (masked) {
          Register left =
              code.CreateTrunc(code.min(code.sub(end, first), code.i64(count)), code.getInt32Ty());
          lanes->mask = code.less(steps(code.getInt32Ty()), spreadOverLanes(left));
        }
        return step(first, values);
      });
}

/// A loop that is known to be short takes a narrower vector, whose masks and indices cost less.
unsigned LaneEmitter::lanesFor(const Nest &nest) {
  int64_t longest = lengthOf(nest, sizes).range().highest;
  return std::bit_ceil(static_cast<unsigned>(std::clamp<int64_t>(longest, kFewestLanes, width())));
}

/// Lanes go either to a stage's inner loop or to the reductions in it, whichever reads better.
bool LaneEmitter::suitsLanes(const Nest &nest) {
  return nest.admitsLanes && llvm::none_of(nest.varying, [&](Operation *op) {
           auto reduce = dyn_cast<ir::ReduceOp>(op);
           std::optional<Nest> own = reduce ? laneNestOf(reduce) : std::nullopt;
           return own && own->contiguity > Nest(nest.inner, op, sizes).contiguity;
         });
}

void LaneEmitter::sweep(const Nest &nest, const Span &span, AtPosition before, AtPosition after) {
  auto point = [&](Register position) {
    llvm::SaveAndRestore earlier(progress, position);
    if (before)
      before(position);
    emitAll(nest.varying);
    if (after)
      after(position);
  };
  size_t ops = 0;
  for (Operation *op : nest.varying)
    op->walk([&](Operation *) { ++ops; });
  auto run = [&](Register offset, Register first, Register last) {
    auto step = [&](Register i, const Registers &) {
      point(code.add(offset, i));
      return Registers();
    };
    if (!suitsLanes(nest))
      return void(forLanes(nest, first, last, 1, /*masked=*/false, {}, step));
    auto wholeVectors = [&](Register from, unsigned count) {
      Register tail = code.sub(last, code.rem(code.sub(last, from), code.i64(count)));
      forLanes(nest, from, tail, count, /*masked=*/false, {}, step);
      return Registers{tail};
    };
    bool isPaired = ops >= kShortestPaired && ops <= kLongestPaired;
    if (std::optional<Interior> interior = interiorOf(nest)) {
      auto unguarded = [&] {
        llvm::SaveAndRestore guarded(holding, interior->guards);
        return wholeVectors(first, isPaired ? 2 * width() : width());
      };
      first = code.ifElse(interior->condition, unguarded, [&] { return Registers{first}; }).front();
    } else if (isPaired) {
      first = wholeVectors(first, 2 * width()).front();
    }
    if (!target.hasFreeMasks || ops < kShortestPaired)
      first = wholeVectors(first, width()).front();
    forLanes(nest, first, last, lanesFor(nest), /*masked=*/true, {}, step);
  };

  const auto &[begin, end, wholeLoops] = span;
  code.when(code.less(begin, end), [&] {
    Register length = countOf(nest.inner);
    code.forEachPoint(extentsOf(nest.outer), code.div(begin, length), code.ceilDiv(end, length),
                      [&](Register number, const Registers &index) {
                        Register offset = code.mul(number, length);
                        llvm::SaveAndRestore earlier(progress, offset);
                        bindIndex(nest.outer, index);
                        emitAll(nest.invariant);
                        if (nest.inner.empty())
                          return point(offset);
                        if (nest.inner.size() <= wholeLoops)
                          return run(offset, code.i64(0), length);
                        run(offset, code.max(code.sub(begin, offset), code.i64(0)),
                            code.min(code.sub(end, offset), length));
                      });
  });
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// The loops of `reduce`, if its terms are worth taking a vector at a time.
std::optional<Nest> LaneEmitter::laneNestOf(ir::ReduceOp reduce) {
  if (combinersOf(reduce).empty())
    return std::nullopt;
  Nest nest = nestOf(reduce, sizes);
  if (!nest.admitsLanes || nest.contiguity < 0 || lengthOf(nest, sizes).range().highest < 8)
    return std::nullopt;
  return nest;
}

Registers LaneEmitter::emitReduce(ir::ReduceOp reduce, const Registers &running) {
  if (!lanes) {
    std::optional<Nest> nest = laneNestOf(reduce);
    return nest ? reduceInLanes(reduce, *nest, running) : Emitter::emitReduce(reduce, running);
  }
  // One that is the same in all lanes stays scalar, since it may give the extent of another.
  bool varies = false;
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

Registers LaneEmitter::reduceInLanes(ir::ReduceOp reduce, const Nest &nest,
                                     const Registers &initial) {
  Ops combiners = combinersOf(reduce);
  auto neutral = [&](unsigned count) {
    return llvm::map_to_vector<4>(combiners, [&](Operation *op) {
      return code.CreateVectorSplat(count, constantOf(code, *arith::getNeutralElement(op)));
    });
  };
  auto combine = [&](const Registers &a, const Registers &b) {
    Registers results;
    for (auto [op, x, y] : llvm::zip_equal(combiners, a, b))
      results.push_back(compute(code, op, {x, y}));
    return results;
  };
  /// Combines the halves of vectors of `from` lanes until they have `to`.
  auto narrow = [&](Registers values, unsigned from, unsigned to) {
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
  };
  auto step = [&](const Registers &running) {
    bind(reduce.getRunning(), running);
    emitAll(nest.varying);
    Registers next = get(reduce.getBody()->back().getOperands());
    for (auto [value, earlier] : llvm::zip_equal(next, running))
      value = mask() ? code.CreateSelect(mask(), value, earlier) : value;
    return next;
  };

  unsigned wide = kAccumulators * width();
  Register length = countOf(nest.inner);
  Register tail = code.sub(length, code.rem(length, code.i64(wide)));
  auto wholeVectors = [&] {
    Summation sums(code, reduce, lengthOf(nest, sizes).range().highest / wide);
    auto trip = [&](Register, const Registers &state) {
      allowCancelling(reduce);
      return sums.advance(state, step);
    };
    Registers start = sums.start(neutral(wide));
    return sums.finish(forLanes(nest, code.i64(0), tail, wide, /*masked=*/false, start, trip));
  };
  auto row = [&](Registers totals) {
    if (!nest.outer.empty())
      allowCancelling(reduce);
    emitAll(nest.invariant);
    totals = code.ifElse(
        code.CreateIsNotNull(tail),
        [&] { return combine(totals, narrow(wholeVectors(), wide, width())); },
        [&] { return totals; });
    return forLanes(nest, tail, length, width(), /*masked=*/true, totals,
                    [&](Register, const Registers &running) { return step(running); });
  };
  auto all = [&] {
    Size rows = product(sizes.of(reduce.getSizes().take_front(nest.outer.size())));
    Summation sums(code, reduce, rows.range().highest);
    Registers state = foldOver(reduce, nest.outer.size(), sums.start(neutral(width())),
                               [&](const Registers &before) { return sums.advance(before, row); });
    Registers totals = narrow(sums.finish(state), width(), 1);
    for (Register &total : totals)
      total = code.CreateExtractElement(total, code.i64(0));
    return combine(initial, totals);
  };
  return code.ifElse(code.CreateIsNotNull(length), all, [&] { return initial; });
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static llvm::Align alignmentOf(llvm::Type *type) {
  return llvm::Align(type->getScalarSizeInBits() / 8);
}

Register LaneEmitter::loadRun(llvm::Type *type, Register address, Register mask) {
  if (lanes)
    type = llvm::FixedVectorType::get(type, lanes->count);
  if (mask)
    return code.CreateMaskedLoad(type, address, alignmentOf(type), mask,
                                 llvm::Constant::getNullValue(type));
  return code.CreateAlignedLoad(type, address, alignmentOf(type));
}

void LaneEmitter::storeRun(Register value, Register address) {
  value = spreadOverLanes(value);
  if (mask())
    code.CreateMaskedStore(value, address, alignmentOf(value->getType()), mask());
  else
    code.CreateAlignedStore(value, address, alignmentOf(value->getType()));
}

void LaneEmitter::storeWholeRun(Register value, Register address) {
  value = spreadOverLanes(value);
  if (target.hasFreeMasks || value->getType()->getScalarSizeInBits() > 32)
    return storeRun(value, address);
  if (mask())
    value = code.CreateSelect(mask(), value, llvm::Constant::getNullValue(value->getType()));
  code.CreateAlignedStore(value, address, alignmentOf(value->getType()));
}

std::optional<std::pair<Size, Register>> LaneEmitter::progressionOf(const Size &position) {
  const Atom &index = *sizes.of(lanes->index).atom();
  std::optional<Size> stride = position.coefficientOf(index);
  if (!stride || position.anyAtom([&](const Atom &atom) {
        return atom.handle && &atom != &index && isVector(get(SizeAnalysis::valueOf(atom)));
      }))
    return std::nullopt;
  Register all = get(lanes->index);
  bind(lanes->index, lanes->first);
  Register first = evaluate(position);
  bind(lanes->index, all);
  return {{*stride, first}};
}

Register LaneEmitter::loadLanes(Value tensor, const Size &position, Register mask) {
  llvm::Type *element = memoryType(elementTypeOf(tensor), code.getContext());
  llvm::Type *vector = llvm::FixedVectorType::get(element, lanes->count);
  Register zeros = llvm::Constant::getNullValue(vector);
  auto progression = progressionOf(position);
  if (!progression || !(progression->first.range().within(0, 1) || progression->first == -1 ||
                        progression->first == 2))
    return code.CreateMaskedGather(vector, addressOf(tensor, evaluate(position)),
                                   alignmentOf(element), mask, zeros);

  auto [stride, first] = *progression;
  int count = static_cast<int>(lanes->count);
  if (stride == -1) {
    Register lowest = addressOf(tensor, code.sub(first, code.i64(count - 1)));
    return code.CreateVectorReverse(
        loadRun(element, lowest, mask ? code.CreateVectorReverse(mask) : nullptr));
  }
  Register address = addressOf(tensor, first);
  if (stride == 2) {
    llvm::Type *flags = Code::shapedLike(zeros, code.getInt1Ty());
    Register even = code.CreateShuffleVector(mask ? mask : llvm::Constant::getAllOnesValue(flags),
                                             llvm::Constant::getNullValue(flags),
                                             llvm::createInterleaveMask(count, 2));
    llvm::SaveAndRestore doubled(lanes->count, 2 * lanes->count);
    return code.CreateShuffleVector(loadRun(element, address, even),
                                    llvm::createStrideMask(0, 2, count));
  }
  auto run = [&] { return Registers{loadRun(element, address, mask)}; };
  auto repeat = [&] {
    auto one = [&] { return Registers{spreadOverLanes(code.CreateLoad(element, address))}; };
    return mask == this->mask()
               ? one()
               : code.ifElse(code.CreateOrReduce(mask), one, [&] { return Registers{zeros}; });
  };
  if (std::optional<int64_t> known = stride.constant())
    return (*known ? run() : repeat()).front();
  return code.ifElse(code.CreateIsNotNull(evaluate(stride)), run, repeat).front();
}

bool LaneEmitter::variesOverLanes(const Size &position) const {
  return position.anyAtom(
      [&](const Atom &atom) { return atom.handle && isVector(get(SizeAnalysis::valueOf(atom))); });
}

Register LaneEmitter::load(Value tensor, const Size &position, Register guard) {
  if (!isVector(guard) && !variesOverLanes(position))
    return Emitter::load(tensor, position, guard);
  Register active = mask();
  if (isVector(guard))
    active = active ? code.CreateAnd(active, guard) : guard;
  llvm::Type *type = memoryType(elementTypeOf(tensor), code.getContext());
  auto read = [&] { return Registers{loadLanes(tensor, position, active)}; };
  auto skip = [&] { return Registers{spreadOverLanes(llvm::Constant::getNullValue(type))}; };
  Registers stored = guard && !isVector(guard) ? code.ifElse(guard, read, skip) : read();
  return fromMemory(code, stored.front(), elementTypeOf(tensor));
}

void LaneEmitter::store(Register element, Value tensor, const Size &position) {
  if (!lanes)
    return Emitter::store(element, tensor, position);
  Register stored = spreadOverLanes(toMemory(code, element, elementTypeOf(tensor)));
  if (auto progression = progressionOf(position); progression && progression->first == 1)
    return storeRun(stored, addressOf(tensor, progression->second));
  code.CreateMaskedScatter(stored, addressOf(tensor, spreadOverLanes(evaluate(position))),
                           alignmentOf(stored->getType()), mask());
}

void LaneEmitter::emitCheck(ir::CheckOp check) {
  Register failing = spreadOverLanes(code.CreateNot(get(check.getCondition())));
  if (mask())
    failing = code.CreateAnd(failing, mask());
  Register bits = code.CreateBitCast(failing, code.getIntNTy(lanes ? lanes->count : 1));
  code.whenRarely(code.CreateIsNotNull(bits), [&] {
    Register lane = code.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, bits, code.getTrue());
    Registers values = get(check.getValues());
    for (Register &value : values)
      value = isVector(value) ? code.CreateExtractElement(value, lane) : value;
    services.fail(progress, check.getMessage(), values);
  });
}

} // namespace pliant::cpu
