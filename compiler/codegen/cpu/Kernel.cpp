//===- Kernel.cpp - A kernel as functions for the CPU's threads -----------===//
// A lone contraction goes to the tile kernels, which share it out themselves.
// Any other lone stage is cut into ranges of its elements. Several stages are cut
// into blocks of rows, and a thread takes a block through all of them.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/cpu/Kernel.h"
#include "compiler/codegen/Arithmetic.h"
#include "kernels/Contraction.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;

namespace pliant::cpu {

/// Work is counted in ops on one element. Less than this is not worth waking a thread for.
static constexpr double kLeastSharedWork = 100e3;
/// More pieces than threads even out a thread that is held up.
static constexpr int64_t kPiecesPerThread = 4;
/// The elements in a block of the longest rows: a third of the first cache, or of the second where
/// tile kernels want many rows.
static constexpr int64_t kBlockElements = 4 << 10, kContractionBlockElements = 64 << 10;
static constexpr int64_t kFewestContractionRows = 24;

static bool isStage(Operation &op) { return isa<ir::GenerateOp, ir::UpdateOp>(op); }

static Ops stagesOf(func::FuncOp kernel) {
  return Ops(llvm::make_pointer_range(llvm::make_filter_range(kernel.front(), isStage)));
}

static std::optional<Contraction> contractionOf(Operation *stage) {
  auto formula = dyn_cast<ir::GenerateOp>(stage);
  return formula ? Contraction::match(formula) : std::nullopt;
}

static std::string tileKernelFor(const Contraction &contraction, StringRef form) {
  return ("pliant_contract" + form + (contraction.a.getType().isF64() ? "_f64" : "_f32")).str();
}

//===----------------------------------------------------------------------===//
// KernelEmitter
//===----------------------------------------------------------------------===//

SmallVector<Value> KernelEmitter::capturedValues() {
  SmallVector<Value> values(kernel.getArguments().begin(), kernel.getArguments().end());
  for (ir::GenerateOp stage : kernel.getOps<ir::GenerateOp>())
    llvm::append_range(values, stage.getResults());
  return values;
}

void KernelEmitter::enter(ArrayRef<Register> captured) {
  services.call = captured.front();
  bind(capturedValues(), captured.drop_front());
  for (Operation &op : kernel.front().without_terminator()) {
    if (!isStage(op)) {
      emit(&op);
      continue;
    }
    // No loop runs over an axis of size 1, and a buffer's argument is the buffer.
    op.walk([&](Block *block) {
      if (isa<ir::GenerateOp, ir::UpdateOp>(block->getParentOp()))
        for (BlockArgument argument : block->getArguments())
          bind(argument, isa<TensorType>(argument.getType())
                             ? get(op.getOperand(argument.getArgNumber()))
                             : code.i64(0));
    });
  }
}

Register KernelEmitter::environment() {
  Registers captured = get(capturedValues());
  captured.insert(captured.begin(), services.call);
  return code.record(captured);
}

Register KernelEmitter::closure(StringRef role, llvm::Type *result,
                                ArrayRef<llvm::Type *> parameters,
                                function_ref<Register(KernelEmitter &, ArrayRef<Register>)> body) {
  SmallVector<llvm::Type *> fields{code.getPtrTy()}, all{code.getPtrTy()};
  for (Value value : capturedValues())
    fields.push_back(registerType(value.getType(), code.getContext()));
  llvm::append_range(all, parameters);
  llvm::Function *function =
      Code::declare(code.module(), kernel.getName() + "." + role, result, all);

  KernelEmitter inner(function, kernel, sizes, target);
  Registers arguments = inner.code.arguments(), captured;
  auto *type = llvm::StructType::get(code.getContext(), fields);
  for (auto [number, field] : llvm::enumerate(fields))
    captured.push_back(
        inner.code.CreateLoad(field, inner.code.CreateStructGEP(type, arguments.front(), number)));
  inner.enter(captured);
  Register value = body(inner, ArrayRef(arguments).drop_front());
  value ? inner.code.CreateRet(value) : inner.code.CreateRetVoid();
  return function;
}

void KernelEmitter::runStage(Operation *stage, const Loops &loops, Register begin, Register end,
                             Value given, AtPosition before) {
  Block &body = stage->getRegion(0).front();
  SmallVector<Value> results, elements;
  for (auto [result, element] : llvm::zip(stage->getResults(), body.back().getOperands()))
    if (!result.use_empty()) {
      results.push_back(result);
      elements.push_back(element);
    }
  Sizes address;
  if (!results.empty())
    address.push_back(sizes.addressOf(results.front(), body.getArguments()));
  Nest nest(loops, opsFor(&body, elements, given), sizes,
            given ? ArrayRef(given) : ArrayRef<Value>(), address);
  sweep(nest, begin, end, before, [&](Register) {
    for (auto [result, element] : llvm::zip_equal(results, elements))
      store(get(element), result, address.front());
  });
}

//===----------------------------------------------------------------------===//
// Sharing work among threads
//===----------------------------------------------------------------------===//

/// The axes of `stage`, with those in `first` leading and those of size 1 left out.
static SmallVector<int64_t> axesOf(Operation *stage, ArrayRef<int64_t> first, SizeAnalysis &sizes) {
  auto update = dyn_cast<ir::UpdateOp>(stage);
  SmallVector<int64_t> axes(first);
  for (auto [axis, size] : llvm::enumerate(update ? update.getSizes() : stage->getOperands()))
    if (sizes.of(size) != 1 && !llvm::is_contained(first, axis))
      axes.push_back(static_cast<int64_t>(axis));
  return axes;
}

/// A guess, as an f64, at the work of running `block` once.
static Register workOf(Block &block, KernelEmitter &emitter) {
  constexpr double kUnknownTrips = 64, kLibraryCall = 300;
  Code &code = emitter.code;
  auto number = [&](double value) { return llvm::ConstantFP::get(code.getDoubleTy(), value); };
  Register work = number(0);
  for (Operation &op : block) {
    Register cost =
        number(op.getName().getDialectNamespace() == "math" && !isa<math::FmaOp, math::AbsFOp>(op)
                   ? kLibraryCall
                   : 1);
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

/// Runs `task` on ranges of `count` items. The ranges start at multiples of `multiple`.
static void
share(KernelEmitter &emitter, Register count, int64_t multiple, Register scratchBytes,
      function_ref<void(KernelEmitter &, Register begin, Register end, Register scratch)> task) {
  Code &code = emitter.code;
  Register work = llvm::ConstantFP::get(code.getDoubleTy(), 0);
  for (Operation *stage : stagesOf(emitter.kernel)) {
    Register points =
        code.product(emitter.extentsOf(loopsOf(stage, axesOf(stage, {}, emitter.sizes))));
    work = code.CreateFAdd(work, code.CreateFMul(workOf(stage->getRegion(0).front(), emitter),
                                                 code.CreateSIToFP(points, code.getDoubleTy())));
  }
  Register worthwhile = code.CreateIntrinsic(
      code.getInt64Ty(), llvm::Intrinsic::fptosi_sat,
      {code.CreateFMul(work, llvm::ConstantFP::get(code.getDoubleTy(), 1 / kLeastSharedWork))});
  Register threads = emitter.services.threads();
  Register pieces =
      code.max(code.min(worthwhile, code.mul(threads, code.i64(kPiecesPerThread))), code.i64(1));
  pieces = code.CreateSelect(code.less(threads, pieces),
                             code.sub(pieces, code.rem(pieces, threads)), pieces);
  Register grain =
      code.mul(code.ceilDiv(count, code.mul(pieces, code.i64(multiple))), code.i64(multiple));

  Register function = emitter.closure("task", code.getVoidTy(),
                                      {code.getInt64Ty(), code.getInt64Ty(), code.getPtrTy()},
                                      [&](KernelEmitter &inner, ArrayRef<Register> arguments) {
                                        task(inner, arguments[0], arguments[1], arguments[2]);
                                        return nullptr;
                                      });
  code.when(code.less(code.i64(0), count), [&] {
    emitter.services.parallel(function, emitter.environment(), count, grain, scratchBytes);
  });
}

static void runAlone(KernelEmitter &emitter, Operation *stage) {
  Code &code = emitter.code;
  if (std::optional<Contraction> contraction = contractionOf(stage))
    return void(code.call(tileKernelFor(*contraction, ""), code.getVoidTy(),
                          {emitter.services.call, describeContraction(emitter, *contraction)}));
  Loops loops = loopsOf(stage, axesOf(stage, {}, emitter.sizes));
  // Whole vectors, unless each point may be a lot of work.
  int64_t multiple = holds<ir::ReduceOp, LoopLikeOpInterface>(stage) ? 1 : 64;
  share(emitter, code.product(emitter.extentsOf(loops)), multiple, code.i64(0),
        [&](KernelEmitter &inner, Register begin, Register end, Register) {
          inner.runStage(stage, loops, begin, end);
        });
}

namespace {

/// How a kernel of several stages is cut into blocks of rows. It depends on the sizes alone.
class RowBlocks {
public:
  explicit RowBlocks(KernelEmitter &emitter) : emitter(emitter), code(emitter.code) {
    auto stages = emitter.kernel.getOps<ir::GenerateOp>();
    ir::GenerateOp first = *stages.begin();
    Register rows = code.product(emitter.extentsOf(loopsOf(first, *first.getRows())));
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
    for (ir::GenerateOp stage : stages)
      for (Value result : stage.getResults())
        if (llvm::none_of(result.getUsers(), llvm::IsaPred<func::ReturnOp>)) {
          temporaries.push_back({result, scratchBytes});
          // A row that is too long must fail to be allocated, and not wrap around.
          Register elements = code.CreateBinaryIntrinsic(llvm::Intrinsic::umin, rowLength(stage),
                                                         code.i64(int64_t{1} << 48));
          Register bytes =
              code.product({height, elements, code.i64(bytesOf(elementTypeOf(result)))});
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
      Register skipped = code.mul(begin, rowLength(tensor.getDefiningOp<ir::GenerateOp>()));
      emitter.bind(tensor, emitter.addressOf(tensor, code.CreateNeg(skipped)));
    }
    for (ir::GenerateOp stage : emitter.kernel.getOps<ir::GenerateOp>()) {
      if (std::optional<Contraction> contraction = Contraction::match(stage)) {
        code.call(tileKernelFor(*contraction, "_rows"), code.getVoidTy(),
                  {describeContraction(emitter, *contraction), begin, end, scratch});
        continue;
      }
      Register length = rowLength(stage);
      emitter.runStage(stage, loopsFor(stage), code.mul(begin, length), code.mul(end, length));
    }
  }

  Register count, scratchBytes;

private:
  Loops loopsFor(ir::GenerateOp stage) {
    return loopsOf(stage, axesOf(stage, *stage.getRows(), emitter.sizes));
  }
  Register rowLength(ir::GenerateOp stage) {
    return code.product(
        emitter.extentsOf(ArrayRef<Loop>(loopsFor(stage)).drop_front(stage.getRows()->size())));
  }

  KernelEmitter &emitter;
  Code &code;
  Register period, blocksInPeriod, height;
  /// Each with its offset in the scratch memory.
  SmallVector<std::pair<Value, Register>> temporaries;
};

} // namespace

static void runByRows(KernelEmitter &emitter) {
  RowBlocks whole(emitter);
  share(emitter, whole.count, 1, whole.scratchBytes,
        [](KernelEmitter &inner, Register begin, Register end, Register scratch) {
          RowBlocks blocks(inner);
          inner.code.forEach(begin, end, [&](Register block) { blocks.run(block, scratch); });
        });
}

void generateKernel(func::FuncOp kernel, const Target &target, llvm::Module &module) {
  llvm::LLVMContext &context = module.getContext();
  auto *pointer = llvm::PointerType::get(context, 0);
  SmallVector<llvm::Type *> parameters{pointer};
  for (Type type : llvm::concat<const Type>(kernel.getArgumentTypes(), kernel.getResultTypes()))
    parameters.push_back(registerType(type, context));
  llvm::Function *function =
      Code::declare(module, kernel.getName(), llvm::Type::getVoidTy(context), parameters);
  function->addFnAttr(llvm::Attribute::NoInline);

  SizeAnalysis sizes;
  KernelEmitter emitter(function, kernel, sizes, target);
  Registers arguments = emitter.code.arguments();
  ValueRange returned = kernel.front().back().getOperands();
  Registers captured(ArrayRef(arguments).drop_back(returned.size()));
  const Register *memory = arguments.end() - returned.size();
  for (ir::GenerateOp stage : kernel.getOps<ir::GenerateOp>())
    for (Value result : stage.getResults())
      captured.push_back(llvm::is_contained(returned, result)
                             ? *memory++
                             : llvm::ConstantPointerNull::get(pointer));
  emitter.enter(captured);

  Ops stages = stagesOf(kernel);
  if (stages.size() == 1)
    runAlone(emitter, stages.front());
  else
    runByRows(emitter);
  emitter.code.CreateRetVoid();
}

} // namespace pliant::cpu
