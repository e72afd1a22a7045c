//===- ShapeOps.cpp - Views, pieces, joins and padding --------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/AdvancedIndexing.h"
#include "compiler/builder/ops/LinearAlgebra.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::torch {

static Tensor swapAxes(const Tensor &x, int64_t a, int64_t b) {
  if (x.rank() == 0)
    return x;
  Axes order = axesFrom(0, x);
  std::swap(order[x.axis(a)], order[x.axis(b)]);
  return transpose(x, order);
}

static Tensor flattenRange(Call &call) {
  Tensor x = call.tensor(0);
  if (x.rank() == 0)
    return reshape(x, {1});
  int64_t first = x.axis(call.integer(1)), last = x.axis(call.integer(2));
  if (first > last)
    invalid("the first axis, {0}, comes after the last, {1}", first, last);
  Shape shape = x.shape();
  Size merged = product(after(firstOf(shape, last + 1), first));
  return reshape(x, joined({firstOf(shape, first), merged, after(shape, last + 1)}));
}

static Tensor unflattenAxis(Call &call) {
  Tensor x = call.tensor(0);
  int64_t axis = x.axis(call.integer(1));
  Shape parts = reshapeInferring(zeros({x.dim(axis)}, DType::Bool), call.sizes(2)).shape();
  return reshape(x, joined({firstOf(x.shape(), axis), parts, after(x.shape(), axis + 1)}));
}

/// Drops those of the axes that have size 1. An exported program has settled the result's rank,
/// and then a size that is 1 only in some runs stays.
static Tensor squeezeOnes(Call &call) {
  Tensor x = call.tensor(0);
  if (x.rank() == 0)
    return x;
  Axes certain, open;
  for (int64_t axis : call.has(1) ? normalizeAxes(call.integers(1), x.rank()) : axesFrom(0, x)) {
    std::optional<int64_t> isOne = equal(x.dim(axis), 1).knownInteger();
    if (isOne != 0)
      (isOne ? certain : open).push_back(axis);
  }
  int64_t surplus = -1;
  if (call.expected.shape)
    surplus = x.rank() - std::ssize(certain) - std::ssize(*call.expected.shape);
  for (int64_t axis : open)
    if (surplus != 0 && (surplus == std::ssize(open) || call.decide(equal(x.dim(axis), 1))))
      certain.push_back(axis);
  return squeeze(x, certain);
}

static Tensor expand(Call &call) {
  Tensor x = call.tensor(0);
  Shape shape = call.sizes(1), given = x.shape();
  for (auto [size, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(given)))
    size = selectSize(equal(size, -1), own, size);
  return broadcastTo(x, shape);
}

static Tensor repeat(Call &call) {
  Tensor x = call.tensor(0);
  Sizes repeats = call.sizes(1);
  Shape ones(std::max<int64_t>(std::ssize(repeats) - x.rank(), 0), 1);
  return tile(reshape(x, joined({ones, x.shape()})), repeats);
}

static Tensor narrowChecked(Call &call) {
  Tensor x = call.tensor(0);
  Size size = x.dim(call.integer(1)), given = call.size(2);
  Size start = selectSize(given < 0, given + size, given);
  Size length = requireSize(call.size(3), "cannot narrow to a length of {0}");
  check((start >= 0) & (start <= Scalar(size - length)),
        "{0} elements from {1} on do not fit into {2}", {length, given, size});
  return narrow(x, call.integer(1), start, length);
}

/// The offset and the two axes are the arguments from `first` on.
static Tensor diagonal(const Tensor &x, Call &call, size_t first) {
  Size offset = call.size(first);
  int64_t row = x.axis(call.integer(first + 1)), column = x.axis(call.integer(first + 2));
  Axes pair = normalizeAxes({row, column}, x.rank());
  Size down = max(-offset, 0), right = max(offset, 0);
  Shape shape = erased(erased(x.shape(), pair[1]), pair[0]);
  shape.push_back(max(min(x.dim(row) - down, x.dim(column) - right), 0));
  return generate(shape, [&](const Index &i) {
    Index source = inserted(inserted(firstOf(i, x.rank() - 2), pair[0], 0), pair[1], 0);
    source[row] = i.back() + down;
    source[column] = i.back() + right;
    return x.at(source);
  });
}

static Tensor diagonalScatter(Call &call) {
  return writeThrough(
      call.tensor(0), [&](const Tensor &x) { return diagonal(x, call, 2); }, call.tensor(1));
}

static Tensor unfold(Call &call) {
  Tensor x = call.tensor(0);
  Size size = requireSize(call.size(2), "a window cannot have a size of {0}"), step = call.size(3);
  if (x.rank() == 0)
    return slice(reshape(x, {1}), 0, 0, size);
  int64_t axis = x.axis(call.integer(1));
  check((step > 0) & (size <= Scalar(x.dim(axis))),
        "cannot take windows of {0}, {1} apart, from {2} elements", {size, step, x.dim(axis)});
  Shape shape = replaced(x.shape(), axis, floorDiv(x.dim(axis) - size, step) + 1);
  return generate(joined({shape, size}), [&](const Index &i) {
    return x.at(replaced(firstOf(i, x.rank()), axis, i[axis] * step + i.back()));
  });
}

