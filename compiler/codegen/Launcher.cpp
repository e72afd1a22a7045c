//===- Launcher.cpp - The function that the host calls to run a kernel ----===//

#include "compiler/codegen/Launcher.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/schedule/gpu/TiledStage.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/Module.h"

using namespace mlir;

namespace pliant {

static llvm::Function *declareLauncher(func::FuncOp kernel, llvm::Module &module) {
  llvm::LLVMContext &context = module.getContext();
  SmallVector<llvm::Type *> parameters(2, llvm::PointerType::get(context, 0));
  for (Type type : llvm::concat<const Type>(kernel.getArgumentTypes(), kernel.getResultTypes()))
    parameters.push_back(registerType(type, context));
  return Code::declare(module, kernel.getName(), llvm::Type::getVoidTy(context), parameters);
}

Launcher::Launcher(func::FuncOp kernel, SizeAnalysis &sizes, llvm::Module &module)
    : KernelEmitter(declareLauncher(kernel, module), kernel, sizes),
      services{code, code.arguments()[0]}, origin(code.arguments()[1]) {
  Registers arguments = code.arguments(), captured;
  ValueRange returned = kernel.front().back().getOperands();
  const Register *next = arguments.begin() + 2;
  for (Value value : capturedBy(kernel)) {
    bool isGiven = isa<BlockArgument>(value) || llvm::is_contained(returned, value);
    captured.push_back(isGiven ? *next++ : llvm::ConstantPointerNull::get(code.getPtrTy()));
  }
  enter(captured);
}

SmallVector<Value> Launcher::tensors() {
  return llvm::filter_to_vector(capturedBy(kernel), [&](Value value) {
    return isa<TensorType>(value.getType()) && !isa<llvm::ConstantPointerNull>(get(value));
  });
}

Register Launcher::bytesIn(Value tensor) {
  // An argument of dynamic sizes has one use, which ties them to it.
  if (isa<BlockArgument>(tensor) && !cast<ShapedType>(tensor.getType()).hasStaticShape())
    tensor = tensor.user_begin()->getResult(0);
  return evaluate(product(sizes.shapeOf(tensor)) * bytesOf(elementTypeOf(tensor)));
}

void Launcher::callWithCaptures(llvm::Function *function) {
  Registers arguments = get(capturedBy(kernel));
  arguments.insert(arguments.begin(), services.call);
  code.CreateCall(function, arguments);
}

void Launcher::callWithTransfers(llvm::Function *function) {
  DenseSet<Value> updated;
  for (ir::UpdateOp update : kernel.getOps<ir::UpdateOp>())
    for (Value buffer : update.getBuffers())
      updated.insert(memoryOf(buffer));

  SmallVector<Value> all = tensors();
  Registers onDevice = get(all);
  for (auto [tensor, memory] : llvm::zip_equal(all, onDevice)) {
    bind(tensor, services.allocate({bytesIn(tensor)}, 1, abi::Use::Host, origin));
    services.returnIfFailed();
    if (isa<BlockArgument>(tensor))
      services.transfer(get(tensor), memory, bytesIn(tensor), abi::Transfer::ToHost);
  }
  services.returnIfFailed();
  callWithCaptures(function);
  for (auto [tensor, memory] : llvm::zip_equal(all, onDevice)) {
    if (isa<OpResult>(tensor) || updated.contains(tensor))
      services.transfer(memory, get(tensor), bytesIn(tensor), abi::Transfer::ToDevice);
    services.release(get(tensor));
  }
}

Register Launcher::productsIn(Operation *stage, bool isReference) {
  if (std::optional<Contraction> contraction = contractionOf(stage))
    return countOf(ProductLoops(*contraction, sizes).terms);
  Register count = code.i64(0);
  for (ir::ReduceOp fold : stage->getRegion(0).getOps<ir::ReduceOp>())
    if (isReference && fold.getNumResults() == 1 && productInSum(fold, 0) &&
        llvm::all_of(fold.getSizes(), isKnownAtLaunch))
      count = code.add(count, countOf(loopsOf(fold)));
  return count;
}

void Launcher::finish(bool isReference) {
  code.whenRarely(services.isObserved(), [&] {
    Register terms = code.i64(0), bytes = code.i64(0);
    for (Operation *stage : stagesOf(kernel))
      terms =
          code.add(terms, code.mul(countOf(loopsOf(stage, sizes)), productsIn(stage, isReference)));
    kernel.walk([&](ir::AttendOp attend) {
      const gpu::TiledStage stage(attend, sizes);
      Register perKey = code.add(get(attend.getFeatures()), countOf(stage.columns));
      terms =
          code.product({countOf(stage.batch), countOf(stage.rows), countOf(stage.terms), perKey});
    });
    for (Value tensor : tensors())
      bytes = code.add(bytes, bytesIn(tensor));
    services.report(origin, code.CreateUIToFP(code.add(terms, terms), code.getDoubleTy()),
                    code.CreateUIToFP(bytes, code.getDoubleTy()));
  });
  code.CreateRetVoid();
}

} // namespace pliant
