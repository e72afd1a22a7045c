//===- Services.h - Calling the runtime from generated code ---------------===//
#pragma once

#include "compiler/codegen/Code.h"
#include "runtime/abi/Calls.h"

namespace pliant {

/// The generated code's view of an `abi::Call`. Calls.h says what each function does.
struct Services {
  Code &code;
  Register call;

  Register weights() const { return field(call, offsetof(abi::Call, weights), code.getPtrTy()); }
  Register threads() const { return field(call, offsetof(abi::Call, threads), code.getInt64Ty()); }
  Register isObserved() const {
    return code.CreateIsNotNull(field(call, offsetof(abi::Call, observed), code.getInt64Ty()));
  }
  void returnIfFailed() const {
    llvm::LoadInst *flag = field(call, offsetof(abi::Call, failed), code.getInt64Ty());
    flag->setAtomic(llvm::AtomicOrdering::Monotonic);
    flag->setAlignment(llvm::Align(sizeof(int64_t)));
    code.whenRarely(code.CreateIsNotNull(flag), [&] { code.CreateRetVoid(); });
  }
  /// For kernels, which go on after a failed check. A function that has a result is always brief.
  void returnIfCancelled() const {
    if (!code.function()->getReturnType()->isVoidTy())
      return;
    // An atomic load would keep LLVM from moving other loads out of the loop.
    llvm::LoadInst *flag = field(call, offsetof(abi::Call, failed), code.getInt64Ty());
    flag->setVolatile(true);
    flag->setAlignment(llvm::Align(sizeof(int64_t)));
    code.whenRarely(code.CreateIsNeg(flag), [&] { code.CreateRetVoid(); });
  }

  Register allocate(const Registers &sizes, int64_t elementBytes, abi::Use use,
                    Register origin) const {
    return invoke(offsetof(abi::Services, allocate), code.getPtrTy(),
                  {code.words(sizes), code.i64(std::ssize(sizes)), code.i64(elementBytes),
                   code.i64(static_cast<int64_t>(use)), origin});
  }
  Register own(Register buffer, Register keptBytes, const Registers &sizes, int64_t elementBytes,
               llvm::StringRef origin) const {
    return invoke(offsetof(abi::Services, own), code.getPtrTy(),
                  {buffer, keptBytes, code.words(sizes), code.i64(std::ssize(sizes)),
                   code.i64(elementBytes), code.string(origin)});
  }
  /// Returns the store and its capacity.
  std::pair<Register, Register> reserve(Register store, const Registers &sizes,
                                        int64_t elementBytes, int64_t axis, Register length,
                                        Register unchanged, Register needed,
                                        llvm::StringRef origin) const {
    Registers growth(sizeof(abi::Growth) / sizeof(int64_t));
    growth[offsetof(abi::Growth, axis) / sizeof(int64_t)] = code.i64(axis);
    growth[offsetof(abi::Growth, length) / sizeof(int64_t)] = length;
    growth[offsetof(abi::Growth, unchanged) / sizeof(int64_t)] = unchanged;
    growth[offsetof(abi::Growth, needed) / sizeof(int64_t)] = needed;
    Register words = code.words(llvm::to_vector(llvm::concat<const Register>(growth, sizes)));
    Register shape = code.CreateConstGEP1_64(code.getInt64Ty(), words, growth.size());
    Register roomy = invoke(offsetof(abi::Services, reserve), code.getPtrTy(),
                            {store, shape, code.i64(std::ssize(sizes)), code.i64(elementBytes),
                             words, code.string(origin)});
    return {roomy, field(shape, axis * sizeof(int64_t), code.getInt64Ty())};
  }
  void retain(Register buffer) const {
    invoke(offsetof(abi::Services, retain), code.getVoidTy(), {buffer});
  }
  void release(Register buffer) const {
    invoke(offsetof(abi::Services, release), code.getVoidTy(), {buffer});
  }
  void parallel(Register task, Register environment, Register count, Register grain,
                Register scratchBytes) const {
    invoke(offsetof(abi::Services, parallel), code.getVoidTy(),
           {task, environment, count, grain, scratchBytes});
  }
  void fail(Register position, llvm::StringRef format, const Registers &values) const {
    invoke(offsetof(abi::Services, fail), code.getVoidTy(),
           {position, code.string(format), code.words(values)});
  }
  void setResult(int64_t index, Register buffer, const Registers &sizes) const {
    invoke(offsetof(abi::Services, setResult), code.getVoidTy(),
           {code.i64(index), buffer, code.words(sizes)});
  }
  Register nonce() const { return invoke(offsetof(abi::Services, nonce), code.getInt64Ty(), {}); }

  void report(Register origin, Register operations, Register bytes) const {
    invoke(offsetof(abi::Services, report), code.getVoidTy(), {origin, operations, bytes});
  }
  void transfer(Register to, Register from, Register bytes, abi::Transfer direction) const {
    invoke(offsetof(abi::Services, transfer), code.getVoidTy(),
           {to, from, bytes, code.i64(static_cast<int64_t>(direction))});
  }
  void launch(int64_t kernel, Register blocks, Register threads,
              const Registers &parameters) const {
    invoke(offsetof(abi::Services, launch), code.getVoidTy(),
           {code.i64(kernel), blocks, threads, code.words(parameters),
            code.i64(std::ssize(parameters))});
  }

  llvm::LoadInst *field(Register object, size_t offset, llvm::Type *type) const {
    return code.CreateLoad(type, code.CreateConstGEP1_64(code.getInt8Ty(), object, offset));
  }
  /// Calls the entry at `offset` in the table.
  Register invoke(size_t offset, llvm::Type *result, Registers arguments) const {
    Register table = field(call, offsetof(abi::Call, services), code.getPtrTy());
    arguments.insert(arguments.begin(), call);
    return code.call(field(table, offset, code.getPtrTy()), result, arguments);
  }
};

} // namespace pliant
