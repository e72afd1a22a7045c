//===- Lanes.cpp - Formulas as vector code --------------------------------===//

#include "compiler/codegen/cpu/Lanes.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/target/LoopCosts.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pliant::cpu {

Register LaneEmitter::spreadOverLanes(Register value) {
  return lanes && !isVector(value) ? code.CreateVectorSplat(lanes->count, value) : value;
}

Register LaneEmitter::maskOfFirst(Register count) {
  Register limit = spreadOverLanes(code.CreateTrunc(count, code.getInt32Ty()));
  return code.less(code.CreateStepVector(limit->getType()), limit);
}

Register LaneEmitter::inAnyLane(Register condition) {
  if (!isVector(condition))
    return condition;
  return code.CreateOrReduce(mask() ? code.CreateLogicalAnd(mask(), condition) : condition);
}

void LaneEmitter::emit(Operation *op) {
  if (auto plan = findPlan<plan::SweepAttr>(op)) {
    const auto [loops, body] = IndependentLoop(op);
    // Failures are ordered by the place of the whole loop.
    const Sweep planned(plan, loops, body);
    const Register outside = progress;
    return visit(planned, {{}, countOf(loops)}, {code.i64(0), countOf(loops), /*wholeLoops=*/1},
                 [&](Register) {
                   llvm::SaveAndRestore place(progress, outside);
                   emitAll(planned.nest.varying);
                 });
  }
  const llvm::SaveAndRestore near(readsNear, op->hasAttr(kNearAttribute));
  if (!emitGuarded(op) && !emitFallback(op))
    Emitter::emit(op);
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
        lanes = {index, first, count, nullptr, code.i64(count)};
        bind(index,
             code.add(spreadOverLanes(first),
                      code.CreateStepVector(llvm::FixedVectorType::get(code.getInt64Ty(), count))));
        if (masked) {
          lanes->active = code.min(code.sub(end, first), lanes->active);
          lanes->mask = maskOfFirst(lanes->active);
        }
        return step(first, values);
      });
}

Register LaneEmitter::emitStretch(const Nest &nest, plan::StretchAttr stretch, Register begin,
                                  Register end, Step step) {
  const int64_t count = stretch.getLanes();
  auto wholeTrips = [&] {
    Register stop = code.sub(end, code.rem(code.sub(end, begin), code.i64(count)));
    forLanes(nest, begin, stop, count, /*masked=*/false, {}, step);
    return Registers{stop};
  };
  switch (stretch.getKind()) {
  case plan::StretchKind::Interior: {
    const Interior interior = interiorOf(nest);
    llvm::SaveAndRestore guarded(holding, interior.guards);
    return code.ifElse(interior.condition, wholeTrips, [&] { return Registers{begin}; }).front();
  }
  case plan::StretchKind::ShortFolds: {
    Register areShort = code.getTrue();
    for (Operation *op : nest.varying)
      if (auto fold = dyn_cast<ir::ReduceOp>(op))
        areShort = code.CreateAnd(areShort, code.less(countOf(loopsOf(fold)), code.i64(count / 2)));
    return code.ifElse(areShort, wholeTrips, [&] { return Registers{begin}; }).front();
  }
  case plan::StretchKind::Whole:
    return wholeTrips().front();
  case plan::StretchKind::Masked:
    forLanes(nest, begin, end, count, /*masked=*/true, {}, step);
    return end;
  }
  llvm_unreachable("unknown kind of stretch");
}

void LaneEmitter::sweepRow(const Sweep &loops, const Span &span, Register offset, Register length,
                           AtPosition point) {
  const Nest &nest = loops.nest;
  llvm::SaveAndRestore earlier(progress, offset);
  emitAll(nest.invariant);
  if (nest.inner.empty())
    return point(offset);

  const bool isWhole = nest.inner.size() <= span.wholeLoops;
  Register next = isWhole ? code.i64(0) : code.max(code.sub(span.begin, offset), code.i64(0));
  Register end = isWhole ? length : code.min(code.sub(span.end, offset), length);
  auto step = [&](Register i, const Registers &) {
    point(code.add(offset, i));
    return Registers();
  };
  for (plan::StretchAttr stretch : loops.stretches)
    next = emitStretch(nest, stretch, next, end, step);
}

LaneEmitter::Extents LaneEmitter::joinedExtentsOf(const Sweep &loops) {
  const Nest &nest = loops.nest;
  Extents extents{extentsOf(nest.outer), countOf(nest.inner)};
  if (loops.joinable == 0)
    return extents;
  Sizes addresses = addressesIn(nest.invariant, sizes);
  addresses.append(addressesIn(nest.varying, sizes));
  Register joins = code.getTrue();
  for (size_t number = nest.outer.size(); number-- > nest.outer.size() - loops.joinable;) {
    Register &trips = extents.outer[number];
    Register isEven = code.getTrue();
    for (const Size &address : addresses) {
      Register step = evaluate(*strideOf(address, nest.inner.back(), sizes));
      Register stride = evaluate(*strideOf(address, nest.outer[number], sizes));
      isEven = code.CreateAnd(isEven, code.CreateICmpEQ(stride, code.mul(step, extents.inner)));
    }
    joins = code.CreateAnd(joins, code.CreateOr(isEven, code.CreateICmpEQ(trips, code.i64(1))));
    extents.inner = code.CreateSelect(joins, code.mul(extents.inner, trips), extents.inner);
    trips = code.CreateSelect(joins, code.i64(1), trips);
  }
  return extents;
}

