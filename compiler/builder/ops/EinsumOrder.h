//===- EinsumOrder.h - In which order to multiply several tensors ---------===//
// In `ij,jk,k->i`, starting with the vector takes n^2 steps, and starting with
// the two matrices n^3. The cost of one product is that of its nest of loops.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/sizes/Size.h"

#include <bitset>

namespace pliant {

/// Loops by their number. There is room for each letter and each axis of an ellipsis.
using LoopSet = std::bitset<128>;

/// A product of two operands, which takes the place of the left one.
struct OperandPair {
  size_t left, right;
  /// Those that it runs, and those of them that its result has.
  LoopSet loops, kept;
};
using Order = llvm::SmallVector<OperandPair, 4>;

/// The best order for middling dynamic sizes, and then a few that are much better where one of
/// them is small or large. Each leaves its result in the place of the first operand.
llvm::SmallVector<Order, 1> goodOrders(llvm::ArrayRef<LoopSet> operands, const LoopSet &result,
                                       llvm::ArrayRef<Size> extents);

} // namespace pliant
