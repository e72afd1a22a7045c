//===- StoreBytesUnsigned.cpp - Store codes with the sign that tiles take -===//
// x86 multiplies an unsigned A, so SumCodes.cpp adds 128 to signed codes. The formula
// that makes them can add it for nothing, and the tiles then read them in place:
//
//   q = f(x);  y = contract(q + 128, w)    =>    q = f(x) + 128;  y = contract(q, w)
//
// Any other reader adds 128 again, which in a byte takes it away.
//
// Expects: fused formulas.
// Leaves:  codes that a window reads, for which that would be an op at each tap.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
#include "compiler/transforms/Passes.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pliant {

/// The byte that `value` adds 128 to, if it does.
static Value unflipped(Value value) {
  auto add = value.getDefiningOp<arith::AddIOp>();
  APInt bits;
  return add && matchPattern(add.getRhs(), m_ConstantInt(&bits)) && bits.isSignMask() ? add.getLhs()
                                                                                      : Value();
}

static Value flipped(Value byte, OpBuilder &builder) {
  const Value sign =
      arith::ConstantOp::create(builder, byte.getLoc(), builder.getI8IntegerAttr(-128));
  return arith::AddIOp::create(builder, byte.getLoc(), byte, sign);
}

/// Gives the users of `byte` what it was before it was flipped.
static void flipBack(Value byte) {
  for (OpOperand *use : llvm::to_vector(llvm::make_pointer_range(byte.getUses()))) {
    Operation *user = use->getOwner();
    OpBuilder builder(user);
    if (isa<arith::AddIOp>(user) && unflipped(user->getResult(0)) == byte) {
      user->getResult(0).replaceAllUsesWith(byte);
    } else if (auto padded = dyn_cast<arith::SelectOp>(user);
               padded && padded.getFalseValue() != byte) {
      padded.getFalseValueMutable().assign(flipped(padded.getFalseValue(), builder));
      flipBack(padded);
    } else {
      use->set(flipped(byte, builder));
    }
  }
}

void storeBytesUnsigned(Program &program) {
  for (ir::GenerateOp stage : formulasOf(*program.module)) {
    const std::optional<Contraction> contraction = contractionOf(stage);
    Value byte =
        contraction && contraction->a.getType().isInteger(8) ? unflipped(contraction->a) : Value();
    if (auto padded = byte ? byte.getDefiningOp<arith::SelectOp>() : nullptr)
      byte = padded.getTrueValue();
    auto load = byte ? byte.getDefiningOp<ir::LoadOp>() : nullptr;
    auto producer = load ? load.getTensor().getDefiningOp<ir::GenerateOp>() : nullptr;
    auto canFlipBack = [](Operation *user) {
      return isa<ir::LoadOp>(user) && !isa<ir::ReduceOp>(user->getParentOp());
    };
    if (!producer || producer.getNumResults() != 1 ||
        !llvm::all_of(producer->getUsers(), canFlipBack))
      continue;
    Operation *yield = &producer.getBody()->back();
    OpBuilder builder(yield);
    yield->setOperand(0, flipped(yield->getOperand(0), builder));
    for (Operation *reader : producer->getUsers())
      flipBack(reader->getResult(0));
  }
}

} // namespace pliant