/// The operand's memory is its elements in row-major order.
static Tensor asStrided(Call &call) {
  Tensor memory = flattened(call.tensor(0));
  Shape shape = call.shape(1), strides = call.shape(2);
  if (shape.size() != strides.size())
    invalid("there are {0} sizes and {1} strides", shape.size(), strides.size());
  return generate(shape, [&](const Index &i) {
    Size address = call.size(3, 0);
    for (auto [position, stride] : llvm::zip_equal(i, strides))
      address = address + position * stride;
    auto [at, valid] = resolveIndex(address, memory.dim(0), BadIndex::Fail);
    return memory.atIf(valid, {at});
  });
}

static Tensor asStridedScatter(Call &call) {
  auto view = [&](const Tensor &x) {
    Call reading = call.on(x).on(call.value(2), 1).on(call.value(3), 2).on(call.value(4), 3);
    return asStrided(reading);
  };
  return writeThrough(call.tensor(0), view, call.tensor(1));
}

static Tensor resizeMemory(Call &call) {
  Tensor memory = flattened(call.tensor(0));
  Shape shape = call.shape(1);
  return generate(shape, [&](const Index &i) {
    return memory.atIf(flatten(i, shape) < Scalar(memory.dim(0)), {flatten(i, shape)});
  });
}

static Import triangle(Triangle kept) {
  return [=](Call &call) { return keepTriangle(call.tensor(0), kept, call.size(1)); };
}

//===----------------------------------------------------------------------===//
// Pieces and joins
//===----------------------------------------------------------------------===//

/// `count` pieces of `length`, of which the last may be shorter.
static Value piecesOf(Call &call, int64_t axis, const Size &length, Size count) {
  Tensor x = call.tensor(0);
  if (call.expected.count)
    count = requireEqual(count, *call.expected.count, "there are {0} pieces, but {1} are unpacked");
  auto lengthOf = [&](const Size &piece) { return min(length, x.dim(axis) - piece * length); };
  if (!count.constant() || *count.constant() > 1 << 16)
    return splitToSequence(x, axis,
                           generate({count}, [&](const Index &i) { return lengthOf(i[0]); }));
  Tensors pieces;
  for (int64_t piece = 0; piece < *count.constant(); ++piece)
    pieces.push_back(narrow(x, axis, piece * length,
                            count == piece + 1 ? max(x.dim(axis) - piece * length, 0) : length));
  return Value::listOf(pieces);
}

static Value splitEvenly(Call &call) {
  Size size = call.tensor(0).dim(call.integer(2));
  Size length = requireSize(call.size(1), "a piece cannot have a size of {0}");
  check((length > 0) | equal(size, 0), "cannot split {0} elements into empty pieces", {size});
  return piecesOf(call, call.integer(2), length, max(ceilDiv(size, max(length, 1)), 1));
}

static Value chunk(Call &call) {
  Size size = call.tensor(0).dim(call.integer(2)), chunks = call.size(1);
  check(chunks > 0, "cannot make {0} chunks", {chunks});
  Size length = ceilDiv(size, chunks);
  return piecesOf(call, call.integer(2), length,
                  max(selectSize(equal(size, 0), chunks, ceilDiv(size, max(length, 1))), 0));
}

static Value unbind(Call &call) {
  int64_t axis = call.integer(1);
  Value pieces = piecesOf(call, axis, 1, call.tensor(0).dim(axis));
  if (pieces.is<Sequence>())
    return unstack(call.tensor(0), axis);
  return Value::listOf(llvm::map_to_vector(
      pieces.items(), [&](const Value &piece) { return squeeze(piece.tensor(), {axis}); }));
}

static Tensors promoted(const Value &list) {
  DType dtype = DType::Bool;
  for (const Value &item : list.items())
    dtype = promote(dtype, item.tensor().dtype());
  return llvm::map_to_vector<4>(list.items(),
                                [&](const Value &item) { return asTensor(item, dtype); });
}

static Tensor cat(Call &call) {
  if (call.value(0).is<Sequence>())
    return call.value(0).sequence().concat(call.integer(1));
  Tensors all = promoted(call.value(0)), parts = all;
  // An empty vector goes with tensors of any shape.
  llvm::erase_if(parts, [](const Tensor &part) { return part.shape() == Shape{0}; });
  return parts.empty() && !all.empty() ? all.front() : concat(parts, call.integer(1));
}

/// Without axes, the elements move as one row.
static Tensor roll(Call &call) {
  Axes axes = call.has(2) ? call.integers(2) : Axes();
  Tensor x = axes.empty() ? flattened(call.tensor(0)) : call.tensor(0);
  if (axes.empty())
    axes.push_back(0);
  for (auto [given, shift] : llvm::zip_equal(axes, call.sizes(1, axes.size()))) {
    int64_t axis = x.axis(given);
    Size length = x.dim(axis), moved = mod(shift, max(length, 1));
    x = generate(x.shape(), [&](const Index &i) {
      Size source = i[axis] - moved + length * cast(i[axis] < Scalar(moved), DType::I64).size();
      return x.at(replaced(i, axis, source));
    });
  }
  return reshape(x, call.tensor(0).shape());
}

