//===- Kernel.cpp - A kernel as functions for the CPU's threads -----------===//
// Attention or a lone contraction goes to the tile kernels, which share it out.
// Any other lone stage is cut into ranges of its elements. Several stages are cut
// into blocks of rows, and a thread takes a block through all of them.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/cpu/Kernel.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/cpu/Attention.h"
#include "compiler/codegen/cpu/Tiles.h"
#include "kernels/Plan.h"

#include "llvm/IR/Module.h"

using namespace mlir;

namespace pliant::cpu {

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
  Sweep planned(planOf<plan::SweepAttr>(stage), loops,
                opsFor(&stage->getRegion(0).front(), stores.elements, given),
                given ? ArrayRef(given) : ArrayRef<Value>());
  if (const auto join = findPlan<plan::JoinAttr>(stage))
    planned.joinable = join.getLoops();
  sweep(planned, span, before, [&](Register) { storeAll(stores); });
}

//===----------------------------------------------------------------------===//
// Sharing work among threads
//===----------------------------------------------------------------------===//

static Register asWork(Code &code, Register count) {
  return code.CreateSIToFP(count, code.getDoubleTy());
}

/// The work of one point of a stage or a fold, as an f64, which cannot overflow.
static Register workOfPoint(TaskEmitter &emitter, Operation *op) {
  Code &code = emitter.code;
  Register work = asWork(code, code.i64(planOf<plan::WorkAttr>(op).getOps()));
  for (Operation *fold : outermostFoldsIn(op)) {
    Register all = workOfPoint(emitter, fold);
    for (Value extent : extentsOf(fold))
      if (const Value bound = boundAtLaunch(extent))
        all = code.CreateFMul(all, asWork(code, emitter.get(bound)));
    work = code.CreateFAdd(work, all);
  }
  return work;
}

static Register workOfKernel(TaskEmitter &emitter) {
  Code &code = emitter.code;
  Register work = asWork(code, code.i64(0));
  for (Operation *stage : stagesOf(emitter.kernel)) {
    Register points = emitter.countOf(loopsOf(stage, emitter.sizes));
    Register each = workOfPoint(emitter, stage);
    work = code.CreateFAdd(work, code.CreateFMul(each, asWork(code, points)));
  }
  return work;
}

/// The length of a piece of `count` items, by the formula of `plan::GrainAttr`.
static Register pieceLength(TaskEmitter &emitter, plan::GrainAttr grain, Register work,
                            Register count) {
  Code &code = emitter.code;
  auto piecesOf = [&](double each) {
    return code.CreateIntrinsic(
        code.getInt64Ty(), llvm::Intrinsic::fptosi_sat,
        {code.CreateFMul(work, llvm::ConstantFP::get(code.getDoubleTy(), 1 / each))});
  };
  Register threads = emitter.services.threads(), multiple = code.i64(grain.getMultiple());
  Register wanted =
      code.min(piecesOf(grain.getLeastWork()), code.mul(threads, code.i64(grain.getPerThread())));
  Register needed = code.min(piecesOf(grain.getMostWork()), code.ceilDiv(count, multiple));
  Register pieces = code.max(code.max(wanted, needed), code.i64(1));
  // Each thread gets as many as any other.
  pieces = code.CreateSelect(code.less(threads, pieces),
                             code.sub(pieces, code.rem(pieces, threads)), pieces);
  return code.mul(code.ceilDiv(count, code.mul(pieces, multiple)), multiple);
}

/// Runs `task` on ranges of `count` items, each thread with `scratchBytes` of its own.
static void
share(TaskEmitter &emitter, Register count, Register scratchBytes,
      function_ref<void(TaskEmitter &, Register begin, Register end, Register scratch)> task) {
  Code &code = emitter.code;
  const auto grain = planOf<plan::GrainAttr>(emitter.kernel);
  Register work = workOfKernel(emitter);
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
                                pieceLength(emitter, grain, work, count), scratchBytes);
    });
    return Registers();
  };
  Register isTiny = code.CreateFCmpOLT(work, asWork(code, code.i64(grain.getAloneBelow())));
  code.ifElse(code.CreateAnd(isTiny, code.CreateIsNull(scratchBytes)), directly, throughPool);
}

