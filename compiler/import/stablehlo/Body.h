//===- Body.h - The regions that combine elements -------------------------===//
#pragma once

#include "compiler/import/mlir/Node.h"

namespace pliant::text::hlo {

/// The region of a reduction or a scatter: it takes the running values and then the next ones.
class Combining {
public:
  Combining(const Node &node, mlir::Region &region);

  /// How many operands are combined side by side.
  int64_t count() const { return region.getNumArguments() / 2; }
  /// The parts of `count` operands from `first` on, in the region's types, which may be wider.
  Tensors operands(int64_t first) const;
  /// The same for operands of one element.
  Scalars elements(int64_t first) const;
  Scalars operator()(const Scalars &running, const Scalars &next) const;

private:
  const Node &node;
  mlir::Region &region;
};

/// Evaluates a region that takes two elements of each operand in turn, and gives a bool.
Scalar holds(const Node &node, mlir::Region &region, const Scalars &left, const Scalars &right);

} // namespace pliant::text::hlo
