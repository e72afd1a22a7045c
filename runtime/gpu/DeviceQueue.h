//===- DeviceQueue.h - One call's use of a GPU ----------------------------===//
// Launches do not wait. A kernel whose check fails leaves a record on the device,
// which makes later kernels do nothing and is read when the host next waits.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/gpu/Device.h"
#include "runtime/memory/Arena.h"
#include "runtime/memory/ResultPool.h"

namespace pliant::runtime {

/// What a module keeps on its device for as long as it lives.
struct DeviceProgram {
  DeviceProgram(const abi::DeviceCode &code, const std::string &target, std::string_view weights,
                std::shared_ptr<Budget> budget);

  const abi::DeviceCode &code;
  Device &device;
  std::unique_ptr<DeviceKernels> kernels;
  Block weights;
  std::shared_ptr<ResultPool> pool;
};

class DeviceQueue {
public:
  DeviceQueue(DeviceProgram &program, Budget &budget, const std::atomic<bool> &cancelled);

  /// `launch.parameters` are the kernel's own.
  void launch(Launch launch);
  /// Before it reads from the device, this does as `finish`.
  void copy(void *to, const void *from, size_t bytes, abi::Transfer direction);
  /// Waits for all launches, and throws an Error if a check in one has failed.
  void finish();

  DeviceProgram &program;
  Arena arena;
  /// The inputs of this call, on the device.
  std::vector<std::span<const char>> inputs;

private:
  void clearFailure();

  const std::atomic<bool> &cancelled;
  Block failure;
  std::vector<int64_t> parameters;
  int64_t launches = 0;
  bool mayHaveFailed = false;
};

} // namespace pliant::runtime
