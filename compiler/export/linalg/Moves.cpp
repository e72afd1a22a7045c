//===- Moves.cpp - Formulas that only move elements -----------------------===//

#include "compiler/export/linalg/Moves.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <deque>

using namespace mlir;

namespace pliant::exported {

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

std::optional<Shaped> writeMove(const Nest &nest, Value element, Type stored) {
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

} // namespace pliant::exported
