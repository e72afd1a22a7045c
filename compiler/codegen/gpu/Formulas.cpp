//===- Formulas.cpp - A thread for each element, or a block for each row --===//

#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/gpu/Device.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pliant::gpu {

static constexpr int kThreadsForElements = 256, kMostThreadsForRow = 512;
/// With fewer elements of a row than this each, threads spend their time meeting.
static constexpr int64_t kElementsPerThread = 4;
/// Enough to fill any GPU. Each has room for a row of every temporary, up to so many elements in
/// all.
static constexpr int64_t kMostRowBlocks = 8192, kMostTemporaryElements = 64 << 20;
/// A tile has no registers to spare for totals, so its error grows with the terms. This many cover
/// the layers of the largest language models, and a longer sum is taken as any other is.
static constexpr int64_t kMostTileTerms = 1 << 16;
/// A launch has 4 KB of parameters.
static constexpr size_t kMostCaptures = 500;

std::optional<std::string> obstacleIn(func::FuncOp kernel) {
  std::optional<std::string> obstacle;
  kernel.walk([&](Operation *op) {
    if (needsLibrary(op))
      obstacle = llvm::formatv("{0} of {1} needs the C library", op->getName().stripDialect(),
                               op->getResult(0).getType());
    if (auto update = dyn_cast<ir::UpdateOp>(op); update && update.getSizes().empty())
      obstacle = "it is sequential";
  });
  if (capturedBy(kernel).size() > kMostCaptures)
    obstacle = "it has too many operands";
  return obstacle;
}

static Nest nestOver(const Loops &loops, Operation *stage, const Stores &stores,
                     SizeAnalysis &sizes) {
  return {loops, opsFor(&stage->getRegion(0).front(), stores.elements), sizes, {}, stores.address};
}

/// Computes and stores the element at `position` of the nest's loops.
static void runPoint(ThreadEmitter &emitter, const Nest &nest, const Stores &stores,
                     Register position) {
  Registers extents = emitter.extentsOf(nest.outer);
  extents.push_back(emitter.countOf(nest.inner));
  Registers index = emitter.code.unflatten(position, extents);
  for (const Loop &loop : nest.inner)
    emitter.bind(loop.index, &loop == &nest.inner.back() ? index.back() : emitter.code.i64(0));
  emitter.bindIndex(nest.outer, ArrayRef(index).drop_back());
  emitter.emitAll(nest.invariant);
  emitter.emitAll(nest.varying);
  emitter.storeAll(stores);
}

static void launchByElements(Launcher &launcher, DeviceModule &device, Operation *stage) {
  Loops loops = loopsOf(stage, launcher.sizes);
  Register threads = launcher.code.i64(kThreadsForElements);
  Grid grid{launcher.code.ceilDiv(launcher.countOf(loops), threads), threads, kThreadsForElements};
  device.launch(launcher, "elements", grid, [&](ThreadEmitter &emitter) {
    Code &code = emitter.code;
    Stores stores(stage, emitter.sizes);
    Register count = emitter.countOf(loops);
    emitter.forEachOfBlock(code.ceilDiv(count, threads), [&](Register block) {
      Register position = code.add(code.mul(block, threads), emitter.widen(emitter.thread));
      code.when(code.less(position, count), [&] {
        runPoint(emitter, nestOver(loops, stage, stores, emitter.sizes), stores, position);
      });
    });
  });
}

static void runRow(ThreadEmitter &emitter, Operation *stage, Register row) {
  Code &code = emitter.code;
  emitter.bindPosition(emitter.rowLoopsOf(stage), row);
  Stores stores(stage, emitter.sizes);
  Loops loops = emitter.loopsInRowOf(stage);
  Nest nest = nestOver(loops, stage, stores, emitter.sizes);
  if (loops.empty()) {
    llvm::SaveAndRestore together(emitter.inUnison, true);
    emitter.emitAll(nest.invariant);
    emitter.emitAll(nest.varying);
    code.when(code.CreateIsNull(emitter.thread), [&] { emitter.storeAll(stores); });
  } else {
    code.forLoop(emitter.widen(emitter.thread), emitter.countOf(loops), emitter.threads, {},
                 [&](Register position, const Registers &) {
                   runPoint(emitter, nest, stores, position);
                   return Registers();
                 });
  }
  emitter.vendor.barrier(code);
}

