//===- DeviceQueue.cpp - One call's use of a GPU --------------------------===//

#include "runtime/gpu/DeviceQueue.h"

namespace pliant::runtime {

using abi::Transfer;

DeviceProgram::DeviceProgram(const abi::DeviceCode &code, const std::string &target,
                             std::string_view hostWeights, std::shared_ptr<Budget> budget)
    : code(code), device(Device::open(static_cast<abi::Driver>(code.driver))),
      kernels(device.load(code, target)),
      weights(Block::allocateUncounted(hostWeights.size(), &device)),
      pool(std::make_shared<ResultPool>(std::move(budget), &device)) {
  if (!hostWeights.empty())
    device.copy(weights.data(), hostWeights.data(), hostWeights.size(), Transfer::ToDevice);
}

DeviceQueue::DeviceQueue(DeviceProgram &program, Budget &budget, const std::atomic<bool> &cancelled)
    : program(program), arena(budget, &program.device), cancelled(cancelled),
      failure(Block::allocate(sizeof(abi::DeviceFailure), budget, &program.device)) {
  clearFailure();
}

void DeviceQueue::clearFailure() {
  const abi::DeviceFailure none{};
  program.device.copy(failure.data(), &none, sizeof none, Transfer::ToDevice);
}

void DeviceQueue::launch(Launch launch) {
  ++launches;
  parameters.assign({reinterpret_cast<int64_t>(failure.data()),
                     mayHaveFailed ? -launches : launches, launch.blocks});
  parameters.insert(parameters.end(), launch.parameters.begin(), launch.parameters.end());
  mayHaveFailed |= program.code.kernels[launch.kernel].canFail;
  auto liveMemory = [&] {
    std::vector<std::span<const char>> all = launch.liveMemory();
    all.insert(all.end(), inputs.begin(), inputs.end());
    for (const Block *block : {&failure, &program.weights})
      all.emplace_back(block->data(), block->size());
    return all;
  };
  program.kernels->launch(
      {launch.kernel, launch.blocks, launch.threads, parameters, liveMemory, &cancelled});
}

void DeviceQueue::copy(void *to, const void *from, size_t bytes, Transfer direction) {
  if (direction == Transfer::ToHost && mayHaveFailed)
    finish();
  inCancellableSteps(bytes, cancelled, [&](size_t offset, size_t count) {
    program.device.copy(static_cast<char *>(to) + offset, static_cast<const char *>(from) + offset,
                        count, direction);
  });
}

void DeviceQueue::finish() {
  if (!std::exchange(mayHaveFailed, false))
    return program.device.wait();
  abi::DeviceFailure record{};
  program.device.copy(&record, failure.data(), sizeof record, Transfer::ToHost);
  if (record.launch == 0)
    return;
  clearFailure();
  if (record.message < 0 || record.message >= std::ssize(program.code.messages))
    raise(PLIANT_INVALID_MODULE, "the module is damaged: a check that failed has no message");
  raise(PLIANT_CHECK_FAILED, fillIn(program.code.messages[record.message], record.values));
}

} // namespace pliant::runtime
