//===- Host.cpp - The code that sizes, allocates and launches -------------===//
// A failure returns at once. The runtime frees whatever the call still holds.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/Host.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/Emitter.h"
#include "compiler/codegen/Services.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant {

/// Whether a loop may carry `tensor`'s memory on to its next trip.
static bool outlivesTrip(Value tensor) {
  return llvm::any_of(tensor.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<ir::ReshapeOp, ir::OpaqueOp>(user))
      return outlivesTrip(user->getResult(0));
    if (isa<scf::YieldOp>(user) && isa<scf::IfOp>(user->getParentOp()))
      return outlivesTrip(user->getParentOp()->getResult(use.getOperandNumber()));
    return !isa<ir::LaunchOp, ir::LoadOp, ir::OwnOp, ir::RetainOp, ir::ReleaseOp>(user);
  });
}

static bool isUninitialized(Value memory) {
  auto own = memory.getDefiningOp<ir::OwnOp>();
  auto source = own ? own.getSource().getDefiningOp<ir::WeightOp>() : nullptr;
  return source && source.getType().getNumElements() == 0;
}

/// The memory that `result` is in from the start. What is uninitialized has only one user, an
/// update or a loop, which fills it in place.
static Value firstMemoryOf(Value result) {
  Value memory = memoryOf(result), earlier;
  if (auto own = memory.getDefiningOp<ir::OwnOp>())
    earlier = memoryOf(own.getSource());
  if (auto loop = memory.getDefiningOp<scf::WhileOp>())
    earlier = memoryOf(loop.getInits()[cast<OpResult>(memory).getResultNumber()]);
  return earlier && isUninitialized(earlier) ? earlier : memory;
}

namespace {

class HostEmitter : public Emitter {
public:
  HostEmitter(llvm::Function *entry, SizeAnalysis &sizes, WeightLayout &weights,
              bool tensorsAreOnDevice)
      : Emitter(entry, sizes), services{code, entry->getArg(0)}, weights(weights),
        tensorsAreOnDevice(tensorsAreOnDevice) {}

  void emitFunction(func::FuncOp function) {
    ValueRange results = function.front().back().getOperands();
    for (auto [index, result] : llvm::enumerate(results))
      returned.try_emplace(firstMemoryOf(result), static_cast<abi::Use>(index));
    Registers inputs;
    for (BlockArgument input : function.getArguments())
      inputs.push_back(describe(input, offsetof(abi::Argument, data)));
    emit(function.front(), inputs);
    for (auto [index, result] : llvm::enumerate(results))
      services.setResult(static_cast<int64_t>(index), get(result), shapeOf(result));
    code.CreateRetVoid();
  }

private:
  Registers emit(Block &block, ArrayRef<Register> arguments) override {
    // This is how an endless loop gets cancelled.
    if (auto loop = dyn_cast<scf::WhileOp>(block.getParentOp());
        loop && &block == loop.getAfterBody())
      services.returnIfFailed();
    return Emitter::emit(block, arguments);
  }

