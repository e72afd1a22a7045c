//===- Sequences.cpp - Lists of tensors -----------------------------------===//
#include "compiler/builder/ops/Sequences.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Reductions.h"
#include "compiler/builder/ops/Scans.h"

namespace pliant {

/// A longer sequence is packed even if its length is static, to bound the size of the code.
constexpr int64_t kMostListedItems = 64;

static void requireItemOf(DType dtype, const Tensor &item) {
  if (item.dtype() != dtype)
    invalid("a sequence of {0} cannot hold {1}", nameOf(dtype), item.str());
}

/// The table of just `item`.
static Tensor tableOf(const Tensor &item, const Size &offset) {
  return unsqueeze(vectorOf(inserted(item.shape(), 0, offset)), {0});
}

/// Copies the table only if it has fewer columns.
static Tensor widened(const Tensor &table, const Size &columns) {
  auto padded = [&] {
    return Tensors{generate({table.dim(0), columns}, [&](const Index &i) {
      return table.atIf(i[1] < table.dim(1), i, -1);
    })};
  };
  Tensor wide = branch(table.dim(1) < columns, padded, [&] { return Tensors{table}; }).front();
  return requireShape(wide, {table.dim(0), columns}, "a sequence's table");
}

static Size rankIn(const Tensor &table, const Size &row) {
  auto isUsed = [&](const Index &column) {
    return cast(table.at({row, column[0]}) >= 0, DType::I64);
  };
  return sumOver({table.dim(1)}, DType::I64, isUsed).size() - 1;
}

static Shape itemShape(const Tensor &table, const Size &position, int64_t rank) {
  Shape shape;
  for (int64_t axis = 0; axis < rank; ++axis)
    shape.push_back(max(table.at({position, 1 + axis}).size(), 0));
  return shape;
}

static Tensor rowsFrom(const Tensor &x, const Size &start) {
  return narrow(x, 0, start, max(x.dim(0) - start, 0));
}

static Tensor shiftOffsets(const Tensor &table, const Size &distance) {
  return generate(table.shape(), [&](const Index &i) {
    return table.at(i) + select(equal(i[1], 0), distance, 0);
  });
}

Sequence::Sequence(DType dtype, llvm::ArrayRef<Tensor> items)
    : type(dtype), content(Tensors(items)) {
  for (const Tensor &item : items)
    requireItemOf(dtype, item);
}

Size Sequence::length() const {
  const Tensors *items = knownItems();
  return items ? Size(items->size()) : std::get<Packed>(content).table.dim(0);
}

bool Sequence::hasAnyRank() const {
  const Tensors *items = knownItems();
  return items ? !llvm::all_equal(llvm::map_range(*items, std::mem_fn(&Tensor::rank)))
               : std::get<Packed>(content).hasAnyRank;
}

std::optional<int64_t> Sequence::itemRank() const {
  if (hasAnyRank())
    return std::nullopt;
  if (const Tensors *items = knownItems())
    return items->empty() ? std::nullopt : std::optional(items->front().rank());
  return (std::get<Packed>(content).table.dim(1) - 1).constant();
}

static Sequence::Packed packItems(DType dtype, const Tensors &items, int64_t rank) {
  if (items.empty())
    return {zeros({0}, dtype), zeros({0, 1 + rank}, DType::I64)};
  for (const Tensor &item : items)
    rank = std::max(rank, item.rank());
  Tensors elements, rows;
  Size offset = 0;
  for (const Tensor &item : items) {
    elements.push_back(flattened(item));
    rows.push_back(widened(tableOf(item, offset), 1 + rank));
    offset = offset + item.count();
  }
  return {concat(elements, 0), concat(rows, 0)};
}

Sequence::Packed Sequence::pack(std::optional<int64_t> rank) const {
  Packed packed =
      knownItems() ? packItems(type, *knownItems(), rank.value_or(0)) : std::get<Packed>(content);
  packed.hasAnyRank = !rank;
  if (!rank || rank == itemRank() || (knownItems() && knownItems()->empty()))
    return packed;
  Tensor ranks = generate({length()}, [&](const Index &i) { return rankIn(packed.table, i[0]); });
  check(equal(sum(cast(notEqual(ranks, *rank), DType::I64), {0}).item(), 0),
        "all items of the sequence must have rank {0}", {*rank});
  packed.table =
      generate({length(), 1 + *rank}, [&](const Index &i) { return packed.table.at(i); });
  return packed;
}

/// Counted from 0. There are `spare` valid positions past the last item.
static Size resolvePosition(const Size &position, const Size &length, int64_t spare) {
  check((position >= -length) & (position < length + spare),
        "position {0} is out of range for a sequence of {1} items", {position, length});
  return max(selectSize(position < 0, position + length, position), 0);
}

/// Where the item at `index` starts, or would if it were added at the end.
static Size offsetOf(const Sequence::Packed &packed, const Size &index) {
  Scalar exists = index < packed.table.dim(0);
  return max(packed.table.atIf(exists, {index, 0}, packed.elements.dim(0)).size(), 0);
}

Size Sequence::rankAt(const Size &position) const {
  Size index = resolvePosition(position, length(), 0);
  if (std::optional<int64_t> known = index.constant(); known && knownItems())
    return (*knownItems())[*known].rank();
  return hasAnyRank() ? rankIn(pack().table, index) : itemRank().value_or(0);
}

Tensor Sequence::at(const Size &position, std::optional<int64_t> rank) const {
  Size index = resolvePosition(position, length(), 0);
  if (std::optional<int64_t> known = index.constant(); known && knownItems())
    return (*knownItems())[*known];
  if (!rank && hasAnyRank())
    unsupported("the items differ in rank, so the position must be known at compile time");
  Packed packed = pack();
  Size offset = packed.table.at({index, 0}).size();
  Shape shape = itemShape(packed.table, index, rank.value_or(itemRank().value_or(0)));
  return generate(shape,
                  [&](const Index &i) { return packed.elements.at({offset + flatten(i, shape)}); });
}

Sequence::Packed Sequence::packToHold(const Tensor &item) const {
  requireItemOf(type, item);
  if (!hasAnyRank() && itemRank().value_or(item.rank()) == item.rank())
    return pack(item.rank());
  Packed packed = pack(std::nullopt);
  packed.table = widened(packed.table, max(packed.table.dim(1), 1 + item.rank()));
  return packed;
}

Sequence Sequence::push(const Tensor &item) const {
  if (knownItems())
    return insert(length(), item);
  auto [elements, table, anyRank] = packToHold(item);
  Tensor row = widened(tableOf(item, elements.dim(0)), table.dim(1));
  return Sequence(Packed{append(elements, flattened(item)), append(table, row), anyRank});
}

Sequence Sequence::insert(const Size &position, const Tensor &item) const {
  Size index = resolvePosition(position, length(), 1);
  if (std::optional<int64_t> known = index.constant(); known && knownItems()) {
    Tensors items = *knownItems();
    items.insert(items.begin() + *known, item);
    return {type, items};
  }
  if (!knownItems() && index == length())
    return push(item);
  Packed packed = packToHold(item);
  auto [elements, table, anyRank] = packed;
  Size offset = offsetOf(packed, index);
  Tensors pieces{narrow(elements, 0, 0, offset), flattened(item), rowsFrom(elements, offset)};
  Tensors rows{narrow(table, 0, 0, index), widened(tableOf(item, offset), table.dim(1)),
               shiftOffsets(rowsFrom(table, index), item.count())};
  return Sequence(Packed{pliant::concat(pieces, 0), pliant::concat(rows, 0), anyRank});
}

Sequence Sequence::erase(const Size &position) const {
  Size index = resolvePosition(position, length(), 0);
  if (std::optional<int64_t> known = index.constant(); known && knownItems()) {
    Tensors items = *knownItems();
    items.erase(items.begin() + *known);
    return {type, items};
  }
  Packed packed = pack();
  auto [elements, table, anyRank] = packed;
  Size start = offsetOf(packed, index), end = offsetOf(packed, index + 1);
  Tensors pieces{narrow(elements, 0, 0, start), rowsFrom(elements, end)};
  Tensors rows{narrow(table, 0, 0, index), shiftOffsets(rowsFrom(table, index + 1), start - end)};
  return Sequence(Packed{pliant::concat(pieces, 0), pliant::concat(rows, 0), anyRank});
}

/// Checks that the table has items, and that they have the first one's sizes on all axes but
/// `freeAxis`. Returns the first one's shape.
static Shape commonShape(const Tensor &table, int64_t rank, std::optional<int64_t> freeAxis) {
  check(table.dim(0) > 0, "cannot join the items of an empty sequence");
  Shape shape = itemShape(table, 0, rank);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis == freeAxis)
      continue;
    Tensor sizes = pick(table, 1, 1 + axis);
    Size least = smallest(sizes, {0}).item().size(), most = largest(sizes, {0}).item().size();
    check(equal(least, most), "on axis {0}, the items have sizes from {1} to {2}",
          {axis, least, most});
  }
  return shape;
}

