//===- Kernel.cpp - A kernel as functions for the CPU's threads -----------===//
// A lone contraction goes to the tile kernels, which share it out themselves.
// Any other lone stage is cut into ranges of its elements. Several stages are cut
// into blocks of rows, and a thread takes a block through all of them.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/cpu/Kernel.h"
#include "compiler/codegen/Arithmetic.h"
#include "kernels/Contraction.h"

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/IR/Module.h"

using namespace mlir;

namespace pliant::cpu {

/// Work is counted in ops on one element. Less than this is not worth waking a thread for.
static constexpr double kLeastSharedWork = 100e3;
/// More pieces than threads even out a thread that is held up.
static constexpr int64_t kPiecesPerThread = 16;
/// A cancelled call stops between pieces. This much takes some hundredths of a second.
static constexpr double kMostPieceWork = 50e6;
/// So does a stretch of this many elements, in a row that may have any length.
static constexpr int64_t kLongestStretch = 1 << 16;
/// The elements in a block of the longest rows: a third of the first cache, or of the second where
/// tile kernels want many rows.
static constexpr int64_t kBlockElements = 4 << 10, kContractionBlockElements = 64 << 10;
static constexpr int64_t kFewestContractionRows = 24;

static std::string tileKernelFor(const Contraction &contraction, StringRef form) {
  return ("pliant_contract" + form + (contraction.a.getType().isF64() ? "_f64" : "_f32")).str();
}

//===----------------------------------------------------------------------===//
// TaskEmitter
//===----------------------------------------------------------------------===//

/// The types of the call and of what is captured.
static SmallVector<llvm::Type *> capturedTypes(func::FuncOp kernel, llvm::LLVMContext &context) {
  SmallVector<llvm::Type *> types{llvm::PointerType::get(context, 0)};
  for (Value value : capturedBy(kernel))
    types.push_back(registerType(value.getType(), context));
  return types;
}

TaskEmitter::TaskEmitter(llvm::Function *function, func::FuncOp kernel, SizeAnalysis &sizes,
                         const Target &target, function_ref<Registers(Code &)> captured)
    : LaneEmitter(function, kernel, sizes, target) {
  Registers values = captured(code);
  services.call = values.front();
  enter(ArrayRef(values).drop_front());
}

Register TaskEmitter::environment() {
  Registers captured = get(capturedBy(kernel));
  captured.insert(captured.begin(), services.call);
  return code.record(captured);
}

Register TaskEmitter::closure(StringRef role, llvm::Type *result, ArrayRef<llvm::Type *> parameters,
                              function_ref<Register(TaskEmitter &, ArrayRef<Register>)> body) {
  SmallVector<llvm::Type *> all{code.getPtrTy()};
  llvm::append_range(all, parameters);
  llvm::Function *function =
      Code::declare(code.module(), kernel.getName() + "." + role, result, all);
  TaskEmitter inner(function, kernel, sizes, target, [&](Code &start) {
    auto *type = llvm::StructType::get(code.getContext(), capturedTypes(kernel, code.getContext()));
    Registers captured;
    for (auto [number, field] : llvm::enumerate(type->elements()))
      captured.push_back(
          start.CreateLoad(field, start.CreateStructGEP(type, function->getArg(0), number)));
    return captured;
  });
  Register value = body(inner, ArrayRef<Register>(inner.code.arguments()).drop_front());
  value ? inner.code.CreateRet(value) : inner.code.CreateRetVoid();
  return function;
}

void TaskEmitter::runStage(Operation *stage, const Loops &loops, const Span &span, Value given,
                           AtPosition before) {
  Stores stores(stage, sizes);
  Nest nest(loops, opsFor(&stage->getRegion(0).front(), stores.elements, given), sizes,
            given ? ArrayRef(given) : ArrayRef<Value>(), stores.address);
  sweep(nest, span, before, [&](Register) { storeAll(stores); });
}

//===----------------------------------------------------------------------===//
// Sharing work among threads
//===----------------------------------------------------------------------===//

/// Whether what `load` reads is chosen by a value that the same stage has computed.
static bool isLookUp(ir::LoadOp load, SizeAnalysis &sizes) {
  return sizes.addressOf(load.getTensor(), load.getIndex()).anyAtom([](const Atom &atom) {
    Operation *source = atom.handle ? SizeAnalysis::valueOf(atom).getDefiningOp() : nullptr;
    return source && !isa<func::FuncOp>(source->getParentOp());
  });
}

/// A guess, as an f64, at the work of running `block` once.
static Register workOf(Block &block, TaskEmitter &emitter) {
  constexpr double kUnknownTrips = 64, kLibraryCall = 300;
  // A row that data has chosen is seldom in the cache. This is its miss, for each element.
  constexpr double kLookUp = 30;
  Code &code = emitter.code;
  auto number = [&](double value) { return llvm::ConstantFP::get(code.getDoubleTy(), value); };
  Register work = number(0);
  for (Operation &op : block) {
    Register cost = number(needsLibrary(&op) ? kLibraryCall : 1);
    if (auto load = dyn_cast<ir::LoadOp>(op); load && isLookUp(load, emitter.sizes))
      cost = number(kLookUp);
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        cost = code.CreateFAdd(cost, workOf(inner, emitter));
    if (isa<LoopLikeOpInterface>(op))
      cost = code.CreateFMul(cost, number(kUnknownTrips * kUnknownTrips));
    if (auto reduce = dyn_cast<ir::ReduceOp>(op))
      for (Value extent : reduce.getSizes())
        cost =
            code.CreateFMul(cost, extent.getParentBlock() == &emitter.kernel.front()
                                      ? code.CreateSIToFP(emitter.get(extent), code.getDoubleTy())
                                      : number(kUnknownTrips));
    work = code.CreateFAdd(work, cost);
  }
  return work;
}

/// The length of a piece, which is a multiple of `multiple`.
static Register grainFor(TaskEmitter &emitter, Register work, Register count, int64_t multiple) {
  Code &code = emitter.code;
  auto piecesOf = [&](double each) {
    return code.CreateIntrinsic(
        code.getInt64Ty(), llvm::Intrinsic::fptosi_sat,
        {code.CreateFMul(work, llvm::ConstantFP::get(code.getDoubleTy(), 1 / each))});
  };
  Register threads = emitter.services.threads();
  Register wanted =
      code.min(piecesOf(kLeastSharedWork), code.mul(threads, code.i64(kPiecesPerThread)));
  Register needed = code.min(piecesOf(kMostPieceWork), code.ceilDiv(count, code.i64(multiple)));
  Register pieces = code.max(code.max(wanted, needed), code.i64(1));
  pieces = code.CreateSelect(code.less(threads, pieces),
                             code.sub(pieces, code.rem(pieces, threads)), pieces);
  return code.mul(code.ceilDiv(count, code.mul(pieces, code.i64(multiple))), code.i64(multiple));
}

/// Runs `task` on ranges of `count` items. The ranges start at multiples of `multiple`.
static void
share(TaskEmitter &emitter, Register count, int64_t multiple, Register scratchBytes,
      function_ref<void(TaskEmitter &, Register begin, Register end, Register scratch)> task) {
  Code &code = emitter.code;
  Register work = llvm::ConstantFP::get(code.getDoubleTy(), 0);
  for (Operation *stage : stagesOf(emitter.kernel)) {
    Register points = emitter.countOf(loopsOf(stage, emitter.sizes));
    work = code.CreateFAdd(work, code.CreateFMul(workOf(stage->getRegion(0).front(), emitter),
                                                 code.CreateSIToFP(points, code.getDoubleTy())));
  }
  Register function = emitter.closure("task", code.getVoidTy(),
                                      {code.getInt64Ty(), code.getInt64Ty(), code.getPtrTy()},
                                      [&](TaskEmitter &inner, ArrayRef<Register> arguments) {
                                        task(inner, arguments[0], arguments[1], arguments[2]);
                                        return nullptr;
                                      });
  Register environment = emitter.environment();
  auto directly = [&] {
    code.CreateCall(
        cast<llvm::Function>(function),
        {environment, code.i64(0), count, llvm::ConstantPointerNull::get(code.getPtrTy())});
    return Registers();
  };
  auto throughPool = [&] {
    code.when(code.less(code.i64(0), count), [&] {
      emitter.services.parallel(function, environment, count,
                                grainFor(emitter, work, count, multiple), scratchBytes);
    });
    return Registers();
  };
  // In a loop of tiny kernels, going through the runtime would take longer than the work.
  Register isTiny =
      code.CreateFCmpOLT(work, llvm::ConstantFP::get(code.getDoubleTy(), 2 * kLeastSharedWork));
  code.ifElse(code.CreateAnd(isTiny, code.CreateIsNull(scratchBytes)), directly, throughPool);
}

static void runAlone(TaskEmitter &emitter, Operation *stage) {
  Code &code = emitter.code;
  if (std::optional<Contraction> contraction = contractionOf(stage))
    return void(code.call(tileKernelFor(*contraction, ""), code.getVoidTy(),
                          {emitter.services.call, describeContraction(emitter, *contraction)}));
  Loops loops = loopsOf(stage, emitter.sizes);
  // Pieces are whole rows if those are little work. Failing that they are whole vectors, unless
  // each point may be a lot of work.
  int64_t multiple = holds<ir::ReduceOp, LoopLikeOpInterface>(stage) ? 1 : 64;
  size_t wholeLoops = 0;
  auto *work = dyn_cast<llvm::ConstantFP>(workOf(stage->getRegion(0).front(), emitter));
  for (size_t count = 1; work && count <= loops.size(); ++count) {
    auto *length = dyn_cast<llvm::ConstantInt>(emitter.countOf(ArrayRef(loops).take_back(count)));
    if (!length || length->isZero() ||
        work->getValue().convertToDouble() * length->getValue().roundToDouble() > kLeastSharedWork)
      break;
    multiple = length->getSExtValue();
    wholeLoops = count;
  }
  share(emitter, emitter.countOf(loops), multiple, code.i64(0),
        [&](TaskEmitter &inner, Register begin, Register end, Register) {
          inner.runStage(stage, loops, {begin, end, wholeLoops});
        });
}

namespace {

/// How a kernel of several stages is cut into blocks of rows. It depends on the sizes alone.
class RowBlocks {
public:
  explicit RowBlocks(TaskEmitter &emitter) : emitter(emitter), code(emitter.code) {
    auto stages = emitter.kernel.getOps<ir::GenerateOp>();
    Register rows = emitter.countOf(emitter.rowLoopsOf(*stages.begin()));
    Register longest = code.i64(1);
    std::optional<Contraction> contraction;
    for (ir::GenerateOp stage : stages) {
      longest = code.max(longest, rowLength(stage));
      if (!contraction)
        contraction = Contraction::match(stage);
    }
    // A block does not cross from one matrix of a batch into the next.
    period = code.max(
        contraction ? code.product(emitter.get(contraction->sizesOf(contraction->rows))) : rows,
        code.i64(1));
    Register wanted = code.max(
        code.div(code.i64(contraction ? kContractionBlockElements : kBlockElements), longest),
        code.i64(contraction ? kFewestContractionRows : 1));
    blocksInPeriod = code.ceilDiv(period, wanted);
    height = code.ceilDiv(period, blocksInPeriod);
    count = code.mul(code.div(rows, period), blocksInPeriod);

    scratchBytes = code.i64(contraction ? kernels::kWorkspaceBytes : 0);
    for (Value tensor : temporariesOf(emitter.kernel)) {
      temporaries.push_back({tensor, scratchBytes});
      // A row that is too long must fail to be allocated, and not wrap around.
      Register elements = code.CreateBinaryIntrinsic(
          llvm::Intrinsic::umin, rowLength(tensor.getDefiningOp()), code.i64(int64_t{1} << 48));
      Register bytes = code.product({height, elements, code.i64(bytesOf(elementTypeOf(tensor)))});
      scratchBytes =
          code.add(scratchBytes, code.CreateAnd(code.add(bytes, code.i64(63)), ~uint64_t{63}));
    }
  }