void LaneEmitter::visit(const Sweep &loops, const Extents &extents, const Span &span,
                        AtPosition point) {
  code.when(code.less(span.begin, span.end), [&] {
    Register length = extents.inner;
    Register firstRow = code.div(span.begin, length), endRow = code.ceilDiv(span.end, length);
    code.forEachPoint(extents.outer, firstRow, endRow, [&](Register row, const Registers &index) {
      bindIndex(loops.nest.outer, index);
      sweepRow(loops, span, code.mul(row, length), length, point);
    });
  });
}

void LaneEmitter::sweep(const Sweep &loops, const Span &span, AtPosition before, AtPosition after) {
  visit(loops, joinedExtentsOf(loops), span, [&](Register position) {
    llvm::SaveAndRestore earlier(progress, position);
    if (before)
      before(position);
    emitAll(loops.nest.varying);
    if (after)
      after(position);
  });
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static llvm::Align alignmentOf(llvm::Type *type) {
  return llvm::Align(type->getScalarSizeInBits() / 8);
}

Register LaneEmitter::staysInPage(Register address, int64_t bytes) {
  constexpr int64_t kLeastPage = 4096;
  Register inPage = code.CreateAnd(code.CreatePtrToInt(address, code.getInt64Ty()), kLeastPage - 1);
  return code.CreateICmpULE(inPage, code.i64(kLeastPage - bytes));
}

Register LaneEmitter::loadRun(llvm::Type *type, Register address, Register mask) {
  if (lanes)
    type = llvm::FixedVectorType::get(type, lanes->count);
  auto whole = [&] { return code.CreateAlignedLoad(type, address, alignmentOf(type)); };
  if (!mask)
    return whole();
  Register zeros = llvm::Constant::getNullValue(type);
  auto masked = [&] {
    return Registers{code.CreateMaskedLoad(type, address, alignmentOf(type), mask, zeros)};
  };
  if (target.hasFreeMasks || type->getScalarSizeInBits() > 8)
    return masked().front();
  // Bytes would be read one by one.
  Register fits = staysInPage(address, lanes->count);
  auto selected = [&] { return Registers{code.CreateSelect(mask, whole(), zeros)}; };
  return code.ifElse(code.CreateAnd(fits, code.CreateOrReduce(mask)), selected, masked).front();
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
  Register first = evaluateAddress(position);
  bind(lanes->index, all);
  return {{*stride, first}};
}

Register LaneEmitter::loadStrided(llvm::Type *type, Register address, int64_t stride,
                                  Register mask) {
  const int count = static_cast<int>(lanes->count);
  llvm::Type *flags = llvm::FixedVectorType::get(code.getInt1Ty(), count);
  Registers runs;
  for (int first = 0; first < stride * count; first += count) {
    // Each lane of a run is read if it is one that an active lane wants.
    SmallVector<int> wanters;
    for (int place = first; place < first + count; ++place)
      wanters.push_back(place % stride == 0 ? static_cast<int>(place / stride) : count);
    Register wanted = code.CreateShuffleVector(mask ? mask : llvm::Constant::getAllOnesValue(flags),
                                               llvm::Constant::getNullValue(flags), wanters);
    runs.push_back(loadRun(type, code.CreateConstGEP1_64(type, address, first), wanted));
  }
  return code.CreateShuffleVector(llvm::concatenateVectors(code, runs),
                                  llvm::createStrideMask(0, stride, count));
}

Register LaneEmitter::loadLanes(Value tensor, const Size &position, Register mask) {
  llvm::Type *element = memoryType(elementTypeOf(tensor), code.getContext());
  llvm::Type *vector = llvm::FixedVectorType::get(element, lanes->count);
  Register zeros = llvm::Constant::getNullValue(vector);
  auto progression = progressionOf(position);
  auto isShort = [](const Size &stride) {
    return stride.range().within(0, 1) ||
           (stride.constant() && stride.range().within(-1, costs::kLongestShuffledStride));
  };
  if (!progression || !isShort(progression->first))
    return gather(tensor, evaluate(position), mask);

  auto [stride, first] = *progression;
  int count = static_cast<int>(lanes->count);
  if (stride == -1) {
    Register lowest = addressOf(tensor, code.sub(first, code.i64(count - 1)));
    return code.CreateVectorReverse(
        loadRun(element, lowest, mask ? code.CreateVectorReverse(mask) : nullptr));
  }
  Register address = addressOf(tensor, first);
  if (const int64_t step = stride.constant().value_or(1); step > 1)
    return loadStrided(element, address, step, mask);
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