Tensor Sequence::concat(int64_t axis) const {
  check(length() > 0, "cannot join the items of an empty sequence");
  if (const Tensors *items = knownItems())
    return pliant::concat(*items, axis);

  Packed packed = pack();
  axis = normalizeAxes({axis}, itemRank().value_or(0)).front();
  Shape shape = commonShape(packed.table, itemRank().value_or(0), axis);
  Tensor lengths = pick(packed.table, 1, 1 + axis);
  Shape whole = replaced(shape, axis, max(sum(lengths, {0}).item().size(), 0));
  if (axis == 0)
    return reshape(packed.elements, whole);
  Tensor starts = cumulativeSum(lengths, 0, {.exclusive = true});
  auto copyItem = [&](const Index &item, llvm::ArrayRef<Buffer> out) {
    Shape extents = replaced(shape, axis, lengths.at(item).size());
    Size offset = packed.table.at({item[0], 0}).size(), start = starts.at(item).size();
    forEachIndex(extents, [&](const Index &i) {
      out[0].write(replaced(i, axis, start + i[axis]),
                   packed.elements.at({offset + flatten(i, extents)}));
    });
  };
  return update({uninitialized(whole, type)}, {length()}, copyItem).front();
}

Tensor Sequence::stack(int64_t axis) const {
  check(length() > 0, "cannot join the items of an empty sequence");
  if (const Tensors *items = knownItems())
    return pliant::stack(*items, axis);
  Packed packed = pack();
  Shape shape = commonShape(packed.table, itemRank().value_or(0), std::nullopt);
  return moveAxis(reshape(packed.elements, inserted(shape, 0, length())), 0, axis);
}

