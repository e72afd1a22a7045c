//===- WeightLayout.h - Where the weights go in a module's file -----------===//
#pragma once

#include "compiler/ir/Weights.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/raw_ostream.h"

namespace pliant {

/// Holds only the weights that the code reads.
class WeightLayout {
public:
  explicit WeightLayout(const WeightTable &table) : table(table) {}

  /// Makes room for the weight when it is first asked for.
  uint64_t offsetOf(int64_t id);
  uint64_t bytes() const { return end; }
  void write(llvm::raw_ostream &stream) const;

private:
  const WeightTable &table;
  llvm::MapVector<int64_t, uint64_t> offsets;
  uint64_t end = 0;
};

} // namespace pliant
