//===- PadWindows.cpp - Let a large window read a padded copy -------------===//
// Each tap of a window over padding has a guard. With many taps it is cheaper to
// store the padding once:
//
//   y[i] = sum_k (x[i+k-3] if inside, else 0) w[k]
//     =>   p[j] = x[j-3] if inside, else 0;   y[i] = sum_k p[i+k] w[k]
//
// Expects: final layouts.
// Ensures: the last tap of such a window slides along an axis that does not get
//          the vector, if one does, so that neighbours can share their loads.
// Leaves:  contractions, and padding that lies within the tensor.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Known.h"
#include "compiler/ir/Queries.h"
#include "compiler/target/LoopCosts.h"
#include "compiler/transforms/Layout.h"
#include "compiler/transforms/Passes.h"

using namespace mlir;

namespace pliant {

/// Whether `condition` says nothing but that `index` is within `shape`.
static bool onlyTestsBounds(Value condition, const Index &index, const Shape &shape,
                            SizeAnalysis &sizes) {
  if (auto both = condition.getDefiningOp<arith::AndIOp>())
    return onlyTestsBounds(both.getLhs(), index, shape, sizes) &&
           onlyTestsBounds(both.getRhs(), index, shape, sizes);
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || !compare.getLhs().getType().isInteger(64))
    return false;
  const Size left = sizes.of(compare.getLhs()), right = sizes.of(compare.getRhs());
  return llvm::any_of(llvm::zip_equal(index, shape), [&](const auto &axis) {
    const auto &[i, size] = axis;
    using enum arith::CmpIPredicate;
    return (compare.getPredicate() == sle && left == 0 && right == i) ||
           (compare.getPredicate() == sge && left == i && right == 0) ||
           (compare.getPredicate() == slt && left == i && right == size);
  });
}

namespace {

/// The positions that are read along one axis.
struct Reach {
  Size first, length;
};

} // namespace

/// Nothing unless `position` only goes up with each index of the window and its stage.
static std::optional<Reach> reachOf(const Size &position, ir::ReduceOp window,
                                    SizeAnalysis &sizes) {
  Reach reach{position, 1};
  for (Operation *op : {window->getParentOp(), window.getOperation()})
    for (auto [index, extent] : llvm::zip(op->getRegion(0).getArguments(), extentsOf(op))) {
      const Size i = sizes.of(index);
      const std::optional<Size> step = position.coefficientOf(*i.atom());
      if (!step || step->constant() < 0)
        return std::nullopt;
      reach = {reach.first - *step * i, reach.length + *step * (sizes.of(extent) - 1)};
    }
  return reach.first.constant() ? std::optional(reach) : std::nullopt;
}

static bool padRead(ir::LoadOp load, ir::ReduceOp window, Program &program) {
  auto stage = cast<ir::GenerateOp>(window->getParentOp());
  auto select = load->hasOneUse() ? dyn_cast<arith::SelectOp>(*load->user_begin()) : nullptr;
  if (!select || select.getCondition() != load.getGuard() || select.getTrueValue() != load ||
      stage->isAncestor(select.getFalseValue().getParentBlock()->getParentOp()))
    return false;
  Builder builder(program, stage);
  const Tensor x(load.getTensor(), dtypeOf(elementTypeOf(load.getTensor())));
  const Scalar padding(select.getFalseValue(), x.dtype());
  const Index index = builder.sizes.of(load.getIndex());
  if (!onlyTestsBounds(load.getGuard(), index, x.shape(), builder.sizes))
    return false;
  // The copy has to hold the padding exactly.
  if (const Type stored = elementTypeOf(x.value());
      stored != load.getType() && !isRoundedTo(padding.value(), stored))
    return false;
  Shape shape;
  Index offsets;
  for (const Size &position : index) {
    const std::optional<Reach> reach = reachOf(position, window, builder.sizes);
    if (!reach)
      return false;
    shape.push_back(max(reach->length, 0));
    offsets.push_back(reach->first);
  }

  const Tensor padded =
      generateKernel(shape, [&](Index i) {
        Scalar inside = true;
        for (auto [at, offset, size, own] : llvm::zip(i, offsets, x.shape(), shape)) {
          at = at + offset;
          if (offset != 0 || own != size)
            inside = inside & inBounds(at, size);
        }
        return Scalars{x.atIf(inside, i, padding)};
      }).front();
  const Builder::Inside inside(window.getBody(), Builder::Inside::Kernel);
  builder.ops.setInsertionPoint(select);
  Index shifted;
  for (auto [position, offset] : llvm::zip_equal(index, offsets))
    shifted.push_back(position - offset);
  select.replaceAllUsesWith(padded.at(shifted).value());
  return true;
}

/// Puts last the tap that slides along the last axis but one of what `load` reads.
static void orderTaps(ir::ReduceOp window, ir::LoadOp load) {
  const ValueRange place = load.getIndex();
  if (place.size() < 2 || combinersOf(window).empty())
    return;
  for (BlockArgument tap : window.getIndex())
    if (dependsOn(place[place.size() - 2], tap, window))
      return permuteLoops(window, withLast(window.getSizes().size(), tap.getArgNumber()));
}

void padWindows(Program &program, const Target &target) {
  if (target.gpu)
    return;
  for (ir::GenerateOp stage : formulasOf(*program.module))
    for (ir::ReduceOp window : stage.getOps<ir::ReduceOp>()) {
      if (SizeAnalysis sizes;
          product(sizes.of(window.getSizes())).constant() < costs::kFewestPaddedTaps)
        continue;
      for (ir::LoadOp load : llvm::to_vector(window.getOps<ir::LoadOp>()))
        if (padRead(load, window, program))
          orderTaps(window, load);
    }
}

} // namespace pliant
