//===- Device.h - A GPU, or an emulation of one ---------------------------===//
// All work goes into one queue, so memory can be reused as soon as the launch
// that last needs it has been issued. A failure throws an Error.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/abi/Calls.h"
#include "runtime/abi/DeviceCode.h"
#include "runtime/memory/Memory.h"
#include "runtime/support/Error.h"

#include <functional>
#include <memory>
#include <span>

namespace pliant::runtime {

struct Launch {
  int64_t kernel, blocks, threads;
  std::span<int64_t> parameters;
  /// Lists all the device memory that the kernel has a right to.
  std::function<std::vector<std::span<const char>>()> liveMemory;
  /// The emulator stops for this. A real kernel runs to its end.
  const std::atomic<bool> *cancelled = nullptr;
};

/// A module's kernels, ready to run.
class DeviceKernels {
public:
  virtual ~DeviceKernels() = default;
  virtual void launch(const Launch &) = 0;
};

/// Lives as long as the process. Any thread may use it.
class Device : public DeviceMemory {
public:
  static Device &open(abi::Driver);

  /// The host's side may be reused, or read, as soon as this returns.
  virtual void copy(void *to, const void *from, size_t bytes, abi::Transfer) = 0;
  virtual void wait() = 0;
  /// `code` has to outlive the result.
  virtual std::unique_ptr<DeviceKernels> load(const abi::DeviceCode &code,
                                              const std::string &target) = 0;

  /// How DLPack knows it.
  const pliant_device id;

protected:
  explicit Device(pliant_device id) : id(id) {}
  ~Device() = default;
};

Device &emulator();

} // namespace pliant::runtime
