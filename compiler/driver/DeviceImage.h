//===- DeviceImage.h - From a GPU's LLVM IR to what its driver loads ------===//
#pragma once

#include "compiler/codegen/gpu/Device.h"
#include "compiler/driver/Compile.h"

namespace pliant {

/// Compiles `device.module`, which has been optimized, for the GPU or for the emulator.
abi::DeviceCode buildDeviceCode(gpu::DeviceModule &device, const CompileOptions &options);

} // namespace pliant
