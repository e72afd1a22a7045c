//===- Canceller.cpp - Stop a call from another thread --------------------===//

#include "runtime/execution/Canceller.h"

#include <sched.h>

void pliant_canceller::cancel() {
  ++cancelling;
  requested = true;
  if (pliant::runtime::Call *call = running)
    call->cancel();
  --cancelling;
}

void pliant_canceller::attach(pliant::runtime::Call &call) {
  pliant::runtime::Call *none = nullptr;
  if (!running.compare_exchange_strong(none, &call))
    pliant::runtime::raise(PLIANT_INVALID_ARGUMENT, "the canceller is in use by another call");
  if (requested)
    call.cancel();
}

void pliant_canceller::detach() noexcept {
  running = nullptr;
  while (cancelling != 0)
    sched_yield();
}
