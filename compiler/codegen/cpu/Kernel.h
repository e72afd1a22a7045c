//===- Kernel.h - A kernel as functions for the CPU's threads -------------===//
#pragma once

#include "compiler/codegen/cpu/Lanes.h"
#include "compiler/ir/Contraction.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant::cpu {

/// Adds a function of the kernel's name. It takes the call, the inputs and memory for the results.
void generateKernel(mlir::func::FuncOp kernel, const Target &target, llvm::Module &module);

/// Writes one of a kernel's functions. Each sees the kernel's arguments, its sizes, and the memory
/// of its stages.
class KernelEmitter : public LaneEmitter {
public:
  KernelEmitter(llvm::Function *function, mlir::func::FuncOp kernel, SizeAnalysis &sizes,
                const Target &target)
      : LaneEmitter(function, sizes, target), kernel(kernel) {}

  /// Starts the function. `captured` are the call, the arguments, and the stages' memory.
  void enter(llvm::ArrayRef<Register> captured);
  /// Stores all those, as they are now.
  Register environment();
  /// Adds a function of an environment and `parameters`. `body` returns its result, or null.
  Register closure(llvm::StringRef role, llvm::Type *result,
                   llvm::ArrayRef<llvm::Type *> parameters,
                   llvm::function_ref<Register(KernelEmitter &, llvm::ArrayRef<Register>)> body);

  /// Runs the positions [begin, end) of `loops`, which cover some of the axes of a generate, and
  /// stores its results. `given` is not computed: `before` binds it.
  void runStage(mlir::Operation *stage, const Loops &loops, Register begin, Register end,
                mlir::Value given = {}, AtPosition before = nullptr);

  mlir::func::FuncOp kernel;

private:
  llvm::SmallVector<mlir::Value> capturedValues();
};

/// Builds the `kernels::Contraction` for a stage, with its callbacks, and returns its address.
Register describeContraction(KernelEmitter &emitter, const Contraction &contraction);

} // namespace pliant::cpu
