//===- SplitLoops.cpp - Take a division out of the inner loop -------------===//
// A vector of indices that are divided is a gather, although whole vectors share one
// quotient. So the last axis is cut in two, which moves no element:
//
//   y[j] = x[j] / s[j div 32]    =>    y[b,i] = x[32 b + i] / s[b]
//
// Expects: final layouts.
// Leaves:  a divisor that does not divide the axis, and formulas with folds.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Known.h"
#include "compiler/ir/Queries.h"
#include "compiler/transforms/Passes.h"

using namespace mlir;

namespace pliant {

namespace {

struct Split {
  Size blocks, length;
};

} // namespace

/// How to cut `axis`, so that no address divides its index by `length` any more.
static std::optional<Split> splitOf(ir::GenerateOp formula, int64_t axis, SizeAnalysis &sizes) {
  const Size index = sizes.of(formula.getBody()->getArgument(axis));
  const Size extent = sizes.of(formula.getSizes()[axis]);
  std::optional<Split> split;
  auto suits = [&](const Atom &atom) {
    if (atom.kind != Atom::Kind::FloorDiv || atom.operands[0] != index)
      return false;
    const Size &length = atom.operands[1];
    const std::optional<Size> blocks = exactQuotient(extent, length);
    if (blocks && blocks->range().lowest >= 0 && length.range().lowest >= 0)
      split = {*blocks, length};
    return split.has_value();
  };
  for (ir::LoadOp load : formula.getOps<ir::LoadOp>())
    if (sizes.addressOf(load.getTensor(), load.getIndex()).anyAtom(suits))
      break;
  return split;
}

/// Gives `formula` one more index after `axis`, and one more size.
static void splitIndex(ir::GenerateOp formula, int64_t axis, const Split &split, Builder &builder) {
  const Value blocks = builder.valueOf(split.blocks), length = builder.valueOf(split.length);
  Block *body = formula.getBody();
  const Location location = formula.getLoc();
  Value whole = body->getArgument(axis);
  const Value block = body->insertArgument(axis + 1, whole.getType(), location);
  const Value within = body->insertArgument(axis + 2, whole.getType(), location);
  for (ir::FloorDivOp division : formula.getOps<ir::FloorDivOp>())
    if (builder.sizes.of(division) == floorDiv(builder.sizes.of(whole), split.length))
      division.replaceAllUsesWith(block);

  OpBuilder ops = OpBuilder::atBlockBegin(body);
  constexpr auto kFits = arith::IntegerOverflowFlags::nsw;
  const Value first = arith::MulIOp::create(ops, location, block, length, kFits);
  whole.replaceAllUsesWith(arith::AddIOp::create(ops, location, first, within, kFits));
  body->eraseArgument(axis);
  formula.getSizesMutable().slice(axis, 1).assign({blocks, length});
}

/// Readers find the same addresses as before, since the quotient cancels in them.
static void splitResult(Value result, int64_t axis, const Split &split, ValueRange oldSizes) {
  auto formula = result.getDefiningOp<ir::GenerateOp>();
  const auto oldType = cast<RankedTensorType>(result.getType());
  SmallVector<int64_t> shape(oldType.getShape());
  shape[axis] = split.length.constant().value_or(ShapedType::kDynamic);
  shape.insert(shape.begin() + axis, split.blocks.constant().value_or(ShapedType::kDynamic));
  result.setType(oldType.clone(shape));

  OpBuilder ops(formula);
  const Value length = formula.getSizes()[axis + 1];
  for (OpOperand &use : llvm::make_early_inc_range(result.getUses())) {
    auto load = dyn_cast<ir::LoadOp>(use.getOwner());
    if (!load) {
      ops.setInsertionPointAfter(formula);
      use.set(ir::ReshapeOp::create(ops, formula.getLoc(), oldType, result, oldSizes));
      continue;
    }
    ops.setInsertionPoint(load);
    constexpr auto kFits = arith::IntegerOverflowFlags::nsw;
    const Value whole = load.getIndex()[axis];
    const Value block = ir::FloorDivOp::create(ops, load.getLoc(), whole.getType(), whole, length);
    const Value first = arith::MulIOp::create(ops, load.getLoc(), block, length, kFits);
    const Value within = arith::SubIOp::create(ops, load.getLoc(), whole, first, kFits);
    load.getIndexMutable().slice(axis, 1).assign({block, within});
  }
}

void splitLoops(Program &program, const Target &target) {
  if (target.gpu)
    return;
  for (ir::GenerateOp formula : formulasOf(*program.module)) {
    const SmallVector<int64_t> axes = spanningAxes(formula);
    if (axes.empty() || holdsFold(formula))
      continue;
    Builder builder(program, formula);
    const std::optional<Split> split = splitOf(formula, axes.back(), builder.sizes);
    if (!split)
      continue;
    const SmallVector<Value> oldSizes(formula.getSizes());
    splitIndex(formula, axes.back(), *split, builder);
    for (const Value result : formula.getResults())
      splitResult(result, axes.back(), *split, oldSizes);
  }
}

} // namespace pliant
