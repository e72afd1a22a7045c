//===- Canceller.h - Stop a call from another thread ----------------------===//
#pragma once

#include "runtime/execution/Call.h"

/// Connects a cancellation to the call that is running, if any, without a lock.
struct pliant_canceller {
  void cancel();
  /// Throws an Error if another call is attached.
  void attach(pliant::runtime::Call &);
  void detach() noexcept;

  std::atomic<bool> requested = false;
  std::atomic<pliant::runtime::Call *> running = nullptr;
  /// How many threads are inside `cancel`, and so may still touch the call.
  std::atomic<int> cancelling = 0;
};