/// What passes between the stages goes through global memory, since a row can have any length. A
/// block keeps using the same row of it, which stays in its cache.
static void launchByRows(Launcher &launcher, DeviceModule &device, const Ops &stages) {
  Code &host = launcher.code;
  Register longest = host.i64(1);
  for (Operation *stage : stages) {
    longest = host.max(longest, launcher.countOf(launcher.loopsInRowOf(stage)));
    for (ir::ReduceOp reduce : stage->getRegion(0).getOps<ir::ReduceOp>())
      if (llvm::all_of(reduce.getSizes(),
                       [&](Value size) { return size.getParentBlock() == stage->getBlock(); }))
        longest = host.max(longest, host.product(launcher.get(reduce.getSizes())));
  }
  Register warps = host.ceilDiv(longest, host.i64(kElementsPerThread * kWarpLanes));
  Register threads = host.min(host.mul(warps, host.i64(kWarpLanes)), host.i64(kMostThreadsForRow));
  Register blocks = host.min(
      host.min(launcher.countOf(launcher.rowLoopsOf(stages.front())), host.i64(kMostRowBlocks)),
      host.ceilDiv(host.i64(kMostTemporaryElements), longest));

  SmallVector<Value> temporaries = temporariesOf(launcher.kernel);
  for (Value tensor : temporaries) {
    Registers shape = launcher.extentsOf(launcher.loopsInRowOf(tensor.getDefiningOp()));
    shape.push_back(blocks);
    launcher.bind(tensor, launcher.services.allocate(shape, bytesOf(elementTypeOf(tensor)),
                                                     abi::Use::Temporary, launcher.origin));
    launcher.services.returnIfFailed();
  }
  Grid grid{blocks, threads, kMostThreadsForRow, sharedBytesForReductions(launcher.kernel)};
  device.launch(launcher, "rows", grid, [&](ThreadEmitter &emitter) {
    Code &code = emitter.code;
    Registers memory = emitter.get(temporaries);
    emitter.forEachOfBlock(emitter.countOf(emitter.rowLoopsOf(stages.front())), [&](Register row) {
      for (auto [tensor, start] : llvm::zip_equal(temporaries, memory)) {
        Register length = emitter.countOf(emitter.loopsInRowOf(tensor.getDefiningOp()));
        emitter.bind(tensor, start);
        emitter.bind(tensor,
                     emitter.addressOf(tensor, code.mul(code.sub(emitter.block, row), length)));
      }
      for (Operation *stage : stages)
        runRow(emitter, stage, row);
    });
  });
  for (Value tensor : temporaries) {
    launcher.services.release(launcher.get(tensor));
    launcher.bind(tensor, llvm::ConstantPointerNull::get(host.getPtrTy()));
  }
}

/// Whether neighbouring threads read better along a reduction of `stage` than along its elements.
static bool suitsBlocks(Operation *stage, SizeAnalysis &sizes) {
  return isa<ir::GenerateOp>(stage) &&
         llvm::any_of(stage->getRegion(0).getOps<ir::ReduceOp>(), [&](ir::ReduceOp reduce) {
           return !combinersOf(reduce).empty() &&
                  product(sizes.of(reduce.getSizes())).range().highest >= kWarpLanes &&
                  nestOf(reduce, sizes).contiguity >
                      Nest(loopsOf(stage, sizes), reduce.getOperation(), sizes).contiguity;
         });
}

void generateKernel(Launcher &launcher, DeviceModule &device) {
  Ops stages = stagesOf(launcher.kernel);
  auto asFormula = [&] {
    if (stages.size() > 1 || suitsBlocks(stages.front(), launcher.sizes))
      launchByRows(launcher, device, stages);
    else
      launchByElements(launcher, device, stages.front());
    return Registers();
  };
  std::optional<Contraction> contraction = contractionOf(stages.front());
  if (!contraction)
    return void(asFormula());
  auto asTiles = [&] {
    generateProduct(launcher, device, *contraction);
    return Registers();
  };
  Register isShort = launcher.code.less(launcher.countOf(loopsOf(contraction->sum)),
                                        launcher.code.i64(kMostTileTerms + 1));
  if (auto *known = dyn_cast<llvm::ConstantInt>(isShort))
    known->isOne() ? asTiles() : asFormula();
  else
    launcher.code.ifElse(isShort, asTiles, asFormula);
}

} // namespace pliant::gpu
