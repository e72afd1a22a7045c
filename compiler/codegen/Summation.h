//===- Summation.h - Sums whose error does not grow with their length -----===//
// Terms are added as usual, but only for a few steps at a time. Then the partial
// sum is carried into a total, and starts again from what that addition lost:
//
//   next = total + partial;   partial = partial - (next - total);   total = next
//
// That is Kahan's summation of short sums. It costs a count in each step, and works
// alike on scalars and vectors, of any float type.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/Code.h"
#include "compiler/ir/Ops.h"

namespace pliant {

/// Wraps the running values of a fold in the state that its loops carry.
class Summation {
public:
  /// If `stepsPerCarry` is 0, the state is just the running values.
  Summation(Code &code, ir::ReduceOp reduce, int64_t stepsPerCarry);

  Registers start(const Registers &running) const;
  /// `step` gives the next running values.
  Registers advance(const Registers &state,
                    llvm::function_ref<Registers(const Registers &)> step) const;
  Registers finish(const Registers &state) const;

private:
  Registers carry(Registers state) const;

  Code &code;
  size_t runningCount;
  int64_t stepsPerCarry;
  /// Which running values are long sums. If any are, the state goes on with a total for each, and
  /// ends with the steps that are left until the next carry.
  llvm::SmallVector<size_t> sums;
};

} // namespace pliant
