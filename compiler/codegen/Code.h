//===- Code.h - LLVM's IR builder, with structured control flow -----------===//
#pragma once

#include "llvm/IR/IRBuilder.h"

namespace pliant {

/// A value of the generated code, as against one of the core IR.
using Register = llvm::Value *;
using Registers = llvm::SmallVector<Register, 4>;

inline bool isVector(Register value) { return value && value->getType()->isVectorTy(); }

/// Writes the body of one function.
class Code : public llvm::IRBuilder<> {
public:
  explicit Code(llvm::Function *function);

  /// A function that only this module can call.
  static llvm::Function *declare(llvm::Module &module, const llvm::Twine &name, llvm::Type *result,
                                 llvm::ArrayRef<llvm::Type *> parameters);

  llvm::Function *function() const { return GetInsertBlock()->getParent(); }
  llvm::Module &module() const { return *function()->getParent(); }
  Registers arguments() const;

  // Arithmetic on i64. Division is for operands that are not negative, and a divisor that is not 0.
  Register i64(int64_t value) { return getInt64(value); }
  Register add(Register a, Register b) { return CreateAdd(a, b); }
  Register sub(Register a, Register b) { return CreateSub(a, b); }
  Register mul(Register a, Register b) { return CreateMul(a, b); }
  Register div(Register a, Register b) { return CreateUDiv(a, b); }
  Register rem(Register a, Register b) { return CreateURem(a, b); }
  Register ceilDiv(Register a, Register b) { return div(add(a, sub(b, i64(1))), b); }
  Register min(Register a, Register b) { return CreateSelect(less(a, b), a, b); }
  Register max(Register a, Register b) { return CreateSelect(less(a, b), b, a); }
  Register less(Register a, Register b) { return CreateICmpSLT(a, b); }
  Register product(llvm::ArrayRef<Register> factors);

  /// If any of `operands` is a vector, repeats the others across its lanes.
  void spread(llvm::MutableArrayRef<Register> operands);
  /// `element`, or a vector of it with as many lanes as `model` has.
  static llvm::Type *shapedLike(Register model, llvm::Type *element);

  /// Stack memory, which is reserved once however often this place is reached.
  Register local(llvm::Type *type);
  /// The address of a struct with these fields.
  Register record(llvm::ArrayRef<Register> fields);
  /// The address of an array of i64, which the next use of this function overwrites.
  Register words(llvm::ArrayRef<Register> values);
  Register string(llvm::StringRef text);
  /// Calls a function of the module, which is declared if need be.
  Register call(llvm::StringRef name, llvm::Type *result, llvm::ArrayRef<Register> arguments);
  Register call(Register callee, llvm::Type *result, llvm::ArrayRef<Register> arguments);

  //===--------------------------------------------------------------------===//
  // Control flow. Each callback is called once, to write a region.
  //===--------------------------------------------------------------------===//

  Registers ifElse(Register condition, llvm::function_ref<Registers()> ifTrue,
                   llvm::function_ref<Registers()> ifFalse);
  void when(Register condition, llvm::function_ref<void()> body);
  /// The same, with `body` out of the way. It may end by returning.
  void whenRarely(Register condition, llvm::function_ref<void()> body);
  /// `usual`, or in the rare case that `condition` holds, what `instead` gives.
  Registers rarely(Register condition, const Registers &usual,
                   llvm::function_ref<Registers()> instead);

  /// Group number `group` of `values`, where each group has `size` of them. They stay in registers.
  Registers pick(Register group, llvm::ArrayRef<Register> values, size_t size);

  /// `test` gives the condition, followed by what goes to `step` or out of the loop.
  Registers whileLoop(llvm::ArrayRef<Register> initial,
                      llvm::function_ref<Registers(const Registers &)> test,
                      llvm::function_ref<Registers(const Registers &)> step);
  Registers forLoop(Register begin, Register end, Register step, llvm::ArrayRef<Register> initial,
                    llvm::function_ref<Registers(Register, const Registers &)> body);
  void forEach(Register begin, Register end, llvm::function_ref<void(Register)> body);

  /// The index that is at `position` in row-major order. No extent may be 0.
  Registers unflatten(Register position, llvm::ArrayRef<Register> extents);
  /// Visits the positions [begin, end), of which there is at least one, each with its index.
  void forEachPoint(llvm::ArrayRef<Register> extents, Register begin, Register end,
                    llvm::function_ref<void(Register, const Registers &)> body);

private:
  llvm::BasicBlock *newBlock() { return llvm::BasicBlock::Create(Context, "", function()); }

  llvm::AllocaInst *wordSpace = nullptr;
};

} // namespace pliant