static Tensor stack(Call &call) {
  if (call.value(0).is<Sequence>())
    return call.value(0).sequence().stack(call.integer(1));
  return stack(promoted(call.value(0)), call.integer(1));
}

//===----------------------------------------------------------------------===//
// Padding
//===----------------------------------------------------------------------===//

/// The amounts come in pairs, starting at the last axis. Without a border, `fill` pads.
static Tensor padded(Call &call, std::optional<Border> border, const Value &fill = {}) {
  Tensor x = call.tensor(0);
  Sizes amounts = call.sizes(1), low(x.rank()), high(x.rank());
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * x.rank())
    invalid("{0} amounts of padding do not fit {1}", amounts.size(), x.str());
  for (size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    low.rbegin()[pair] = amounts[2 * pair];
    high.rbegin()[pair] = amounts[2 * pair + 1];
  }
  if (!border)
    return pad(x, low, high, convert(fill.is<None>() ? 0 : fill.number(), x.dtype()));
  if (border == Border::Wrap)
    return extend(x, low, high, *border);
  // The other borders extend first, and crop afterwards.
  auto part = [](const Sizes &all, Size (*choose)(const Size &, const Size &)) {
    return llvm::map_to_vector<4>(all, [&](const Size &amount) { return choose(amount, 0); });
  };
  return pad(extend(x, part(low, max), part(high, max), *border), part(low, min), part(high, min),
             0);
}

static Tensor padByMode(Call &call) {
  auto border = call.choice<std::optional<Border>>(2, {{"constant", std::nullopt},
                                                       {"reflect", Border::Reflect},
                                                       {"replicate", Border::Edge},
                                                       {"circular", Border::Wrap}});
  return padded(call, border, call.value(3));
}

Ops shapeOps() {
  using enum Aliasing;
  auto reshapeTo = [](Call &call) { return reshapeInferring(call.tensor(0), call.sizes(1)); };
  return {
      {"view _unsafe_view", reshapeTo, View},
      {"reshape _reshape_alias", reshapeTo, Unknown},
      {"view_as reshape_as",
       [](Call &call) { return reshape(call.tensor(0), call.tensor(1).shape()); }, Unknown},
      {"flatten.using_ints", flattenRange, Unknown},
      {"unflatten.int", unflattenAxis, View},
      {"squeeze squeeze.dim squeeze.dims prims.squeeze", squeezeOnes, View},
      {"unsqueeze", [](Call &call) { return unsqueeze(call.tensor(0), call.integer(1)); }, View},
      {"permute prims.transpose",
       [](Call &call) { return transpose(call.tensor(0), call.integers(1)); }, View},
      {"transpose.int",
       [](Call &call) { return swapAxes(call.tensor(0), call.integer(1), call.integer(2)); }, View},
      {"t", [](Call &call) { return swapAxes(call.tensor(0), 0, -1); }, View},
      {"expand broadcast_to", expand, View},
      {"expand_as", [](Call &call) { return broadcastTo(call.tensor(0), call.tensor(1).shape()); },
       View},
      {"prims.broadcast_in_dim",
       [](Call &call) { return broadcastInto(call.tensor(0), call.sizes(1), call.integers(2)); },
       View},
      {"narrow", narrowChecked, View},
      {"diagonal", [](Call &call) { return diagonal(call.tensor(0), call, 1); }, View},
      {"diagonal_scatter", diagonalScatter},
      {"unfold", unfold, View},
      {"as_strided", asStrided, View},
      {"as_strided_scatter", asStridedScatter},
      {"roll", roll},
      {"resize", resizeMemory},
      {"repeat", repeat},
      {"flip", withScalars([](Call &call) { return reverse(call.tensor(0), call.integers(1)); })},
      {"triu", triangle(Triangle::Upper)},
      {"tril", triangle(Triangle::Lower)},

      {"split.Tensor", splitEvenly, Unknown},
      {"split_with_sizes split.sizes",
       [](Call &call) {
         return Value::listOf(split(call.tensor(0), call.integer(2), call.sizes(1)));
       },
       Unknown},
      {"chunk", chunk, Unknown},
      {"unbind.int", unbind, Unknown},
      {"cat", cat},
      {"stack", stack},

      {"pad", padByMode},
      {"constant_pad_nd", [](Call &call) { return padded(call, std::nullopt, call.value(2)); }},
      {"reflection_pad1d reflection_pad2d reflection_pad3d",
       [](Call &call) { return padded(call, Border::Reflect); }},
      {"replication_pad1d replication_pad2d replication_pad3d",
       [](Call &call) { return padded(call, Border::Edge); }},
  };
}

} // namespace pliant::torch