  void emit(Operation *op) override {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](ir::WeightOp weight) {
          bind(weight, code.CreateConstGEP1_64(code.getInt8Ty(), services.weights(),
                                               weights.offsetOf(weight.getIdAttr().getInt())));
        })
        .Case([&](tensor::DimOp dim) {
          Register all =
              describe(cast<BlockArgument>(dim.getSource()), offsetof(abi::Argument, sizes));
          bind(dim,
               services.field(all, *dim.getConstantIndex() * sizeof(int64_t), code.getInt64Ty()));
        })
        .Case([&](tensor::FromElementsOp vector) { emitFromElements(vector); })
        .Case([&](ir::NonceOp nonce) {
          bind(nonce, nonce.getRepeatable() ? countVisits() : services.nonce());
        })
        .Case([&](ir::OwnOp own) { emitOwn(own); })
        .Case([&](ir::LaunchOp launch) { emitLaunch(launch); })
        .Case([&](ir::RetainOp retain) {
          if (isCounted(retain.getTensor()))
            services.retain(get(retain.getTensor()));
        })
        .Case([&](ir::ReleaseOp release) {
          if (isCounted(release.getTensor()))
            services.release(get(release.getTensor()));
        })
        .Default([&](Operation *) { Emitter::emit(op); });
  }

  Register read(llvm::Type *type, Register address) override {
    if (!tensorsAreOnDevice)
      return Emitter::read(type, address);
    Register copy = code.local(type);
    services.transfer(copy, address, code.i64(type->getScalarSizeInBits() / 8),
                      abi::Transfer::ToHost);
    services.returnIfFailed();
    return code.CreateLoad(type, copy);
  }

  void emitCheck(ir::CheckOp check) override {
    code.whenRarely(code.CreateNot(get(check.getCondition())), [&] {
      services.fail(code.i64(0), check.getMessage(), get(check.getValues()));
      code.CreateRetVoid();
    });
  }

  void emitFromElements(tensor::FromElementsOp vector) {
    allocate(vector);
    llvm::Type *type = memoryType(elementTypeOf(vector), code.getContext());
    int64_t count = std::ssize(vector.getElements());
    Register memory =
        tensorsAreOnDevice ? code.local(llvm::ArrayType::get(type, count)) : get(vector);
    for (auto [position, element] : llvm::enumerate(get(vector.getElements())))
      code.CreateStore(code.CreateZExt(element, type),
                       code.CreateConstGEP1_64(type, memory, position));
    if (tensorsAreOnDevice)
      services.transfer(get(vector), memory, code.i64(count * bytesOf(elementTypeOf(vector))),
                        abi::Transfer::ToDevice);
  }

  /// How often the call has been here before.
  Register countVisits() {
    auto *counter = cast<llvm::Instruction>(code.local(code.getInt64Ty()));
    llvm::IRBuilder<>(counter->getParent(), std::next(counter->getIterator()))
        .CreateStore(code.i64(0), counter);
    Register visits = code.CreateLoad(code.getInt64Ty(), counter);
    code.CreateStore(code.add(visits, code.i64(1)), counter);
    return visits;
  }

  void emitOwn(ir::OwnOp own) {
    if (isUninitialized(own) && returned.contains(own))
      return allocate(own);
    int64_t elementBytes = bytesOf(elementTypeOf(own));
    Register kept = evaluate(product(sizes.shapeOf(own.getSource())) * elementBytes);
    bind(own, services.own(get(own.getSource()), kept, shapeOf(own), elementBytes,
                           originOf(own.getLoc())));
    services.returnIfFailed();
  }

  void emitLaunch(ir::LaunchOp launch) {
    llvm::for_each(launch.getResults(), [&](Value result) { allocate(result); });
    Registers arguments{services.call, code.string(originOf(launch.getLoc()))};
    arguments.append(get(launch.getInputs()));
    arguments.append(get(launch.getResults()));
    code.call(launch.getKernel(), code.getVoidTy(), arguments);
    services.returnIfFailed();
  }

  /// Whether `tensor` may be in memory that the runtime has allocated.
  bool isCounted(Value tensor) {
    Value memory = memoryOf(tensor);
    auto branch = memory.getDefiningOp<scf::IfOp>();
    if (!branch)
      return !memory.getDefiningOp<ir::WeightOp>() && !isa<llvm::AllocaInst>(get(memory));
    unsigned number = cast<OpResult>(memory).getResultNumber();
    return isCounted(branch.thenYield().getOperand(number)) ||
           isCounted(branch.elseYield().getOperand(number));
  }

  /// A loop of tiny kernels would spend more time in the runtime's allocator than in them.
  bool tryStack(Value tensor) {
    constexpr int64_t kLargestBuffer = 256, kMostBytes = 16 << 10;
    Sizes shape = sizes.shapeOf(tensor);
    int64_t bytes = bytesOf(elementTypeOf(tensor));
    for (const Size &size : shape) {
      if (!size.range().within(0, kLargestBuffer))
        return false;
      bytes *= size.range().highest;
      if (bytes > kLargestBuffer)
        return false;
    }
    if (tensorsAreOnDevice || stackBytes + bytes > kMostBytes ||
        !tensor.getDefiningOp()->getParentOfType<scf::WhileOp>() || outlivesTrip(tensor))
      return false;
    stackBytes += bytes;
    bind(tensor, code.local(llvm::ArrayType::get(code.getInt64Ty(), bytes / 8 + 1)));
    return true;
  }

  void allocate(Value tensor) {
    if (tryStack(tensor))
      return;
    abi::Use use = returned.lookup_or(tensor, abi::Use::Temporary);
    bind(tensor, services.allocate(shapeOf(tensor), bytesOf(elementTypeOf(tensor)), use,
                                   code.string(originOf(tensor.getLoc()))));
    services.returnIfFailed();
  }

  Registers shapeOf(Value tensor) {
    if (std::optional<ValueRange> operands = sizeOperandsOf(tensor))
      return get(*operands);
    return llvm::map_to_vector<4>(sizes.shapeOf(tensor),
                                  [&](const Size &size) { return evaluate(size); });
  }

  /// A field of the `abi::Argument` for `input`.
  Register describe(BlockArgument input, size_t field) {
    return services.field(code.function()->getArg(1),
                          input.getArgNumber() * sizeof(abi::Argument) + field, code.getPtrTy());
  }

  Services services;
  WeightLayout &weights;
  bool tensorsAreOnDevice;
  int64_t stackBytes = 0;
  DenseMap<Value, abi::Use> returned;
};

} // namespace

void generateHost(func::FuncOp function, llvm::Function *entry, WeightLayout &weights,
                  bool tensorsAreOnDevice) {
  SizeAnalysis sizes;
  HostEmitter(entry, sizes, weights, tensorsAreOnDevice).emitFunction(function);
}

} // namespace pliant
