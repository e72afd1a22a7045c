//===- ChooseFormats.h - How many bits each weight gets -------------------===//
#pragma once

#include "compiler/transforms/codes/WeightFormat.h"

#include "llvm/ADT/ArrayRef.h"

namespace pliant {

/// How one function reads a weight.
struct WeightUse {
  int64_t weight;
  llvm::ArrayRef<int64_t> shape;
  /// The axis that a product sums over, or along which a table's vectors lie.
  int64_t axis;
  bool isFactor, isTable;
};

/// The format for each of `uses`: `wanted`, but wider for the few that a language model needs so.
llvm::SmallVector<WeightFormat> chooseFormats(llvm::ArrayRef<WeightUse> uses, WeightFormat wanted);

} // namespace pliant
