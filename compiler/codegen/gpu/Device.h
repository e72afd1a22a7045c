//===- Device.h - Kernels as code for a GPU's threads ---------------------===//
#pragma once

#include "compiler/codegen/Launcher.h"
#include "compiler/codegen/gpu/Vendor.h"

#include "llvm/IR/Module.h"

namespace pliant::gpu {

/// Writes what each thread of a launch does.
class ThreadEmitter : public KernelEmitter {
public:
  ThreadEmitter(llvm::Function *function, mlir::func::FuncOp kernel, SizeAnalysis &sizes,
                const Vendor &vendor, abi::DeviceCode &table)
      : KernelEmitter(function, kernel, sizes), vendor(vendor), table(table) {}

  /// Shares [0, count) among the blocks of the launch, of which there may be fewer.
  void forEachOfBlock(Register count, llvm::function_ref<void(Register)> body);
  Register widen(Register index) { return code.CreateZExt(index, code.getInt64Ty()); }

  const Vendor &vendor;
  /// `thread` is an i32, and `shared` is the address of the block's shared memory.
  Register thread = nullptr, threads = nullptr, block = nullptr, shared = nullptr;
  /// While this is set, all threads of the block are at the same element, and share its reductions.
  bool inUnison = false;

private:
  void emitCheck(ir::CheckOp check) override;
  Registers emitReduce(ir::ReduceOp reduce, const Registers &running) override;
  Register shuffle(Register value, int flip);

  abi::DeviceCode &table;
};

/// The bytes of shared memory that a kernel needs if it ever runs `inUnison`.
int64_t sharedBytesForReductions(mlir::func::FuncOp kernel);

struct Grid {
  /// As many as there is work for; the launch may have fewer.
  Register blocks;
  Register threads;
  int mostThreads;
  int64_t sharedBytes = 0;
};

/// The device's half of a module, as it is built.
class DeviceModule {
public:
  DeviceModule(const Vendor &vendor, llvm::LLVMContext &context);

  /// Adds a function for the device, and makes `launcher` start it.
  void launch(Launcher &launcher, const llvm::Twine &role, const Grid &grid,
              llvm::function_ref<void(ThreadEmitter &)> body);

  const Vendor &vendor;
  llvm::Module module;
  /// All but its image.
  abi::DeviceCode table;
};

/// Why `kernel` has to run on the CPU, or nothing if it does not.
std::optional<std::string> obstacleIn(mlir::func::FuncOp kernel);
/// Makes `launcher` run its kernel on the device.
void generateKernel(Launcher &launcher, DeviceModule &device);
void generateProduct(Launcher &launcher, DeviceModule &device, const Contraction &contraction);

/// Turns an optimized `device.module` into code for the CPU, which does what one lane does.
void lowerForEmulator(DeviceModule &device);

/// Any scalar as an i64, and back.
Register toWord(Code &code, Register value);
Register fromWord(Code &code, Register word, llvm::Type *type);

} // namespace pliant::gpu
