//===- Kernel.h - A kernel as functions for the CPU's threads -------------===//
#pragma once

#include "compiler/codegen/cpu/Lanes.h"

namespace pliant::cpu {

/// Adds a function of the call and of what is `capturedBy` the kernel, as yet without a body.
llvm::Function *declareKernel(mlir::func::FuncOp kernel, llvm::Module &module);
/// The same with its body.
llvm::Function *generateKernel(mlir::func::FuncOp kernel, const Target &target,
                               llvm::Module &module);

/// Writes that function, or a task or a callback that it hands out.
class TaskEmitter : public LaneEmitter {
public:
  /// `captured` starts with the call.
  TaskEmitter(llvm::Function *function, mlir::func::FuncOp kernel, SizeAnalysis &sizes,
              const Target &target, llvm::function_ref<Registers(Code &)> captured);

  /// Stores the call and what is captured, as it is now.
  Register environment();
  /// Adds a function of an environment and `parameters`. `body` returns its result, or null.
  Register closure(llvm::StringRef role, llvm::Type *result,
                   llvm::ArrayRef<llvm::Type *> parameters,
                   llvm::function_ref<Register(TaskEmitter &, llvm::ArrayRef<Register>)> body);

  /// Runs a span of `loops`, which cover some of the axes of `stage`, and
  /// stores its results. `given` is not computed: `before` binds it.
  void runStage(mlir::Operation *stage, const Loops &loops, const Span &span,
                mlir::Value given = {}, AtPosition before = nullptr);
};

} // namespace pliant::cpu
