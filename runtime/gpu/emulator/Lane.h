//===- Lane.h - One thread of a GPU, as a fiber ---------------------------===//
// A lane runs until it has to meet others: its warp for an instruction that
// trades registers, or the whole block at a barrier. Each warp runs as far as it
// can before the next one starts, so a missing barrier gives a wrong result.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/gpu/Device.h"

#include <csetjmp>
#include <deque>
#include <ucontext.h>

namespace pliant::runtime::emulation {

inline constexpr int kWarpLanes = 32;

struct Lane {
  enum class State : uint8_t { New, AtInstruction, AtBarrier, Done };
  struct Copy {
    char *to;
    const char *from;
    size_t bytes;
  };

  /// It starts from the first, and goes on from the second, which takes no system call.
  ucontext_t context;
  std::jmp_buf paused;
  State state;
  /// What the lane is waiting to do.
  abi::Instruction instruction;
  const void *operands;
  void *results;
  /// Groups of asynchronous copies, of which the last is open. Each lands as late as it may.
  std::deque<std::vector<Copy>> copies;
};

/// Carries out the instruction that all of `warp` is waiting at. Throws an Error if it is misused.
void execute(std::span<Lane, kWarpLanes> warp);

} // namespace pliant::runtime::emulation