/// Runs the points [begin, end) of `stage`, in the ranges of its `plan::SpanAttr`.
static void runPoints(TaskEmitter &emitter, Operation *stage, Register begin, Register end) {
  Code &code = emitter.code;
  const Loops loops = loopsOf(stage, emitter.sizes);
  const auto span = planOf<plan::SpanAttr>(stage);
  const TaskEmitter::Span all{begin, end, static_cast<size_t>(span.getWholeLoops())};
  if (findPlan<plan::BundleAttr>(stage))
    return emitter.runBundles(stage, all);
  if (span.getPollEvery() == 0)
    return emitter.runStage(stage, loops, all);
  Register step = code.i64(span.getPollEvery());
  code.forLoop(begin, end, step, {}, [&](Register first, const Registers &) {
    emitter.services.returnIfCancelled();
    emitter.runStage(stage, loops, {first, code.min(code.add(first, step), end), all.wholeLoops});
    return Registers();
  });
}

static void runAlone(TaskEmitter &emitter, Operation *stage) {
  Code &code = emitter.code;
  if (std::optional<Contraction> contraction = contractionOf(stage))
    return runTiles(emitter, *contraction);
  if (ir::AttendOp attend = attentionOf(stage))
    return runAttention(emitter, attend);
  Register points = findPlan<plan::BundleAttr>(stage)
                        ? emitter.countBundledPoints(stage)
                        : emitter.countOf(loopsOf(stage, emitter.sizes));
  share(emitter, points, /*scratchBytes=*/code.i64(0),
        [&](TaskEmitter &inner, Register begin, Register end, Register) {
          runPoints(inner, stage, begin, end);
        });
}

//===----------------------------------------------------------------------===//
// Kernels of several stages
//===----------------------------------------------------------------------===//

namespace {

/// The blocks of rows of a kernel, by the formula of its `plan::RowBlocksAttr`. They depend on
/// nothing that changes during a call, so the launch and each task work out the same ones.
class RowBlocks {
public:
  explicit RowBlocks(TaskEmitter &emitter)
      : emitter(emitter), code(emitter.code), stages(stagesOf(emitter.kernel)),
        halo(findPlan<plan::HaloAttr>(stages.front())) {
    cutRows(planOf<plan::RowBlocksAttr>(emitter.kernel));
    layOutScratch();
  }

  /// Takes one block through all stages.
  void run(Register block, Register scratch) {
    Register matrix = code.div(block, blocksInMatrix);
    Register top = code.mul(code.rem(block, blocksInMatrix), height);
    for (Operation *stage : stages) {
      const auto [begin, end] = rowsOf(stage, matrix, top);
      placeTemporaries(stage, begin, scratch);
      runRows(stage, begin, end, scratch);
    }
  }

  Register count, scratchBytes;

private:
  Register rowLength(Operation *stage) { return emitter.countOf(emitter.loopsInRowOf(stage)); }

  bool hasHalo(Operation *stage) const { return halo && stage == stages.front(); }
  Register imageHeight(Operation *stage) {
    return emitter.countOf(emitter.rowLoopsOf(stage).back());
  }

  /// How many rows of `stage` a block of `rows` needs.
  Register heightOf(Operation *stage, Register rows) {
    if (!hasHalo(stage))
      return rows;
    return code.add(code.mul(rows, code.i64(halo.getStride())),
                    code.i64(halo.getRows() - halo.getStride()));
  }

  /// The rows of `stage` in the block that starts at the row `top` of `matrix`.
  std::pair<Register, Register> rowsOf(Operation *stage, Register matrix, Register top) {
    Register rows = code.min(height, code.sub(rowsInMatrix, top)), all = rowsInMatrix;
    if (hasHalo(stage)) {
      top = code.add(code.mul(top, code.i64(halo.getStride())), code.i64(halo.getFirst()));
      all = imageHeight(stage);
    }
    auto inMatrix = [&](Register row) {
      return code.add(code.mul(matrix, all), code.min(code.max(row, code.i64(0)), all));
    };
    return {inMatrix(top), inMatrix(code.add(top, heightOf(stage, rows)))};
  }

  /// A block does not cross from one image of a chain, or one matrix of a contraction's batch, into
  /// the next. Otherwise all rows are one matrix.
  Register countRowsInMatrix(Register allRows) {
    if (halo)
      return imageHeight(stages.back());
    for (Operation *stage : stages)
      if (std::optional<Contraction> contraction = contractionOf(stage))
        return code.product(emitter.get(contraction->sizesOf(contraction->rows)));
    return allRows;
  }

