//===- Marshal.h - Between a caller's values and a function's tensors -----===//
// Generated code sees only dense tensors: see runtime/abi/Signature.h.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/abi/Signature.h"
#include "runtime/execution/Call.h"

namespace pliant::runtime {

/// Checks `inputs` against the signature, and sets up the call's arguments and results.
void prepareCall(Call &, const FunctionSignature &, std::span<Value *const> inputs);

/// Turns the results of a finished call into one new value for each output.
void collectOutputs(Call &, const FunctionSignature &, std::span<Value *> outputs);

} // namespace pliant::runtime
