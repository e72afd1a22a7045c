//===- HoistScales.cpp - Scale a product's sums, and not its factors ------===//
// Exporters scale attention's queries and keys before they multiply them. That
// copies a whole cache of keys in order to score one token:
//
//   t[j,d] = k[j,d] * 0.35;  s[i,j] = sum_d q[i,d] t[j,d]
//     =>   s[i,j] = 0.35 * sum_d q[i,d] k[j,d]
//
// Expects: views inlined, and scaled weights folded.
// Leaves:  a scale that is far from 1, as it may be there to keep a sum in range.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
#include "compiler/transforms/Inline.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pliant {

static constexpr double kGreatestScale = 256;

/// Which operand of `product` is a constant near 1, if the other is an element of a tensor.
static std::optional<unsigned> scaleOf(arith::MulFOp product) {
  for (unsigned side : {0, 1}) {
    APFloat scale(0.0);
    if (!matchPattern(product->getOperand(side), m_ConstantFloat(&scale)) ||
        !product->getOperand(1 - side).getDefiningOp<ir::LoadOp>())
      continue;
    double magnitude = std::abs(scale.convertToDouble());
    if (magnitude <= kGreatestScale && magnitude >= 1 / kGreatestScale)
      return side;
  }
  return std::nullopt;
}

static void hoistScale(Value factor, ir::ReduceOp sum) {
  auto load = factor.getDefiningOp<ir::LoadOp>();
  auto producer = load ? load.getTensor().getDefiningOp<ir::GenerateOp>() : nullptr;
  if (!producer || producer.getNumResults() != 1 || !producer->hasOneUse() || !load->hasOneUse() ||
      load.getGuard() || !llvm::hasSingleElement(producer.getOps<ir::LoadOp>()) ||
      holds<ir::ReduceOp, ir::CheckOp>(producer))
    return;
  auto scaled = producer.getBody()->back().getOperand(0).getDefiningOp<arith::MulFOp>();
  std::optional<unsigned> side = scaled ? scaleOf(scaled) : std::nullopt;
  if (!side || scaled->getParentOp() != producer)
    return;

  Operation *product = computeAt(producer, load).getDefiningOp();
  load.replaceAllUsesWith(product->getOperand(1 - *side));
  load.erase();
  product->moveAfter(sum);
  sum.getResult(0).replaceAllUsesWith(product->getResult(0));
  product->setOperand(1 - *side, sum.getResult(0));
}

void hoistScales(Program &program) {
  for (ir::GenerateOp stage : formulasOf(*program.module))
    if (std::optional<Contraction> contraction = Contraction::match(stage))
      for (Value factor : {contraction->a, contraction->b})
        hoistScale(factor, contraction->sum);
}

} // namespace pliant
