//===- Device.h - The device's half of a module ---------------------------===//
#pragma once

#include "compiler/codegen/Launcher.h"
#include "compiler/codegen/gpu/Threads.h"

#include "llvm/IR/Module.h"

namespace pliant::gpu {

struct Grid {
  /// As many as there is work for; the launch may have fewer.
  Register blocks;
  Register threads;
  BlockNeeds needs;
  /// What the threads get through `fromHost`, besides the kernel's own operands.
  Registers passed;
};

class DeviceModule {
public:
  DeviceModule(std::shared_ptr<const Vendor> given, llvm::LLVMContext &context);

  /// Adds a function for the device, and makes `launcher` start it.
  void launch(Launcher &launcher, const llvm::Twine &role, const Grid &grid,
              llvm::function_ref<void(ThreadEmitter &)> body);

  const std::shared_ptr<const Vendor> owned;
  const Vendor &vendor = *owned;
  llvm::Module module;
  /// All but its image.
  abi::DeviceCode table;
};

/// A grid with a thread for each of `count` items.
Grid gridFor(Code &host, Register count, Registers passed = {});
/// Device memory that the launcher has to release. It is null unless it `isNeeded`.
Register allocateIf(Launcher &launcher, Register isNeeded, const Registers &shape,
                    int64_t elementBytes);
/// As `Code::when`, but a body that can never run is not written.
void whenPossible(Code &code, Register condition, llvm::function_ref<void()> body);

/// Each makes `launcher` run its kernel on the device.
void generateKernel(Launcher &launcher, DeviceModule &device);
void generateProduct(Launcher &launcher, DeviceModule &device, ir::ContractOp sum);
void generateAttention(Launcher &launcher, DeviceModule &device, ir::AttendOp attend);

/// Turns an optimized `device.module` into code for the CPU, which does what one lane does.
void lowerForEmulator(DeviceModule &device);

} // namespace pliant::gpu
