//===- MoveScales.cpp - Scale a product's left factor, not its right ------===//
// Exporters scale attention's queries and keys before they multiply them. That
// copies a whole cache of keys in order to score one token. The left factor can
// be scaled while it is made ready for the tiles:
//
//   t[j,d] = k[j,d] * 0.35;  s[i,j] = sum_d q[i,d] t[j,d]
//     =>   s[i,j] = sum_d (q[i,d] * 0.35) k[j,d]
//
// Each term keeps its size, so no sum overflows that would not have.
//
// Expects: views inlined, and scaled weights folded.
// Leaves:  a scale above 1, which could make the other factor overflow, and a tiny
//          one, which could make it vanish.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
#include "compiler/transforms/Inline.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pliant {

/// The least normal f32 still has 16 bits after this.
static constexpr double kLeastScale = 0x1p-8;

/// Which operand of `product` is a scale that may move, if the other is an element of a tensor.
static std::optional<unsigned> scaleOf(arith::MulFOp product) {
  for (unsigned side : {0, 1}) {
    APFloat scale(0.0);
    if (!matchPattern(product->getOperand(side), m_ConstantFloat(&scale)) ||
        !product->getOperand(1 - side).getDefiningOp<ir::LoadOp>())
      continue;
    double magnitude = std::abs(scale.convertToDouble());
    if (magnitude >= kLeastScale && magnitude <= 1)
      return side;
  }
  return std::nullopt;
}

static void moveScale(const Contraction &contraction) {
  auto load = contraction.b.getDefiningOp<ir::LoadOp>();
  auto producer = load ? load.getTensor().getDefiningOp<ir::GenerateOp>() : nullptr;
  if (!producer || producer.getNumResults() != 1 || !producer->hasOneUse() || !load->hasOneUse() ||
      load.getGuard() || !llvm::hasSingleElement(producer.getOps<ir::LoadOp>()) ||
      holdsFold(producer) || holds<ir::CheckOp>(producer))
    return;
  auto scaled = producer.getBody()->back().getOperand(0).getDefiningOp<arith::MulFOp>();
  std::optional<unsigned> side = scaled ? scaleOf(scaled) : std::nullopt;
  if (!side || scaled->getParentOp() != producer)
    return;

  Operation *factors = *load->user_begin(), *product = computeAt(producer, load).getDefiningOp();
  factors->setOperand(0, product->getResult(0));
  load.replaceAllUsesWith(product->getOperand(1 - *side));
  load.erase();
  product->moveBefore(factors);
  product->setOperand(1 - *side, contraction.a);
}

void moveScales(Program &program, const Target &target) {
  // A GPU would compute the left factor again for every tile of columns.
  if (target.gpu)
    return;
  for (ir::GenerateOp stage : formulasOf(*program.module))
    if (std::optional<Contraction> contraction = contractionOf(stage))
      moveScale(*contraction);
}

} // namespace pliant
