//===- Slices.cpp - A factor on its way through shared memory -------------===//

#include "compiler/codegen/gpu/Slices.h"
#include "compiler/codegen/Arithmetic.h"

using namespace mlir;

namespace pliant::gpu {

/// How many computed elements a thread has under way at once.
static constexpr int kElementsInFlight = 4;

Factor::Factor(Value value, const Loops &own, const ProductLoops &product)
    : value(value), own(own) {
  Ops ops = product.opsFor(value);
  linesRunAlongK = own.empty() || Nest(product.terms, ops, product.sizes).contiguity >=
                                      Nest(own, ops, product.sizes).contiguity;
  ir::LoadOp load = product.loadOf(value);
  if (load && product.strideAlong(load, linesRunAlongK ? product.terms : own) == Size(1))
    lineStride = product.strideAlong(load, linesRunAlongK ? own : product.terms);
}

Slices::Slices(ThreadEmitter &emitter, const ProductLoops &product, const Factor &factor,
               const Tiling &tiling, const TileSide &side, Type element, Register origin,
               Register memory, int stageBytes)
    : factor(factor), side(side), emitter(emitter), code(emitter.code), product(product),
      tiling(tiling), element(element), origin(origin), memory(memory), stageBytes(stageBytes),
      lines(factor.linesRunAlongK ? side.length : tiling.depth),
      lineLength(factor.linesRunAlongK ? tiling.depth : side.length) {
  ir::LoadOp load = product.loadOf(factor.value);
  if (!factor.lineStride || elementTypeOf(load.getTensor()) != element)
    return;
  for (const Loop &loop : llvm::concat<const Loop>(factor.own, product.terms))
    emitter.bind(loop.index, code.i64(0));
  emitter.emitAll(product.opsFor(load.getIndex()));
  start = emitter.addressOf(load.getTensor(), emitter.evaluate(emitter.sizes.addressOf(
                                                  load.getTensor(), load.getIndex())));
}

Register Slices::addressInLine(Register stage, Register line, Register column) {
  auto times = [&](Register index, int bytes) {
    return code.CreateNUWMul(index, code.getInt32(bytes));
  };
  Register offset = code.CreateNUWAdd(times(line, pitch()), times(column, tiling.elementBytes));
  return code.CreatePtrAdd(code.CreatePtrAdd(memory, times(stage, stageBytes)), offset);
}

Register Slices::address(Register stage, Register own, Register k, int moreOwn, int moreK) {
  if (!factor.linesRunAlongK) {
    std::swap(own, k);
    std::swap(moreOwn, moreK);
  }
  return code.CreatePtrAdd(addressInLine(stage, own, k),
                           code.getInt32(moreOwn * pitch() + moreK * tiling.elementBytes));
}

void Slices::fill(Register stage, Register k) {
  if (!start)
    return computeElements(stage, k);
  Register offsets = code.CreateOr(code.CreatePtrToInt(start, code.getInt64Ty()),
                                   emitter.evaluate(*factor.lineStride * tiling.elementBytes));
  Register aligned = code.CreateIsNull(code.CreateAnd(offsets, kChunkBytes - 1));
  code.when(aligned, [&] { copyChunks(stage, k); });
  code.whenRarely(code.CreateNot(aligned), [&] { computeElements(stage, k); });
}

void Slices::copyChunks(Register stage, Register k) {
  int chunk = kChunkBytes / tiling.elementBytes, chunksInLine = lineLength / chunk;
  int step = tiling.threads() / chunksInLine;
  assert(tiling.threads() % chunksInLine == 0 && lines % step == 0 &&
         "the threads cover a slice evenly");
  Register line = code.div(emitter.thread, code.getInt32(chunksInLine));
  Register column =
      code.mul(code.rem(emitter.thread, code.getInt32(chunksInLine)), code.getInt32(chunk));

  std::pair first{origin, k}, extent{emitter.countOf(factor.own), emitter.countOf(product.terms)};
  if (!factor.linesRunAlongK) {
    std::swap(first.first, first.second);
    std::swap(extent.first, extent.second);
  }
  auto left = [&](Register from, Register to, int most) {
    return code.CreateTrunc(code.min(code.sub(to, from), code.i64(most)), code.getInt32Ty());
  };
  Register linesLeft = code.sub(left(first.first, extent.first, lines), line);
  Register inChunk = code.sub(left(first.second, extent.second, lineLength), column);
  Register bytes = code.mul(code.max(code.min(inChunk, code.getInt32(chunk)), code.getInt32(0)),
                            code.getInt32(tiling.elementBytes));

  llvm::Type *type = memoryType(element, code.getContext());
  Register stride = emitter.evaluate(*factor.lineStride);
  Register from =
      code.CreateGEP(type, start,
                     code.add(code.mul(code.add(first.first, emitter.widen(line)), stride),
                              code.add(first.second, emitter.widen(column))));
  Register to = addressInLine(stage, line, column);
  for (int skipped = 0; skipped < lines; skipped += step) {
    emitter.vendor.copyChunk(
        code, code.CreatePtrAdd(to, code.getInt32(skipped * pitch())), from,
        code.CreateSelect(code.less(code.getInt32(skipped), linesLeft), bytes, code.getInt32(0)));
    from = code.CreateGEP(type, from, code.mul(stride, code.i64(step)));
  }
}

void Slices::computeElements(Register stage, Register k) {
  int count = lines * lineLength, batch = std::min(kElementsInFlight, count / tiling.threads());
  Ops ops = product.opsFor(factor.value);
  // An element past the edge is computed at the edge and thrown away, which takes no branch.
  auto reach = [&](const Loops &loops, Register position) {
    Register extent = emitter.countOf(loops);
    emitter.bindPosition(loops, code.min(position, code.sub(extent, code.i64(1))));
    return code.less(position, extent);
  };
  code.forLoop(
      emitter.thread, code.getInt32(count), code.getInt32(batch * tiling.threads()), {},
      [&](Register first, const Registers &) {
        SmallVector<std::pair<Register, Register>> stores;
        for (int i = 0; i < batch; ++i) {
          Register number = code.add(first, code.getInt32(i * tiling.threads()));
          Register line = code.div(number, code.getInt32(lineLength)),
                   column = code.rem(number, code.getInt32(lineLength));
          Register hasOwn = reach(
              factor.own, code.add(origin, emitter.widen(factor.linesRunAlongK ? line : column)));
          Register hasTerm = reach(
              product.terms, code.add(k, emitter.widen(factor.linesRunAlongK ? column : line)));
          emitter.emitAll(ops);
          Register value = toMemory(code, emitter.get(factor.value), element);
          stores.emplace_back(code.CreateSelect(code.CreateAnd(hasOwn, hasTerm), value,
                                                llvm::Constant::getNullValue(value->getType())),
                              addressInLine(stage, line, column));
        }
        for (auto [value, address] : stores)
          code.CreateStore(value, address);
        return Registers();
      });
}

} // namespace pliant::gpu
