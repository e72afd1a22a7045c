//===- ExpandMath.cpp - Mathematical functions become formulas ------------===//
// The C library would take one lane at a time, and a GPU has none. So each of its
// functions is replaced with the arithmetic of Functions.h.
//
// Leaves: a call of the library for the rare arguments that a formula cannot take,
//         as the first choice of a select.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/ir/Queries.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/math/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringMap.h"

namespace pliant {

static Scalar expansionOf(mlir::Operation *op) {
  namespace f = functions;
  static const llvm::StringMap<Scalar (*)(Scalar)> kUnary{
      {"exp", f::exp},     {"expm1", f::expm1}, {"log", f::log},    {"log1p", f::log1p},
      {"cbrt", f::cbrt},   {"erf", f::erf},     {"erfc", f::erfc},  {"sin", f::sin},
      {"cos", f::cos},     {"tan", f::tan},     {"asin", f::asin},  {"acos", f::acos},
      {"atan", f::atan},   {"sinh", f::sinh},   {"cosh", f::cosh},  {"tanh", f::tanh},
      {"asinh", f::asinh}, {"acosh", f::acosh}, {"atanh", f::atanh}};
  static const llvm::StringMap<Scalar (*)(Scalar, Scalar)> kBinary{
      {"powf", f::pow}, {"atan2", f::atan2}, {"remf", f::fmod}};

  const llvm::StringRef name = op->getName().stripDialect();
  auto operand = [&](unsigned number) {
    return Scalar(op->getOperand(number), dtypeOf(op->getResult(0).getType()));
  };
  return op->getNumOperands() == 1 ? kUnary.at(name)(operand(0))
                                   : kBinary.at(name)(operand(0), operand(1));
}

bool fallsBackOnLibrary(mlir::Operation *op) {
  namespace math = mlir::math;
  return mlir::isa<math::SinOp, math::CosOp, math::TanOp, mlir::arith::RemFOp>(op);
}

void expandMath(Program &program) {
  Ops calls;
  program.module->walk([&](mlir::Operation *op) {
    if (needsLibrary(op))
      calls.push_back(op);
  });
  for (mlir::Operation *op : calls) {
    Builder builder(program, op->getBlock());
    builder.ops.setInsertionPoint(op);
    op->getResult(0).replaceAllUsesWith(expansionOf(op).value());
    op->erase();
  }
}

} // namespace pliant
