//===- Slot.h - One tensor of a session's state ---------------------------===//
// A call leaves what the session has as it is, and sets `next`, which takes over
// if the call succeeds. Rows that it appends lie past the kept length, so they
// count only then too. The exception is a large tensor that is updated in place.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/memory/Store.h"

namespace pliant::runtime {

struct Slot {
  /// What the running call reads.
  Store &current() { return given ? given : kept; }

  /// Empty until the state is first set.
  Store kept;
  /// Whether a call has changed more of it than its length, so that no earlier value is a prefix.
  bool wasRewritten = false;

  // Only during a call:

  /// What the caller has passed, or the first value.
  Store given;
  /// If `isSet`. Without a block, it is in that of `current`.
  Store next;
  bool isRead = false, isSet = false;
  /// Whether elements of `current` that were in use have been written.
  bool isOverwritten = false;
  /// The rows of `current` that some tensor of the call has in use.
  int64_t filled = 0;
};

} // namespace pliant::runtime
