//===- Calls.h - How generated code and the runtime call each other -------===//
// Saved modules depend on every layout here. Tables grow only at the end, and
// a module records how many entries it needs.
//===----------------------------------------------------------------------===//
#pragma once

#include <cstdint>

namespace pliant::abi {

struct Services;

/// The part of a running call's state that generated code can see.
struct Call {
  const Services *services;
  /// The module's weights, page-aligned.
  const char *weights;
  /// How many threads `parallel` may use.
  int64_t threads;
  /// Positive once the call has failed, and negative for good once it was cancelled. Accessed
  /// atomically. Host code reads it after each service that can fail and on each trip of a loop,
  /// and returns at once unless it is 0. A kernel stops only for a cancellation, since a check at a
  /// lower position may yet fail.
  int64_t failed;
  /// Nonzero if each kernel is to `report` itself.
  int64_t observed;
};

/// Runs the items [begin, end). `scratch` is the running thread's own, and aligned to 64 bytes. Its
/// first 8 are zero at that thread's first piece, and later pieces find it as the last one left it.
using Task = void (*)(void *environment, int64_t begin, int64_t end, void *scratch);

/// What a buffer is allocated for.
enum class Use : int64_t {
  /// In a module for a GPU, whose other buffers are on the device: a temporary on the host.
  Host = -2,
  Temporary = -1,
  /// `Result + i` is expected to reach `setResult` as tensor i, and then needs no copy.
  Result = 0,
};

/// A write along an axis of a store. Its first `length` rows are in use, and `needed` will be.
/// Nothing is written to the first `unchanged`.
struct Growth {
  int64_t axis, length, unchanged, needed;
};

enum class Transfer : int64_t { ToDevice, ToHost, OnDevice };

/// Only `fail` may be called from a task. Whatever a call still holds when it returns is freed.
/// `origin` names the model's node, for the error message.
struct Services {
  /// Returns a buffer with one reference, aligned to 64 bytes. Fails the call if a size is
  /// negative, the product overflows or memory runs out. An empty buffer is not null.
  void *(*allocate)(Call *, const int64_t *sizes, int64_t rank, int64_t elementBytes, Use,
                    const char *origin);
  /// Both do nothing to a pointer that `allocate` did not return: an input or a weight.
  void (*retain)(Call *, void *buffer);
  void (*release)(Call *, void *buffer);
  /// Trades a reference to `buffer` for the only reference to one of at least the given sizes that
  /// starts with the same `keptBytes`. That is `buffer` itself when possible. Capacity doubles, so
  /// appending takes amortized constant time. Fails as `allocate` does.
  void *(*own)(Call *, void *buffer, int64_t keptBytes, const int64_t *sizes, int64_t rank,
               int64_t elementBytes, const char *origin);
  /// Runs `task` on [0, count) in the pieces [0, grain), [grain, 2 grain), ... and waits for them.
  /// A single piece runs on the calling thread. Fails the call if it cannot get the scratch.
  void (*parallel)(Call *, Task task, void *environment, int64_t count, int64_t grain,
                   int64_t scratchBytes);
  /// Fails the call. In `format`, {0} to {9} stand for `values`, and {{ for a brace. Of several
  /// failures, the first with the lowest `position` is reported, whatever the threads' timing.
  void (*fail)(Call *, int64_t position, const char *format, const int64_t *values);
  /// Trades a reference to `buffer` for result tensor `index`, counted as in Signature.h. Copies
  /// the data unless this was the only reference to a buffer allocated as a result.
  void (*setResult)(Call *, int64_t index, void *buffer, const int64_t *sizes);
  /// A number that no earlier use of this function, in any process, is likely to have given.
  uint64_t (*nonce)(Call *);
  /// Says that a kernel has just done this much. It took all the time since the last report.
  void (*report)(Call *, const char *origin, double operations, double bytes);

  // Only for a module for a GPU. There, the inputs and the weights are on the device too.

  /// A transfer to the host waits for all launches, and fails the call if one of them has failed.
  void (*transfer)(Call *, void *to, const void *from, int64_t bytes, Transfer);
  /// Starts a kernel of DeviceCode.h, unless it has no blocks.
  void (*launch)(Call *, int64_t kernel, int64_t blocks, int64_t threads, int64_t *parameters,
                 int64_t parameterCount);

  /// As `own`, for a store of these `sizes` that is to be written along one axis. Sets the size of
  /// that axis to the capacity of the store that it returns.
  void *(*reserve)(Call *, void *store, int64_t *sizes, int64_t rank, int64_t elementBytes,
                   const Growth *, const char *origin);
};

/// An input tensor: dense, row-major and aligned to its element. The runtime has checked its
/// dtype, rank and static sizes against the signature.
struct Argument {
  const void *data;
  const int64_t *sizes;
};

/// Function `i` of a module is exported under this prefix followed by `i` in decimal.
inline constexpr const char *kEntryPrefix = "pliant_entry_";
using Entry = void (*)(Call *, const Argument *arguments);

} // namespace pliant::abi
