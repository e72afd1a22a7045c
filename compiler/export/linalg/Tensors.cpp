//===- Tensors.cpp - The tensor dialect's ops, by symbolic sizes ----------===//

#include "compiler/export/linalg/Tensors.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::exported {

RankedTensorType typeOf(ArrayRef<Size> shape, Type element) {
  auto declared = [](const Size &size) { return size.constant().value_or(ShapedType::kDynamic); };
  return RankedTensorType::get(llvm::map_to_vector(shape, declared), element);
}

Value castTo(Writer &writer, Value value, Type type) {
  if (auto earlier = value.getDefiningOp<tensor::CastOp>();
      earlier && earlier.getSource().getType() == type)
    return earlier.getSource();
  return value.getType() == type ? value : tensor::CastOp::create(writer.ops, type, value);
}

Shaped withShape(Writer &writer, Value tensor, ArrayRef<Size> shape) {
  const RankedTensorType type = typeOf(shape, elementTypeOf(tensor));
  // Assertions that contradict each other always fail, so what follows them is never reached.
  if (failed(verifyCompatibleShape(type, tensor.getType())))
    return empty(writer, shape, type.getElementType());
  return {castTo(writer, tensor, type), Sizes(shape)};
}

Shaped empty(Writer &writer, ArrayRef<Size> shape, Type element) {
  return {tensor::EmptyOp::create(writer.ops, writer.asIndices(shape), element), Sizes(shape)};
}

Shaped fill(Writer &writer, ArrayRef<Size> shape, Value element) {
  const Shaped room = empty(writer, shape, element.getType());
  return {linalg::FillOp::create(writer.ops, element, room.value).getResult(0), room.shape};
}

static bool areEqual(Writer &writer, ArrayRef<Size> a, ArrayRef<Size> b) {
  return llvm::equal(a, b, [&](const Size &x, const Size &y) { return writer.areEqual(x, y); });
}

//===----------------------------------------------------------------------===//
// Reshaping
//===----------------------------------------------------------------------===//

namespace {

/// Runs of axes in two shapes, such that each run has as many elements as its counterpart.
struct Runs {
  Runs(ArrayRef<Size> from, ArrayRef<Size> to) {
    if (from.empty() || to.empty())
      return;
    // Where another run has no elements, the counts agree although the last runs may not.
    if (product(from) == product(to))
      while (const std::optional<std::pair<size_t, size_t>> lengths = shortestIn(from, to)) {
        add(lengths->first, lengths->second);
        from = from.drop_front(lengths->first);
        to = to.drop_front(lengths->second);
      }
    add(from.size(), to.size());
  }

  /// The lengths of the first runs, unless they take all that is left of either shape.
  static std::optional<std::pair<size_t, size_t>> shortestIn(ArrayRef<Size> from,
                                                             ArrayRef<Size> to) {
    for (size_t i = 1; i < from.size(); ++i)
      for (size_t j = 1; j < to.size(); ++j)
        if (product(from.take_front(i)) == product(to.take_front(j)))
          return {{i, j}};
    return std::nullopt;
  }

  void add(size_t fromLength, size_t toLength) {
    for (auto [runs, length] : {std::pair(&collapsed, fromLength), {&expanded, toLength}}) {
      const int64_t first = runs->empty() ? 0 : runs->back().back() + 1;
      runs->push_back(llvm::to_vector<2>(llvm::seq<int64_t>(first, first + length)));
    }
  }

  SmallVector<ReassociationIndices> collapsed, expanded;
};

} // namespace

bool canExpandInto(ArrayRef<Size> sizes) {
  return llvm::count_if(sizes, [](const Size &size) { return !size.constant(); }) <= 1;
}

static Shaped regroup(Writer &writer, const Shaped &x, ArrayRef<Size> shape) {
  if (areEqual(writer, x.shape, shape))
    return withShape(writer, x.value, shape);
  const RankedTensorType type = typeOf(shape, elementTypeOf(x.value));
  if (product(shape) == 0 || product(x.shape) == 0)
    return empty(writer, shape, type.getElementType());

  ImplicitLocOpBuilder &ops = writer.ops;
  const Runs runs(x.shape, shape);
  auto sizesIn = [&](const ReassociationIndices &run) { return shape.slice(run[0], run.size()); };
  if (!llvm::all_of(llvm::map_range(runs.expanded, sizesIn), canExpandInto)) {
    // Not every pipeline of upstream's can lower a shape of the type `index`.
    const Value sizes = tensor::FromElementsOp::create(
        ops, llvm::map_to_vector(shape, [&](const Size &size) { return writer.valueOf(size); }));
    return {tensor::ReshapeOp::create(ops, type, x.value, sizes), Sizes(shape)};
  }

  // A tensor of rank 0 only turns into, and comes from, one whose sizes are all a static 1.
  Value tensor =
      shape.empty() ? withShape(writer, x.value, Sizes(x.shape.size(), 1)).value : x.value;
  if (runs.collapsed.size() != x.shape.size())
    tensor = tensor::CollapseShapeOp::create(ops, tensor, runs.collapsed);
  if (runs.expanded.size() != shape.size()) {
    const Sizes sizes = x.shape.empty() ? Sizes(shape.size(), 1) : Sizes(shape);
    const Sizes merged = llvm::map_to_vector<4>(llvm::map_range(runs.expanded, sizesIn), product);
    tensor = tensor::ExpandShapeOp::create(ops, typeOf(sizes, type.getElementType()),
                                           withShape(writer, tensor, merged).value, runs.expanded,
                                           writer.asIndices(sizes));
  }
  return withShape(writer, tensor, shape);
}

