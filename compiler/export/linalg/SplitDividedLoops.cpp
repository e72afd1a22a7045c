//===- SplitDividedLoops.cpp - Two loops for an index that is divided -----===//
// Repeating, tiling and a scale for each block all divide an index. With a loop
// for the quotient and one for the remainder, they are plain broadcasts:
//
//   y[i] = x[i] * s[i / 32]    =>    y[b,r] = x[32 b + r] * s[b], reshaped
//
// Leaves: an axis whose size is not seen to be a multiple of the divisor.
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/Passes.h"
#include "compiler/ir/Queries.h"
#include "compiler/ir/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::exported {

namespace {
/// The sizes of the two axes that one becomes.
struct Split {
  unsigned axis;
  Value blocks, length;
};
} // namespace

/// Finds a load that divides an index of `formula`, and writes the sizes before the formula.
static std::optional<Split> findSplit(ir::GenerateOp formula) {
  SizeAnalysis sizes;
  const Sizes index = sizes.of(formula.getBody()->getArguments());
  auto isInside = [&](const Atom &atom) {
    return atom.handle &&
           formula->isAncestor(SizeAnalysis::valueOf(atom).getParentBlock()->getParentOp());
  };
  std::optional<Split> split;
  auto trySplit = [&](const Atom &atom) {
    if (atom.kind != Atom::Kind::FloorDiv)
      return false;
    const unsigned axis = llvm::find(index, atom.operands[0]) - index.begin();
    const Size &length = atom.operands[1];
    if (axis == index.size() || length.anyAtom(isInside) || !provablyAtMost(0, length))
      return false;
    const std::optional<Size> blocks = exactQuotient(sizes.of(formula.getSizes()[axis]), length);
    if (!blocks || *blocks == 1 || !provablyAtMost(0, *blocks))
      return false;
    OpBuilder builder(formula);
    const SizeWriter writer{builder, formula.getLoc()};
    split = {axis, writer.write(*blocks), writer.write(length)};
    return true;
  };
  formula.walk([&](ir::LoadOp load) {
    for (const Size &i : sizes.of(load.getIndex()))
      if (!split)
        i.anyAtom(trySplit);
  });
  return split;
}

static void applySplit(ir::GenerateOp formula, const Split &split) {
  const Location location = formula.getLoc();
  Block &body = *formula.getBody();
  const Value remainder = body.getArgument(split.axis);
  SmallVector<ir::FloorDivOp> quotients;
  SizeAnalysis sizes;
  formula.walk([&](ir::FloorDivOp op) {
    if (sizes.of(op.getDividend()) == sizes.of(remainder) &&
        sizes.of(op.getDivisor()) == sizes.of(split.length))
      quotients.push_back(op);
  });

  const Value block = body.insertArgument(split.axis, remainder.getType(), location);
  auto builder = OpBuilder::atBlockBegin(&body);
  constexpr auto kFits = arith::IntegerOverflowFlags::nsw;
  const Value start = arith::MulIOp::create(builder, location, block, split.length, kFits);
  auto whole = arith::AddIOp::create(builder, location, start, remainder, kFits);
  Value(remainder).replaceAllUsesExcept(whole, whole);
  for (ir::FloorDivOp quotient : quotients)
    quotient.replaceAllUsesWith(block);

  const SmallVector<Value> before(formula.getSizes());
  SmallVector<Value> after = before;
  after[split.axis] = split.length;
  after.insert(after.begin() + split.axis, split.blocks);
  formula.getSizesMutable().assign(after);
  const auto shape = llvm::map_to_vector(
      after, [](Value size) { return getConstantIntValue(size).value_or(ShapedType::kDynamic); });
  builder.setInsertionPointAfter(formula);
  for (Value result : formula.getResults()) {
    auto merged = ir::ReshapeOp::create(builder, location, result.getType(), result, before);
    result.replaceAllUsesExcept(merged, merged);
    result.setType(merged.getType().clone(shape));
  }
}

void splitDividedLoops(Program &program) {
  for (ir::GenerateOp formula : formulasOf(*program.module))
    for (size_t left = 2 * formula.getSizes().size(); left > 0; --left) {
      const std::optional<Split> split = findSplit(formula);
      if (!split)
        break;
      applySplit(formula, *split);
    }
}

} // namespace pliant::exported