static bool isListable(const Size &count) {
  return count.constant() && provablyAtMost(count, kMostListedItems);
}

/// The table of `count` items that follow one another, given each one's offset and sizes.
static Tensor tabulate(const Size &count, int64_t rank,
                       llvm::function_ref<Sizes(const Size &)> rowOf) {
  return generate({count, 1 + rank}, [&](const Index &i) {
    Scalar entry = Size(0);
    for (auto [column, value] : llvm::enumerate(rowOf(i[0])))
      entry = select(equal(i[1], column), value, entry);
    return entry;
  });
}

Sequence splitToSequence(const Tensor &x, int64_t axis, const Tensor &lengths) {
  axis = x.axis(axis);
  Tensor sizes = cast(requireRank(lengths, 1, "the lengths"), DType::I64);
  if (isListable(sizes.dim(0)))
    return {x.dtype(), split(x, axis, sizes.sizes())};

  Size least = smallest(sizes, {0}).item().size(), most = largest(sizes, {0}).item().size();
  Size total = sum(sizes, {0}).item().size();
  check(least >= 0, "a piece cannot have a size of {0}", {least});
  check(most <= x.dim(axis), "a piece cannot have a size of {0}", {most});
  check(equal(total, x.dim(axis)), "the pieces add up to {0}, but the axis has size {1}",
        {total, x.dim(axis)});

  Tensor starts = cumulativeSum(sizes, 0, {.exclusive = true});
  Size sliceCount = product(erased(x.shape(), axis));
  auto shapeOf = [&](const Size &item) { return replaced(x.shape(), axis, sizes.at(item).size()); };
  auto copyPiece = [&](const Index &item, llvm::ArrayRef<Buffer> out) {
    Shape shape = shapeOf(item[0]);
    Size start = starts.at(item).size();
    forEachIndex(shape, [&](const Index &i) {
      out[0].write({start * sliceCount + flatten(i, shape)},
                   x.at(replaced(i, axis, start + i[axis])));
    });
  };
  Tensor elements = update({zeros({x.count()}, x.dtype())}, sizes.shape(), copyPiece).front();
  Tensor table = tabulate(sizes.dim(0), x.rank(), [&](const Size &item) {
    return inserted(shapeOf(item), 0, starts.at(item).size() * sliceCount);
  });
  return Sequence(Sequence::Packed{elements, table});
}

Sequence unstack(const Tensor &x, int64_t axis) {
  axis = x.axis(axis);
  if (isListable(x.dim(axis))) {
    Tensors slices;
    for (int64_t position = 0; x.dim(axis) != position; ++position)
      slices.push_back(pick(x, axis, position));
    return {x.dtype(), slices};
  }
  Shape shape = erased(x.shape(), axis);
  Tensor table = tabulate(x.dim(axis), x.rank() - 1, [&](const Size &item) {
    return inserted(shape, 0, item * product(shape));
  });
  return Sequence(Sequence::Packed{flattened(moveAxis(x, axis, 0)), table});
}

} // namespace pliant