  void cutRows(plan::RowBlocksAttr plan) {
    Register rows = emitter.countOf(emitter.rowLoopsOf(stages.back()));
    Register longestRow = code.i64(1);
    for (Operation *stage : stages)
      longestRow = code.max(longestRow, rowLength(stage));
    rowsInMatrix = code.max(countRowsInMatrix(rows), code.i64(1));
    Register mostRows = code.max(code.div(code.i64(plan.getElements()), longestRow),
                                 code.i64(plan.getFewestRows()));
    blocksInMatrix = code.ceilDiv(rowsInMatrix, mostRows);
    Register matrices = code.div(rows, rowsInMatrix);
    if (halo) {
      Register sharers = code.ceilDiv(emitter.services.threads(), code.max(matrices, code.i64(1)));
      blocksInMatrix = code.mul(code.ceilDiv(blocksInMatrix, sharers), sharers);
    }
    height = code.ceilDiv(rowsInMatrix, blocksInMatrix);
    blocksInMatrix = code.ceilDiv(rowsInMatrix, height);
    count = code.mul(matrices, blocksInMatrix);
  }

  /// A thread's scratch memory holds the tile kernels' workspace, and then a block of each
  /// temporary.
  void layOutScratch() {
    constexpr int64_t kCacheLine = 64;
    // No such row can be allocated. A longer one could wrap around to a size that can.
    constexpr int64_t kImpossibleRow = int64_t{1} << 48;
    scratchBytes = code.i64(holds<ir::ContractOp>(emitter.kernel) ? kernels::kWorkspaceBytes : 0);
    for (Value tensor : temporariesOf(emitter.kernel)) {
      temporaries.push_back({tensor, scratchBytes});
      Register length = code.CreateBinaryIntrinsic(
          llvm::Intrinsic::umin, rowLength(tensor.getDefiningOp()), code.i64(kImpossibleRow));
      Register bytes = code.product({heightOf(tensor.getDefiningOp(), height), length,
                                     code.i64(bytesOf(elementTypeOf(tensor)))});
      Register aligned = code.CreateAnd(code.add(bytes, code.i64(kCacheLine - 1)), -kCacheLine);
      scratchBytes = code.add(scratchBytes, aligned);
    }
  }

  /// The stages address a temporary as if all of it existed. So it is placed that far before its
  /// scratch memory that the row `begin` falls on the start of that.
  void placeTemporaries(Operation *stage, Register begin, Register scratch) {
    for (auto [tensor, offset] : temporaries) {
      if (tensor.getDefiningOp() != stage)
        continue;
      emitter.bind(tensor, code.CreatePtrAdd(scratch, offset));
      Register skipped = code.mul(begin, rowLength(tensor.getDefiningOp()));
      emitter.bind(tensor, emitter.addressOf(tensor, code.CreateNeg(skipped)));
    }
  }

  void runRows(Operation *stage, Register begin, Register end, Register scratch) {
    if (std::optional<Contraction> contraction = contractionOf(stage)) {
      // A row of an image is many rows of the product.
      Loops pixels = emitter.loopsInRowOf(stage);
      pixels.pop_back_n(halo ? contraction->columns.size() : pixels.size());
      Register width = emitter.countOf(pixels);
      runTilesOnRows(emitter, *contraction, code.mul(begin, width), code.mul(end, width), scratch);
      return emitter.services.returnIfCancelled();
    }
    Register length = rowLength(stage);
    Register firstPoint = code.mul(begin, length), endPoint = code.mul(end, length);
    runPoints(emitter, stage, firstPoint, endPoint);
  }

  TaskEmitter &emitter;
  Code &code;
  Ops stages;
  /// Null unless the kernel is a chain.
  plan::HaloAttr halo;
  Register rowsInMatrix, blocksInMatrix, height;
  /// Each with its offset in the scratch memory.
  SmallVector<std::pair<Value, Register>> temporaries;
};

} // namespace

static void runByRows(TaskEmitter &emitter) {
  RowBlocks whole(emitter);
  share(emitter, whole.count, whole.scratchBytes,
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
