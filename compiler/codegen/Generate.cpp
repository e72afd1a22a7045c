//===- Generate.cpp - From planned kernels to LLVM IR ---------------------===//

#include "compiler/codegen/Generate.h"
#include "compiler/codegen/Host.h"
#include "compiler/codegen/Launcher.h"
#include "compiler/codegen/cpu/Kernel.h"
#include "compiler/codegen/cpu/Reference.h"
#include "compiler/codegen/gpu/Device.h"

using namespace mlir;

namespace pliant {

/// Returns why the kernel runs on the CPU although there is a device, if it does.
static std::optional<std::string> generateLauncher(func::FuncOp kernel, const Target &target,
                                                   bool isReference, llvm::Module &module,
                                                   gpu::DeviceModule *device) {
  SizeAnalysis sizes;
  Launcher launcher(kernel, sizes, module);
  const auto onCpu = findPlan<plan::OnCpuAttr>(kernel);
  if (isReference)
    launcher.callWithCaptures(cpu::generateReference(kernel, module));
  else if (!device)
    launcher.callWithCaptures(cpu::generateKernel(kernel, target, module));
  else if (onCpu)
    launcher.callWithTransfers(cpu::generateKernel(kernel, target, module));
  else
    gpu::generateKernel(launcher, *device);
  launcher.finish(isReference);
  return onCpu ? std::optional(onCpu.getReason().str()) : std::nullopt;
}

std::vector<std::string> generateCode(Program &program, const Target &target, WeightLayout &weights,
                                      llvm::Module &module, gpu::DeviceModule *device) {
  auto functions = program.module->getOps<func::FuncOp>();
  llvm::StringMap<std::optional<std::string>> obstacles;
  for (func::FuncOp function : functions)
    if (function.isPrivate())
      obstacles[function.getName()] =
          generateLauncher(function, target, program.isReference, module, device);
  std::vector<std::string> leftOnCpu;
  program.module->walk([&](ir::LaunchOp launch) {
    if (const std::optional<std::string> &obstacle = obstacles.at(launch.getKernel()))
      leftOnCpu.push_back(originOf(launch.getLoc()) + ": " + *obstacle);
  });

  llvm::Type *pointer = llvm::PointerType::get(module.getContext(), 0);
  int number = 0;
  for (func::FuncOp function : functions) {
    if (function.isPrivate())
      continue;
    llvm::Function *entry =
        Code::declare(module, abi::kEntryPrefix + llvm::Twine(number++),
                      llvm::Type::getVoidTy(module.getContext()), {pointer, pointer});
    entry->setLinkage(llvm::Function::ExternalLinkage);
    generateHost(function, entry, weights, /*tensorsAreOnDevice=*/device != nullptr);
  }
  return leftOnCpu;
}

} // namespace pliant
