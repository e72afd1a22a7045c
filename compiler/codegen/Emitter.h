//===- Emitter.h - Scalar ops of the core IR as LLVM instructions ---------===//
// What the host and every kind of kernel have in common. Ops are emitted in
// order, each from the registers that its operands are bound to at that moment,
// so emitting a block again under other bindings makes another copy of it.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/Code.h"
#include "compiler/ir/Ops.h"
#include "compiler/ir/SizeAnalysis.h"
#include "compiler/schedule/Plans.h"

namespace pliant {

class Emitter {
public:
  Emitter(llvm::Function *function, SizeAnalysis &sizes) : code(function), sizes(sizes) {}
  virtual ~Emitter() = default;

  void bind(mlir::Value value, Register content) { bound[value] = content; }
  void bind(mlir::ValueRange values, llvm::ArrayRef<Register> contents);
  Register get(mlir::Value value) const;
  Registers get(mlir::ValueRange values) const;
  Register evaluate(const Size &size);

  virtual void emit(mlir::Operation *op);
  /// Returns the operands of the block's terminator.
  virtual Registers emit(mlir::Block &block, llvm::ArrayRef<Register> arguments);

  /// The element at a position of a tensor's memory. With a `guard` that is false, it is 0.
  virtual Register load(mlir::Value tensor, const Size &position, Register guard);
  virtual void store(Register element, mlir::Value tensor, const Size &position);
  Register addressOf(mlir::Value tensor, Register position);

  Code code;
  SizeAnalysis &sizes;

protected:
  virtual Register read(llvm::Type *type, Register address) {
    return code.CreateLoad(type, address);
  }
  virtual void emitCheck(ir::CheckOp check) = 0;
  /// Returns from the function if the call has been cancelled, where that can be known.
  virtual void returnIfCancelled() {}
  /// The same at the start of each trip of `loop`, if it is planned to poll.
  void poll(mlir::Operation *loop);
  virtual Registers emitReduce(ir::ReduceOp reduce, const Registers &running);
  /// Loops over the first `count` axes of `reduce`, and binds their index for `step`.
  Registers foldOver(ir::ReduceOp reduce, size_t count, const Registers &running,
                     llvm::function_ref<Registers(const Registers &)> step);

  /// `value`, with a copy for each lane if the code that is being written has lanes.
  virtual Register spreadOverLanes(Register value) { return value; }

  using Bindings = llvm::DenseMap<mlir::Value, Register>;
  Bindings bound;

private:
  Register evaluate(const Atom &atom);
  Register broadcast(Registers operands);
};

} // namespace pliant