Shaped reshape(Writer &writer, const Shaped &x, ArrayRef<Size> shape) {
  if (areEqual(writer, x.shape, shape))
    return withShape(writer, x.value, shape);
  Shaped source = writer.unshaped.lookup_or(x.value, x);
  source.shape = writer.resolve(source.shape);
  source =
      product(source.shape) == product(shape) ? withShape(writer, source.value, source.shape) : x;
  const Shaped result = regroup(writer, source, shape);
  if (result.value != source.value)
    writer.unshaped.try_emplace(result.value, source);
  return result;
}

//===----------------------------------------------------------------------===//
// Parts
//===----------------------------------------------------------------------===//

static bool isWhole(Writer &writer, const Box &box, const Shaped &x) {
  const size_t rank = x.shape.size();
  return box.starts == Sizes(rank, 0) && box.steps == Sizes(rank, 1) &&
         areEqual(writer, box.lengths, x.shape);
}

/// Whether the constants among the sizes show that `box` is not within `x`. A guard or an assertion
/// then keeps the op from running, or it has no elements, but upstream's verifier would refuse it.
static bool cannotFit(const Box &box, const Shaped &x) {
  for (auto [start, length, step, size] :
       llvm::zip_equal(box.starts, box.lengths, box.steps, x.shape))
    if (provablyLess(start, 0) ||
        (start.constant() && size.constant() && provablyAtMost(size, start)) ||
        (length.constant() && provablyAtMost(size, start + (length - 1) * step)))
      return true;
  return product(box.lengths) == 0;
}

Shaped slice(Writer &writer, const Shaped &x, const Box &box) {
  if (isWhole(writer, box, x))
    return withShape(writer, x.value, box.lengths);
  if (cannotFit(box, x))
    return empty(writer, box.lengths, elementTypeOf(x.value));
  const auto starts = writer.asIndices(box.starts), lengths = writer.asIndices(box.lengths);
  return {tensor::ExtractSliceOp::create(writer.ops, x.value, starts, lengths,
                                         writer.asIndices(box.steps)),
          box.lengths};
}

Shaped insert(Writer &writer, const Shaped &x, const Box &box, const Shaped &part) {
  if (cannotFit(box, x))
    return x;
  const Value content = reshape(writer, part, box.lengths).value;
  if (isWhole(writer, box, x))
    return withShape(writer, content, x.shape);
  const auto starts = writer.asIndices(box.starts), lengths = writer.asIndices(box.lengths);
  return {tensor::InsertSliceOp::create(writer.ops, content, x.value, starts, lengths,
                                        writer.asIndices(box.steps)),
          x.shape};
}

Shaped pad(Writer &writer, const Shaped &x, ArrayRef<Size> low, ArrayRef<Size> high,
           Value element) {
  Sizes shape;
  for (auto [before, size, behind] : llvm::zip_equal(low, x.shape, high))
    shape.push_back(before + size + behind);
  if (shape == x.shape)
    return x;
  if (product(x.shape) == 0)
    return fill(writer, shape, element);
  const auto before = writer.asIndices(low), behind = writer.asIndices(high);
  return withShape(
      writer, tensor::PadOp::create(writer.ops, Type(), x.value, before, behind, element), shape);
}

Shaped concat(Writer &writer, ArrayRef<Shaped> parts, unsigned axis) {
  Sizes shape = parts.front().shape;
  for (const Shaped &part : parts.drop_front())
    shape[axis] = shape[axis] + part.shape[axis];
  const Values values = llvm::map_to_vector(parts, std::mem_fn(&Shaped::value));
  return withShape(writer, tensor::ConcatOp::create(writer.ops, axis, values), shape);
}

} // namespace pliant::exported
