//===- Values.h - Values as text: parse, print and compare ----------------===//
// The spelling is that of iree-run-module, with two additions: semicolons
// between the tensors of a sequence, and "none" for an absent optional.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/abi/Signature.h"
#include "tools/pliant/Array.h"

namespace pliant::cli {

/// Whether `text` starts as a value does, and so not with NAME=.
bool startsWithValue(llvm::StringRef text);

/// An integer type with no sign of its own takes the sign of `port`.
Datum parseValue(llvm::StringRef text, const ValueSignature &port);

/// Leaves out all but the first 1,024 numbers of each tensor.
std::string printValue(const Datum &);

/// How `got` differs from `want`, if by more than the tolerance of its type.
std::optional<std::string> describeMismatch(const Datum &got, const Datum &want);

} // namespace pliant::cli