  void run(Register block, Register scratch) {
    Register start = code.mul(code.div(block, blocksInPeriod), period);
    Register begin = code.add(start, code.mul(code.rem(block, blocksInPeriod), height));
    Register end = code.min(code.add(begin, height), code.add(start, period));
    // Each temporary is placed so that this block's rows fall on the scratch memory.
    for (auto [tensor, offset] : temporaries) {
      emitter.bind(tensor, code.CreatePtrAdd(scratch, offset));
      Register skipped = code.mul(begin, rowLength(tensor.getDefiningOp()));
      emitter.bind(tensor, emitter.addressOf(tensor, code.CreateNeg(skipped)));
    }
    for (ir::GenerateOp stage : emitter.kernel.getOps<ir::GenerateOp>()) {
      if (std::optional<Contraction> contraction = Contraction::match(stage)) {
        code.call(tileKernelFor(*contraction, "_rows"), code.getVoidTy(),
                  {describeContraction(emitter, *contraction), begin, end, scratch});
        emitter.services.returnIfCancelled();
      } else {
        runElements(stage, begin, end);
      }
    }
  }

  Register count, scratchBytes;

private:
  Register rowLength(Operation *stage) { return emitter.countOf(emitter.loopsInRowOf(stage)); }

  void runElements(Operation *stage, Register firstRow, Register endRow) {
    Loops loops = loopsOf(stage, emitter.sizes);
    Register length = rowLength(stage);
    Register begin = code.mul(firstRow, length), end = code.mul(endRow, length);
    if (auto *known = dyn_cast<llvm::ConstantInt>(length);
        known && known->getSExtValue() <= kLongestStretch)
      return emitter.runStage(stage, loops, {begin, end, emitter.loopsInRowOf(stage).size()});
    Register stretch = code.i64(kLongestStretch);
    code.forLoop(begin, end, stretch, {}, [&](Register first, const Registers &) {
      emitter.services.returnIfCancelled();
      emitter.runStage(stage, loops, {first, code.min(code.add(first, stretch), end)});
      return Registers();
    });
  }

