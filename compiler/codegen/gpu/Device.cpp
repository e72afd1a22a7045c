//===- Device.cpp - Kernels as code for a GPU's threads -------------------===//

#include "compiler/codegen/gpu/Device.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/Summation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pliant::gpu {

/// AMD counts a grid's threads in 32 bits.
static constexpr int64_t kMostBlocks = 1 << 21;
static constexpr int kMostWarps = 32;

Register toWord(Code &code, Register value) {
  if (value->getType()->isPointerTy())
    return code.CreatePtrToInt(value, code.getInt64Ty());
  return code.CreateZExt(
      code.CreateBitCast(value, code.getIntNTy(value->getType()->getScalarSizeInBits())),
      code.getInt64Ty());
}

Register fromWord(Code &code, Register word, llvm::Type *type) {
  return code.CreateBitCast(code.CreateTrunc(word, code.getIntNTy(type->getScalarSizeInBits())),
                            type);
}

//===----------------------------------------------------------------------===//
// ThreadEmitter
//===----------------------------------------------------------------------===//

void ThreadEmitter::forEachOfBlock(Register count, function_ref<void(Register)> body) {
  code.forLoop(block, count, code.arguments()[abi::kBlocksParameter], {},
               [&](Register i, const Registers &) {
                 body(i);
                 return Registers();
               });
}

void ThreadEmitter::emitCheck(ir::CheckOp check) {
  using abi::DeviceFailure;
  table.kernels.back().canFail = true;
  int64_t message = llvm::find(table.messages, check.getMessage()) - table.messages.begin();
  if (message == std::ssize(table.messages))
    table.messages.push_back(check.getMessage().str());
  code.whenRarely(code.CreateNot(get(check.getCondition())), [&] {
    Register record = code.arguments()[abi::kFailureParameter];
    Register claim = code.CreateAtomicCmpXchg(
        record, code.i64(0), code.arguments()[abi::kLaunchParameter], llvm::Align(8),
        llvm::AtomicOrdering::Monotonic, llvm::AtomicOrdering::Monotonic);
    code.when(code.CreateExtractValue(claim, 1), [&] {
      code.CreateStore(code.i64(message),
                       code.CreatePtrAdd(record, code.i64(offsetof(DeviceFailure, message))));
      for (auto [number, value] : llvm::enumerate(get(check.getValues().take_front(10))))
        code.CreateStore(value,
                         code.CreateConstGEP1_64(code.getInt8Ty(), record,
                                                 offsetof(DeviceFailure, values) + 8 * number));
    });
  });
}

Register ThreadEmitter::shuffle(Register value, int flip) {
  Register word = toWord(code, value), result = code.i64(0);
  for (unsigned bit = 0; bit < value->getType()->getScalarSizeInBits(); bit += 32) {
    Register part =
        vendor.shuffle(code, code.CreateTrunc(code.CreateLShr(word, bit), code.getInt32Ty()), flip);
    result = code.CreateOr(result, code.CreateShl(widen(part), bit));
  }
  return fromWord(code, result, value->getType());
}

int64_t sharedBytesForReductions(func::FuncOp kernel) {
  int64_t most = 0;
  kernel.walk([&](ir::ReduceOp reduce) { most = std::max<int64_t>(most, reduce.getNumResults()); });
  return most * kMostWarps * 8;
}

