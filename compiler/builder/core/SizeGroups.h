//===- SizeGroups.h - The sizes that a function's checks want equal -------===//
#pragma once

#include "compiler/ir/SizeAnalysis.h"

#include "llvm/ADT/IntEqClasses.h"

namespace pliant {

/// Symbols that a check compares for equality are in one group, as are those that are broadcast
/// against each other. Making them equal gets a call past those checks.
class SizeGroups {
public:
  SizeGroups(mlir::Operation *function, SizeAnalysis &sizes);

  void join(const Atom *a, const Atom *b);
  /// A number that only the symbol's group has, until the next `join`.
  int64_t of(const Atom *symbol) const;

private:
  void addCondition(mlir::Value condition, SizeAnalysis &sizes);

  llvm::IntEqClasses classes;
  unsigned count = 0;
  llvm::DenseSet<mlir::Value> seen;
};

} // namespace pliant
