//===- Marshal.h - Between a caller's values and a function's tensors -----===//
// Generated code sees only dense tensors: see runtime/abi/Signature.h.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/abi/Signature.h"
#include "runtime/execution/Call.h"

namespace pliant::runtime {

/// Where a call finds its state.
struct StateBinding {
  const abi::Ties &ties;
  /// By `Tie::number`.
  std::span<Slot> slots;
  /// On the host.
  std::string_view weights;
  /// If not, state is returned as any other output.
  bool isKept;
};

/// Checks `inputs` against the signature, and sets up the call's arguments and results.
void prepareCall(Call &, const FunctionSignature &, std::span<Value *const> inputs,
                 const StateBinding * = nullptr);

/// Turns the results of a finished call into one new value for each output that is returned.
void collectOutputs(Call &, const FunctionSignature &, std::span<Value *> outputs);

/// Checks `tensor` against `port`, and copies it.
Store storeOf(Call &, const Value &tensor, const ValueSignature &port, int64_t axis);
/// What state of these sizes holds before it is set.
Store firstValueOf(Call &, DType, Sizes, const abi::Tie &, std::string_view weights);

} // namespace pliant::runtime
