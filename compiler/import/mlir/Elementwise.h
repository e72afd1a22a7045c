//===- Elementwise.h - From a formula for one element to a row ------------===//
// Narrow types are widened before a formula sees them, and what it gives is
// converted to the declared type of the result.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/mlir/OpTable.h"

namespace pliant::text {

using Numbers = llvm::ArrayRef<Number>;

struct Formula {
  /// How many operands it takes.
  int64_t arity;
  std::function<Elements(const Node &, Numbers)> compute;
};

// The plain functions of the builder as formulas. The first two refuse complex operands.
Formula real(Scalar (*function)(Scalar));
Formula real(Scalar (*function)(Scalar, Scalar));
Formula complex(Number (*function)(const Number &));
Formula complex(Number (*function)(const Number &, const Number &));
/// The real operand that `x` must be.
Scalar realOf(const Number &x);

/// How a formula reads its integer operands.
enum class Reading : uint8_t {
  AsDeclared,
  /// Both also turn a bool into a byte, of which the result keeps the lowest bit.
  Signed,
  Unsigned,
  /// Narrow types are not widened.
  Raw,
};

enum class Shapes : uint8_t {
  /// Apart from operands of rank 0.
  Equal,
  /// NumPy's rule, or else the attribute `broadcast_dimensions`.
  Broadcast,
};

Op elementwise(const std::string &name, Formula formula, Reading reading = Reading::AsDeclared,
               Shapes shapes = Shapes::Equal);

/// In a dtype that has arithmetic.
Scalar widened(Scalar x);
Scalar readAs(Scalar x, Reading reading);

// The formulas that StableHLO and the upstream dialects share.
Elements choose(const Node &node, Numbers x);
Elements convert(const Node &node, Numbers x);
/// Needs `Reading::Unsigned`.
Elements countLeadingZeros(const Node &node, Numbers x);

} // namespace pliant::text