  TaskEmitter &emitter;
  Code &code;
  Register period, blocksInPeriod, height;
  /// Each with its offset in the scratch memory.
  SmallVector<std::pair<Value, Register>> temporaries;
};

} // namespace

static void runByRows(TaskEmitter &emitter) {
  RowBlocks whole(emitter);
  share(emitter, whole.count, 1, whole.scratchBytes,
        [](TaskEmitter &inner, Register begin, Register end, Register scratch) {
          RowBlocks blocks(inner);
          inner.code.forEach(begin, end, [&](Register block) { blocks.run(block, scratch); });
        });
}

llvm::Function *declareKernel(func::FuncOp kernel, llvm::Module &module) {
  llvm::LLVMContext &context = module.getContext();
  return Code::declare(module, kernel.getName() + ".cpu", llvm::Type::getVoidTy(context),
                       capturedTypes(kernel, context));
}

llvm::Function *generateKernel(func::FuncOp kernel, const Target &target, llvm::Module &module) {
  llvm::Function *function = declareKernel(kernel, module);
  SizeAnalysis sizes;
  TaskEmitter emitter(function, kernel, sizes, target, std::mem_fn(&Code::arguments));
  Ops stages = stagesOf(kernel);
  if (stages.size() == 1)
    runAlone(emitter, stages.front());
  else
    runByRows(emitter);
  emitter.code.CreateRetVoid();
  return function;
}

} // namespace pliant::cpu
