//===- Formulas.cpp - Formulas as views and linalg ops --------------------===//
// Each formula becomes the most specific thing that says it: a fill, a view, a
// concatenation, a transpose or a broadcast, a named op, and else a generic.
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/Formulas.h"
#include "compiler/export/linalg/Generic.h"
#include "compiler/export/linalg/NamedOps.h"
#include "compiler/ir/Queries.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::exported {

SmallVector<Operation *> checksIn(Block &block) {
  return llvm::filter_to_vector(llvm::make_pointer_range(block), holds<ir::CheckOp>);
}

//===----------------------------------------------------------------------===//
// Formulas that only move elements
//===----------------------------------------------------------------------===//

namespace {

/// What a part of a result holds: a scalar for all its elements, or what some loops read.
struct Source {
  Nest nest;
  Value scalar;
  std::optional<Read> read;
};

} // namespace

/// `read` is what `element` is, if it is one.
static std::optional<Source> sourceOf(const Nest &nest, Value element, Type stored,
                                      std::optional<Read> read) {
  if (nest.isInvariant(element))
    return Source{nest, element};
  if (!read || elementTypeOf(read->tensor) != stored || !read->order())
    return std::nullopt;
  return Source{nest, {}, std::move(read)};
}

static Shaped copy(const Source &source, Type stored) {
  const Nest &nest = source.nest;
  Writer &writer = nest.writer;
  const Sizes shape = nest.shape();
  if (!source.read)
    return fill(writer, shape, writer.convert(writer[source.scalar], stored));

  const SmallVector<unsigned> order = *source.read->order();
  Shaped x = nest.fetch(*source.read);
  SmallVector<unsigned> sorted = order;
  llvm::sort(sorted);
  if (order != sorted) {
    const auto permutation = llvm::map_to_vector(
        sorted, [&](unsigned loop) -> int64_t { return llvm::find(order, loop) - order.begin(); });
    const Value input = reshape(writer, x, nest.extentsOf(order)).value;
    x = empty(writer, nest.extentsOf(sorted), stored);
    x.value = linalg::TransposeOp::create(writer.ops, input, x.value, permutation)->getResult(0);
  }
  if (sorted == nest.spanningLoops())
    return reshape(writer, x, shape);

  SmallVector<int64_t> added;
  for (const unsigned loop : llvm::seq(nest.loops.size()))
    if (!llvm::is_contained(order, loop))
      added.push_back(loop);
  const Value input = reshape(writer, x, nest.extentsOf(sorted)).value;
  const Value room = empty(writer, shape, stored).value;
  return {linalg::BroadcastOp::create(writer.ops, input, room, added)->getResult(0), shape};
}

/// The trips of `nest` in which `condition` holds, if it only bounds the loop `axis`.
static std::optional<Nest> tripsWhere(Nest nest, unsigned axis, Value condition) {
  const std::optional<Sizes> bounds = nest.boundsIn(condition);
  if (!bounds)
    return std::nullopt;
  Loop &loop = nest.loops[axis];
  const Size i = nest.writer.sizeOf(loop.index);
  std::optional<Size> first, end;
  for (const Size &bound : *bounds) {
    if (!first && nest.isInvariant(i - bound))
      first = i - bound;
    else if (!end && nest.isInvariant(bound + i))
      end = bound + i + 1;
    else
      return std::nullopt;
  }
  loop.first = first.value_or(0);
  loop.extent = end.value_or(loop.extent) - loop.first;
  return provablyAtMost(0, loop.extent) ? std::optional(nest) : std::nullopt;
}

/// The parts, if `element` is a chain of selects that joins some along `axis`, from the last one
/// on.
static std::deque<Source> partsAlong(const Nest &nest, unsigned axis, Value element, Type stored) {
  std::deque<Source> parts;
  Size end = nest.loops[axis].extent;
  while (end != 0) {
    auto select = nest.isInvariant(element) ? nullptr : element.getDefiningOp<arith::SelectOp>();
    std::optional<Nest> trips = select ? tripsWhere(nest, axis, select.getCondition()) : nest;
    if (!trips)
      return {};
    Loop &loop = trips->loops[axis];
    if (!select)
      loop.extent = end;
    const Value own = select ? select.getTrueValue() : element;
    auto load = own.getDefiningOp<ir::LoadOp>();
    const bool isRead = load && select && load.getGuard() == select.getCondition();
    const std::optional<Source> part =
        sourceOf(*trips, own, stored,
                 isRead ? trips->readOf(load.getTensor(), load.getIndex()) : std::nullopt);
    if (!part || loop.first + loop.extent != end)
      return {};
    parts.push_front(*part);
    end = loop.first;
    element = select ? select.getFalseValue() : Value();
  }
  return parts;
}

static std::optional<Shaped> writeMove(const Nest &nest, Value element, Type stored) {
  if (const std::optional<Source> source = sourceOf(nest, element, stored, nest.readOf(element)))
    return copy(*source, stored);
  for (const unsigned axis : nest.spanningLoops()) {
    SmallVector<Shaped> parts;
    for (const Source &part : partsAlong(nest, axis, element, stored))
      parts.push_back(copy(part, stored));
    if (!parts.empty())
      return concat(nest.writer, parts, axis);
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// All formulas
//===----------------------------------------------------------------------===//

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
  Values results, elements;
  for (auto [result, element] : llvm::zip_equal(formula.getResults(), body.back().getOperands()))
    if (!result.use_empty() || soleFoldOf(formula)) {
      results.push_back(result);
      elements.push_back(element);
    }
  const ir::ReduceOp fold = soleFoldOf(formula);
  const SmallVector<Shaped> tensors =
      fold ? writeFold(nest, fold)
           : writeElements(nest, elements, llvm::map_to_vector(results, elementTypeOf),
                           checksIn(body));
  writer.bind(results, llvm::map_to_vector(tensors, std::mem_fn(&Shaped::value)));
}

} // namespace pliant::exported
