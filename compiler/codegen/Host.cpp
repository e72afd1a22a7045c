//===- Host.cpp - The code that sizes, allocates and launches -------------===//
// A failure returns at once. The runtime frees whatever the call still holds.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/Host.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/Emitter.h"
#include "compiler/codegen/Segments.h"
#include "compiler/codegen/Services.h"
#include "compiler/ir/State.h"
#include "compiler/schedule/Plans.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant {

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
  HostEmitter(llvm::Function *entry, SizeAnalysis &sizes, plan::SegmentsAttr cuts,
              WeightLayout &weights, bool tensorsAreOnDevice)
      : Emitter(entry, sizes), services{code, entry->getArg(0)}, segments(code, cuts),
        weights(weights), tensorsAreOnDevice(tensorsAreOnDevice) {}

  void emitFunction(func::FuncOp function) {
    ValueRange results = function.front().back().getOperands();
    for (auto [index, result] : llvm::enumerate(results))
      returned.try_emplace(firstMemoryOf(result), static_cast<abi::Use>(index));
    Registers inputs;
    for (BlockArgument input : function.getArguments()) {
      if (std::optional<unsigned> store = storeMeasuredByArgument(function, input.getArgNumber()))
        inputs.push_back(
            sizeOf(function.getArgument(*store), rankOf(function.getArgument(*store))));
      else
        inputs.push_back(describe(input, offsetof(abi::Argument, data)));
    }
    emit(function.front(), inputs);
    SmallVector<Registers> shapes;
    for (auto [index, result] : llvm::enumerate(results)) {
      if (std::optional<unsigned> store = storeMeasuredByResult(function, index))
        shapes[*store].push_back(get(result));
      else
        shapes.push_back(shapeOf(result));
    }
    for (auto [index, shape] : llvm::enumerate(shapes))
      services.setResult(static_cast<int64_t>(index), get(results[index]), shape);
    code.CreateRetVoid();
    segments.extract();
  }

private:
  Registers emit(Block &block, ArrayRef<Register> arguments) override {
    bind(block.getArguments(), arguments);
    const auto ops = llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
    segments.emit(ops.size(), [&](size_t step) { emit(ops[step]); });
    return get(block.back().getOperands());
  }

  void emit(Operation *op) override {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](ir::WeightOp weight) {
          bind(weight, code.CreateConstGEP1_64(code.getInt8Ty(), services.weights(),
                                               weights.offsetOf(weight.getIdAttr().getInt())));
        })
        .Case([&](tensor::DimOp dim) {
          bind(dim, sizeOf(cast<BlockArgument>(dim.getSource()), *dim.getConstantIndex()));
        })
        .Case([&](tensor::FromElementsOp vector) { emitFromElements(vector); })
        .Case([&](ir::NonceOp nonce) {
          bind(nonce, nonce.getRepeatable() ? countVisits() : services.nonce());
        })
        .Case([&](ir::OwnOp own) { emitOwn(own); })
        .Case([&](ir::ReserveOp reserve) { emitReserve(reserve); })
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

  void returnIfCancelled() override { services.returnIfFailed(); }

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

  void emitReserve(ir::ReserveOp reserve) {
    Value source = reserve.getSource();
    const auto [store, capacity] = services.reserve(
        get(source), shapeOf(source), bytesOf(elementTypeOf(source)),
        reserve.getAxisAttr().getInt(), get(reserve.getLength()), get(reserve.getUnchanged()),
        get(reserve.getNeeded()), originOf(reserve.getLoc()));
    bind(reserve.getStore(), store);
    bind(reserve.getCapacity(), capacity);
    services.returnIfFailed();
  }

  void emitLaunch(ir::LaunchOp launch) {
    Register isNeeded = code.getTrue();
    for (Value size : launch.getIdleIfZero())
      isNeeded = code.CreateAnd(code.CreateIsNotNull(get(size)), isNeeded);
    for (Value result : launch.getResults())
      allocate(result, isNeeded);
    Registers arguments{services.call, code.string(originOf(launch.getLoc()))};
    arguments.append(get(launch.getInputs()));
    arguments.append(get(launch.getResults()));
    code.when(isNeeded, [&] { code.call(launch.getKernel(), code.getVoidTy(), arguments); });
    services.returnIfFailed();
  }

  /// Whether `tensor` may be in memory that the runtime has allocated.
  bool isCounted(Value tensor) {
    Value memory = memoryOf(tensor);
    auto branch = memory.getDefiningOp<scf::IfOp>();
    if (!branch)
      return !memory.getDefiningOp<ir::WeightOp>() && !isa<llvm::AllocaInst>(get(memory));
    if (auto known = countedBranchResults.find(memory); known != countedBranchResults.end())
      return known->second;
    unsigned number = cast<OpResult>(memory).getResultNumber();
    const bool counted = isCounted(branch.thenYield().getOperand(number)) ||
                         isCounted(branch.elseYield().getOperand(number));
    return countedBranchResults[memory] = counted;
  }

  /// A tensor that turns out not to be needed gets no elements.
  void allocate(Value tensor, Register isNeeded = nullptr) {
    if (auto stack = findPlan<plan::StackAttr>(tensor.getDefiningOp()))
      if (int64_t words = stack.getWords()[cast<OpResult>(tensor).getResultNumber()])
        return bind(tensor, code.local(llvm::ArrayType::get(code.getInt64Ty(), words)));
    Registers shape = shapeOf(tensor);
    if (isNeeded && !shape.empty())
      shape.front() = code.CreateSelect(isNeeded, shape.front(), code.i64(0));
    abi::Use use = returned.lookup_or(tensor, abi::Use::Temporary);
    bind(tensor, services.allocate(shape, bytesOf(elementTypeOf(tensor)), use,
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

  Register sizeOf(BlockArgument input, size_t axis) {
    return services.field(describe(input, offsetof(abi::Argument, sizes)), axis * sizeof(int64_t),
                          code.getInt64Ty());
  }

  Services services;
  Segments segments;
  WeightLayout &weights;
  bool tensorsAreOnDevice;
  DenseMap<Value, abi::Use> returned;
  DenseMap<Value, bool> countedBranchResults;
};

} // namespace

void generateHost(func::FuncOp function, llvm::Function *entry, WeightLayout &weights,
                  bool tensorsAreOnDevice) {
  SizeAnalysis sizes;
  HostEmitter(entry, sizes, planOf<plan::SegmentsAttr>(function), weights, tensorsAreOnDevice)
      .emitFunction(function);
}

} // namespace pliant
