//===- FirstSizes.h - The dynamic sizes of state that was never set -------===//
#pragma once

#include "compiler/ir/SizeAnalysis.h"

namespace pliant {

/// A dynamic size of any input.
struct OpenSize {
  const Atom *symbol;
  std::string label;
  bool isOfState;
  /// Whether the tied output has another size there, and whether the model makes it from this one.
  bool changes, isLengthened;
  /// To be set, as `abi::Tie` has them.
  int64_t &first, &group;
};

/// A size of state is that of another input where a check of `function`, or failing that a name,
/// says so. What else changes from call to call starts as 0.
void chooseFirstSizes(llvm::ArrayRef<OpenSize> all, mlir::Operation *function, SizeAnalysis &sizes);

} // namespace pliant
