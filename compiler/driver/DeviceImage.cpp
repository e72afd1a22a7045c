//===- DeviceImage.cpp - From a GPU's LLVM IR to what its driver loads ----===//

#include "compiler/driver/DeviceImage.h"

#include "compiler/codegen/Backend.h"
#include "compiler/driver/Link.h"
#include "compiler/support/Error.h"

#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/Endian.h"

namespace pliant {

/// The tiles were chosen by an estimate. An AMD kernel's descriptor has what it really takes: first
/// its bytes of shared memory, and then its bytes of spilled registers for each lane.
static void checkResources(llvm::StringRef object, const gpu::Vendor &vendor,
                           const CompileOptions &options) {
  auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({object, "kernels"}));
  for (const llvm::object::SymbolRef &symbol : file->symbols()) {
    llvm::StringRef name = llvm::cantFail(symbol.getName());
    if (!name.consume_back(".kd"))
      continue;
    const char *descriptor =
        llvm::cantFail(llvm::cantFail(symbol.getSection())->getContents()).data() +
        llvm::cantFail(symbol.getValue());
    uint32_t shared = llvm::support::endian::read32le(descriptor),
             spilled = llvm::support::endian::read32le(descriptor + 4);
    if (shared > vendor.gpu.sharedBytes)
      unsupported("{0} needs {1} bytes of shared memory, but {2} has {3}", name, shared,
                  vendor.gpu.target.name, vendor.gpu.sharedBytes);
    if (spilled != 0)
      options.import.warn(llvm::formatv(
          "{0} runs out of registers and spills {1} bytes, so it will be slow", name, spilled));
  }
}

abi::DeviceCode buildDeviceCode(gpu::DeviceModule &device, const CompileOptions &options) {
  const gpu::Vendor &vendor = device.vendor;
  abi::DeviceCode code = device.table;
  if (options.emulate) {
    const Target host = Target::named("host");
    gpu::lowerForEmulator(device);
    setTarget(device.module, host);
    code.driver = static_cast<int64_t>(abi::Driver::Emulator);
    code.image = link(emitCode(device.module, host, /*assembly=*/false, /*quickly=*/true), host);
  } else if (vendor.gpu.driver == abi::Driver::CUDA) {
    code.image = emitCode(device.module, vendor.gpu.target, /*assembly=*/true);
  } else {
    const std::string object = emitCode(device.module, vendor.gpu.target, /*assembly=*/false);
    checkResources(object, vendor, options);
    code.image = linkCodeObject(object);
    // Each kernel has its shared memory built in.
    for (abi::DeviceKernel &kernel : code.kernels)
      kernel.sharedBytes = 0;
  }
  return code;
}

} // namespace pliant