/// Each thread takes some of the terms. Warps combine theirs by shuffles, and meet in shared
/// memory.
Registers ThreadEmitter::emitReduce(ir::ReduceOp reduce, const Registers &running) {
  Ops combiners = combinersOf(reduce);
  bool isShared = inUnison && !combiners.empty();
  llvm::SaveAndRestore alone(inUnison, false);
  if (!isShared)
    return Emitter::emitReduce(reduce, running);

  auto combine = [&](Registers a, function_ref<Register(size_t)> b) {
    for (auto [number, op] : llvm::enumerate(combiners))
      a[number] = compute(code, op, {a[number], b(number)});
    return a;
  };
  auto neutral = llvm::map_to_vector<4>(
      combiners, [&](Operation *op) { return constantOf(code, *arith::getNeutralElement(op)); });
  Loops loops = loopsOf(reduce);
  Summation sums(code, reduce, product(sizes.of(reduce.getSizes())).range().highest / kWarpLanes);
  auto trip = [&](Register position, const Registers &state) {
    return sums.advance(state, [&](const Registers &values) {
      Registers arguments = code.unflatten(position, extentsOf(loops));
      arguments.append(values);
      return emit(*reduce.getBody(), arguments);
    });
  };
  Registers partial =
      sums.finish(code.forLoop(widen(thread), countOf(loops), threads, sums.start(neutral), trip));
  for (int flip = kWarpLanes / 2; flip > 0; flip /= 2)
    partial = combine(partial, [&](size_t number) { return shuffle(partial[number], flip); });

  auto slot = [&](Register warp, size_t number) {
    return code.CreateGEP(code.getInt64Ty(), shared,
                          code.add(warp, code.i64(static_cast<int64_t>(number) * kMostWarps)));
  };
  code.when(code.CreateIsNull(bitsOf(code, thread, 0, 5)), [&] {
    for (auto [number, value] : llvm::enumerate(partial))
      code.CreateStore(toWord(code, value), slot(widen(code.CreateLShr(thread, 5)), number));
  });
  vendor.barrier(code);
  Registers results =
      code.forLoop(code.i64(0), code.CreateLShr(threads, 5), code.i64(1), running,
                   [&](Register warp, const Registers &totals) {
                     return combine(totals, [&](size_t number) {
                       return fromWord(code, code.CreateLoad(code.getInt64Ty(), slot(warp, number)),
                                       totals[number]->getType());
                     });
                   });
  vendor.barrier(code);
  return results;
}

//===----------------------------------------------------------------------===//
// DeviceModule
//===----------------------------------------------------------------------===//

DeviceModule::DeviceModule(const Vendor &vendor, llvm::LLVMContext &context)
    : vendor(vendor), module("device", context),
      table{.driver = static_cast<int64_t>(vendor.driver)} {}

void DeviceModule::launch(Launcher &launcher, const Twine &role, const Grid &grid,
                          function_ref<void(ThreadEmitter &)> body) {
  assert(grid.sharedBytes <= vendor.sharedBytes && "tiles are chosen to fit");
  Code &host = launcher.code;
  Registers given = launcher.get(capturedBy(launcher.kernel));
  given.insert(given.begin(), grid.threads);
  llvm::Type *word = host.getInt64Ty(), *pointer = host.getPtrTy(kGlobalMemory);
  SmallVector<llvm::Type *> parameters{pointer, word, word};
  for (Register value : given)
    parameters.push_back(value->getType()->isPointerTy() ? pointer : word);
  launcher.services.launch(
      std::ssize(table.kernels), host.min(grid.blocks, host.i64(kMostBlocks)), grid.threads,
      llvm::map_to_vector<4>(given, [&](Register value) { return toWord(host, value); }));

  llvm::Function *function =
      Code::declare(module, launcher.kernel.getName() + "_" + role, host.getVoidTy(), parameters);
  function->setLinkage(llvm::Function::ExternalLinkage);
  function->setConvergent();
  table.kernels.push_back({function->getName().str(), grid.sharedBytes});

  ThreadEmitter emitter(function, launcher.kernel, launcher.sizes, vendor, table);
  Code &code = emitter.code;
  emitter.shared = vendor.startKernel(code, grid.mostThreads, grid.sharedBytes);
  emitter.thread = vendor.threadIndex(code);
  emitter.block = emitter.widen(vendor.blockIndex(code));
  Registers arguments = code.arguments(), values;
  for (auto [argument, model] :
       llvm::zip_equal(ArrayRef(arguments).drop_front(abi::kRuntimeParameters), given))
    values.push_back(
        argument->getType()->isPointerTy() ? argument : fromWord(code, argument, model->getType()));
  emitter.threads = isa<llvm::Constant>(grid.threads) ? grid.threads : values.front();

  // What an earlier kernel failed to check may be out of bounds here.
  Register serial = arguments[abi::kLaunchParameter];
  code.when(code.CreateIsNeg(serial), [&] {
    Register failed = code.CreateLoad(word, arguments[abi::kFailureParameter]);
    code.whenRarely(code.CreateAnd(code.CreateIsNotNull(failed), code.CreateICmpNE(failed, serial)),
                    [&] { code.CreateRetVoid(); });
  });
  emitter.enter(ArrayRef(values).drop_front());
  body(emitter);
  code.CreateRetVoid();
}

} // namespace pliant::gpu
