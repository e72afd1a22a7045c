//===- Ties.h - Check and number the state of a module's file -------------===//
#pragma once

#include "runtime/abi/Signature.h"
#include "runtime/abi/State.h"

namespace pliant::runtime {

/// Leaves one of `ties` for each signature, with the state numbered in the order of its first
/// inputs. Throws an Error if they do not fit.
void numberState(std::vector<abi::Ties> &ties, const std::vector<FunctionSignature> &signatures);

} // namespace pliant::runtime
