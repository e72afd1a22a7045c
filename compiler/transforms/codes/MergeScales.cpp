//===- MergeScales.cpp - Decode a sum and encode it again in one step -----===//
// Fusion leaves an exact sum of codes followed by its scale, a bias and the next
// tensor's scale. Where those are constants, they become one multiply-add:
//
//   (sum * s[j] + bias[j]) / t    =>    fma(sum, (s / t)[j], (bias / t)[j])
//
// Expects: fused formulas, in which SumCodes.cpp has marked the products whose rounding
//          is free.
// Leaves:  a divisor that is no plain constant of a moderate size.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/ir/Queries.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Restatement.h"

#include "mlir/IR/Matchers.h"

namespace pliant {

namespace arith = mlir::arith;
using mlir::Value;

/// Whether `value` is the same in every call, and differs along one axis of `stage` at the most.
static bool isChannelConstant(Value value, ir::GenerateOp stage) {
  int axes = 0;
  return llvm::all_of(sourcesOf(value, stage), [&](Value source) {
    if (!stage->isAncestor(source.getParentBlock()->getParentOp()))
      return isMadeOfWeights(source);
    auto index = mlir::dyn_cast<mlir::BlockArgument>(source);
    return !index || (index.getOwner() == stage.getBody() && ++axes == 1 &&
                      isMadeOfWeights(stage.getSizes()[index.getArgNumber()]));
  });
}

/// Dividing the scale and the bias by it neither overflows nor loses them.
static bool isModerate(Value divisor) {
  llvm::APFloat value(0.0);
  return mlir::matchPattern(divisor, mlir::m_ConstantFloat(&value)) &&
         std::abs(llvm::ilogb(value)) <= 40 && value.isNormal();
}

/// The only user of `value`, if that is a `Kind`.
template <typename Kind>
static Kind soleUserOf(Value value) {
  return value.hasOneUse() ? mlir::dyn_cast<Kind>(*value.user_begin()) : nullptr;
}

static void mergeScales(arith::MulFOp scaled, ir::GenerateOp stage, Program &program) {
  const Value scale = scaled.getRhs();
  if (!isChannelConstant(scale, stage))
    return;
  Value last = scaled, bias, divisor;
  if (auto add = soleUserOf<arith::AddFOp>(last))
    if (Value other = add->getOperand(add.getLhs() == last); isChannelConstant(other, stage))
      std::tie(last, bias) = std::pair(add, other);
  if (auto quotient = soleUserOf<arith::DivFOp>(last); quotient && isModerate(quotient.getRhs()))
    std::tie(last, divisor) = std::pair(quotient, quotient.getRhs());

  Builder builder(program, stage);
  auto hoisted = [&](Value value) {
    return Hoisted(stage, value,
                   [&](Restatement &at) { return divisor ? at(value) / at(divisor) : at(value); });
  };
  const Hoisted factor = hoisted(scale);
  const std::optional<Hoisted> offset = bias ? std::optional(hoisted(bias)) : std::nullopt;
  const Builder::Inside inside(stage.getBody(), Builder::Inside::Kernel);
  builder.ops.setInsertionPointAfterValue(last);
  const Scalar sum(scaled.getLhs(), DType::F32);
  last.replaceAllUsesWith(
      (offset ? fma(sum, factor.read(), offset->read()) : sum * factor.read()).value());
}

void mergeScales(Program &program) {
  for (ir::GenerateOp stage : formulasOf(*program.module))
    for (arith::MulFOp product : llvm::to_vector(stage.getOps<arith::MulFOp>()))
      if (product.getFastmath() == arith::FastMathFlags::reassoc)
        mergeScales(product, stage, program);
}

} // namespace pliant
