//===- Formulas.cpp - Formulas as views and linalg ops --------------------===//
// Each formula becomes the most specific thing that says it: a fill, a view, a
// concatenation, a transpose or a broadcast, a named op, and else a generic.
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/Formulas.h"
#include "compiler/export/linalg/Generic.h"
#include "compiler/export/linalg/Moves.h"
#include "compiler/export/linalg/NamedOps.h"
#include "compiler/ir/Queries.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::exported {

SmallVector<Operation *> checksIn(Block &block) {
  return llvm::filter_to_vector(llvm::make_pointer_range(block), holds<ir::CheckOp>);
}

SmallVector<Shaped> writeElements(const Nest &nest, ValueRange elements, TypeRange stored,
                                  ArrayRef<Operation *> checks) {
  const bool isEmpty = product(nest.shape()) == 0;
  if (!isEmpty && checks.empty() && elements.size() == 1)
    if (const std::optional<Shaped> moved = writeMove(nest, elements[0], stored[0]))
      return {*moved};
  const SmallVector<Shaped> room = llvm::map_to_vector(
      stored, [&](Type type) { return empty(nest.writer, nest.shape(), type); });
  return isEmpty ? room : writeGeneric(nest, room, /*running=*/{}, elements, checks);
}

ir::ReduceOp soleFoldOf(ir::GenerateOp formula) {
  const ValueRange elements = formula.getBody()->back().getOperands();
  auto fold = elements.front().getDefiningOp<ir::ReduceOp>();
  if (!fold || fold->getParentOp() != formula || !llvm::equal(elements, fold.getResults()) ||
      !llvm::equal(llvm::map_range(formula.getResults(), elementTypeOf), fold.getResultTypes()))
    return {};
  auto isInside = [&](Value size) { return size.getParentBlock() == formula.getBody(); };
  auto isOwn = [&](Operation *check) { return check == fold; };
  return llvm::none_of(fold.getSizes(), isInside) &&
                 llvm::all_of(checksIn(*formula.getBody()), isOwn)
             ? fold
             : nullptr;
}

static SmallVector<Shaped> writeFold(const Nest &outer, ir::ReduceOp fold) {
  Nest nest = outer;
  const Sizes extents = nest.writer.sizesOf(fold.getSizes());
  nest.addLoops(fold.getIndex(), extents, /*areReductions=*/true);
  // A named op may want its output in another shape, and a fill can have any.
  auto startAs = [&](Value initial, ArrayRef<Size> shape) {
    if (outer.isInvariant(initial))
      return fill(nest.writer, shape, nest.writer[initial]);
    return reshape(nest.writer, writeElements(outer, initial, initial.getType(), {}).front(),
                   shape);
  };
  const bool hasTrips = product(extents) * product(nest.shape()) != 0;
  if (hasTrips && !holds<ir::CheckOp>(fold))
    if (const std::optional<Shaped> named = writeNamedOp(
            nest, fold, [&](ArrayRef<Size> shape) { return startAs(fold.getInitial()[0], shape); }))
      return {reshape(nest.writer, *named, nest.shape())};

  const SmallVector<Shaped> starts = llvm::map_to_vector(
      fold.getInitial(), [&](Value initial) { return startAs(initial, nest.shape()); });
  Block &body = *fold.getBody();
  return hasTrips ? writeGeneric(nest, starts, fold.getRunning(), body.back().getOperands(),
                                 checksIn(body))
                  : starts;
}

void writeFormula(Writer &writer, ir::GenerateOp formula) {
  Block &body = *formula.getBody();
  Nest nest(writer, formula);
  nest.addLoops(body.getArguments(), writer.sizesOf(formula.getSizes()));
  const ir::ReduceOp fold = soleFoldOf(formula);
  Values results, elements;
  for (auto [result, element] : llvm::zip_equal(formula.getResults(), body.back().getOperands()))
    if (!result.use_empty() || fold) {
      results.push_back(result);
      elements.push_back(element);
    }
  const SmallVector<Shaped> tensors =
      fold ? writeFold(nest, fold)
           : writeElements(nest, elements, llvm::map_to_vector(results, elementTypeOf),
                           checksIn(body));
  writer.bind(results, llvm::map_to_vector(tensors, std::mem_fn(&Shaped::value)));
}

} // namespace pliant::exported
