//===- TensorOps.cpp - The tensor dialect ---------------------------------===//
// What the dialect leaves undefined, such as an index out of range, is an error.
//===----------------------------------------------------------------------===//

#include "compiler/import/linalg/TensorOps.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Slices.h"
#include "compiler/import/mlir/FunctionOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::text::upstream {

namespace tensor = mlir::tensor;

static Array reshaped(const Array &x, llvm::ArrayRef<Size> shape) {
  return x.each([&](const Tensor &part) { return reshape(part, shape); });
}

static Results empty(const Node &node) {
  return full(node.resultShape(0, node.sizes(node.operands())), zeroOf(node.resultDType()));
}

static Results splat(const Node &node) {
  return full(node.resultShape(0, node.sizes(node.operands(1))), node.number(0));
}

static Results fromElements(const Node &node) {
  const DType dtype = node.resultDType();
  const Tensor all = vectorOf(node.walker.elementsOf(node.operands()), partOf(dtype));
  if (isComplex(dtype))
    return deinterleave(reshape(all, joined({node.resultShape(), Size(2)})));
  return reshape(all, node.resultShape());
}

static Number evaluateAt(const Node &node, const Index &index, Scalar condition = true) {
  return Number::of(
      node.walker.evaluateIf(condition, node.region(), Scalars(index.begin(), index.end())));
}

static Results generate(const Node &node) {
  return generateNumbers(node.resultShape(0, node.sizes(node.operands())),
                         [&](const Index &i) { return evaluateAt(node, i); });
}

static Results pad(const Node &node) {
  auto op = mlir::cast<tensor::PadOp>(node.op);
  const Array x = node.array(0);
  const Sizes low = node.sizes(op.getMixedLowPad()), high = node.sizes(op.getMixedHighPad());
  const Array padded =
      x.each([&](const Tensor &part) { return pad(part, low, high, zeroOf(part.dtype()).real); });
  return generateNumbers(padded.shape(), [&](const Index &i) {
    Index source;
    Scalar inside = true;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      source.push_back(i[axis] - low[axis]);
      if (low[axis] != 0 || high[axis] != 0)
        inside = inside & inBounds(source.back(), x.dim(axis));
    }
    return x.atIf(inside, source, evaluateAt(node, i, ~inside));
  });
}

//===----------------------------------------------------------------------===//
// Sizes and shapes
//===----------------------------------------------------------------------===//

Size pickSize(const Node &node, llvm::ArrayRef<Size> sizes, const Size &position) {
  require(node, inBounds(position, sizes.size()), "dimension {0} is out of range for rank {1}",
          {position, sizes.size()});
  Size picked;
  for (const auto [axis, size] : llvm::enumerate(sizes))
    picked = selectSize(equal(position, Size(axis)), size, picked);
  return picked;
}

static Elements dim(const Node &node) {
  return pickSize(node, node.array(0).shape(), node.size(1));
}

static Results collapseShape(const Node &node) {
  const Array x = node.array(0);
  Shape shape;
  for (const auto &group : mlir::cast<tensor::CollapseShapeOp>(node.op).getReassociationIndices())
    shape.push_back(product(llvm::ArrayRef<Size>(x.shape()).slice(group.front(), group.size())));
  return reshaped(x, shape);
}

static Results expandShape(const Node &node) {
  auto op = mlir::cast<tensor::ExpandShapeOp>(node.op);
  const Array x = node.array(0);
  const Shape shape = node.sizes(op.getMixedOutputShape());
  const Array expanded = reshaped(x, shape);
  for (const auto &[size, group] : llvm::zip(x.shape(), op.getReassociationIndices()))
    requireEqual(size, product(llvm::ArrayRef(shape).slice(group.front(), group.size())),
                 "cannot expand a size of {0} into sizes whose product is {1}");
  return expanded;
}

//===----------------------------------------------------------------------===//
// Elements and slices
//===----------------------------------------------------------------------===//

static Elements extract(const Node &node) {
  const Array x = node.array(0);
  const Index index = node.sizes(node.operands(1));
  Scalar valid = true;
  for (const auto [axis, i] : llvm::enumerate(index)) {
    const Size size = x.dim(static_cast<int64_t>(axis));
    require(node, inBounds(i, size), "index {0} is out of range for a size of {1}", {i, size});
    valid = valid & inBounds(i, size);
  }
  return x.atIf(valid, index, zeroOf(x.dtype()));
}

static Array inserted(const Array &x, const Box &box, const Array &content) {
  return x.eachWith(content, [&](const Tensor &whole, const Tensor &part) {
    return insertBox(whole, box, part);
  });
}

static Results insert(const Node &node) {
  const Array x = node.array(1);
  const Sizes ones(x.rank(), 1);
  return inserted(x, {node.sizes(node.operands(2)), ones, ones}, full(ones, node.number(0)));
}

static Box boxOf(const Node &node) {
  auto op = mlir::cast<mlir::OffsetSizeAndStrideOpInterface>(node.op);
  return {node.sizes(op.getMixedOffsets()), node.sizes(op.getMixedSizes()),
          node.sizes(op.getMixedStrides())};
}

static Axes axesIn(const llvm::SmallBitVector &bits) {
  return Axes(bits.set_bits_begin(), bits.set_bits_end());
}

static Results extractSlice(const Node &node) {
  const Axes dropped = axesIn(mlir::cast<tensor::ExtractSliceOp>(node.op).getDroppedDims());
  return node.array(0).each(
      [&](const Tensor &part) { return squeeze(extractBox(part, boxOf(node)), dropped); });
}

Array insertSlice(const Node &node, const Array &destination) {
  auto parallel = mlir::dyn_cast<tensor::ParallelInsertSliceOp>(node.op);
  const Axes dropped =
      axesIn(parallel ? parallel.getDroppedDims()
                      : mlir::cast<tensor::InsertSliceOp>(node.op).getDroppedDims());
  return inserted(destination, boxOf(node),
                  node.array(0).each([&](const Tensor &part) { return unsqueeze(part, dropped); }));
}

namespace {

/// What `tensor.gather` and `tensor.scatter` share: each row of the indices picks a slice of `x`.
struct Slices {
  Slices(const Array &x, const Tensor &indices, const Axes &axes)
      : x(x), indices(indices), axes(axes), rowRank(indices.rank() - 1),
        shape(firstOf(indices.shape(), rowRank)) {
    for (const auto [axis, size] : llvm::enumerate(x.shape()))
      shape.push_back(llvm::is_contained(axes, axis) ? 1 : size);
    requireEqual(indices.dim(-1), axes.size(),
                 "the indices hold {0} coordinates, but {1} axes are indexed");
  }

  /// The index in `x` for an index of `shape`, and whether it is in bounds.
  std::pair<Index, Scalar> locate(const Index &i) const {
    Index place = after(i, rowRank);
    Scalar allValid = true;
    for (const auto [column, axis] : llvm::enumerate(axes)) {
      const Scalar index = indices.at(joined({firstOf(i, rowRank), Size(column)}));
      const auto [at, valid] = resolveIndex(index, x.dim(axis), BadIndex::Fail);
      place[axis] = at;
      allValid = allValid & valid;
    }
    return {place, allValid};
  }

  /// The axes of size 1, if a tensor of the slices that has this `rank` leaves them out.
  Axes droppedAt(int64_t rank) const {
    return rank == std::ssize(shape)
               ? Axes()
               : llvm::map_to_vector<4>(axes, [&](int64_t axis) { return axis + rowRank; });
  }

  Array x;
  Tensor indices;
  Axes axes;
  int64_t rowRank;
  Shape shape;
};

} // namespace

static Results gatherSlices(const Node &node) {
  const Slices slices(node.array(0), node.tensor(1), node.integers("gather_dims"));
  const Axes dropped = slices.droppedAt(mlir::cast<mlir::ShapedType>(node.resultType()).getRank());
  return generateNumbers(slices.shape,
                         [&](const Index &i) {
                           const auto [place, valid] = slices.locate(i);
                           return slices.x.atIf(valid, place, zeroOf(slices.x.dtype()));
                         })
      .each([&](const Tensor &part) { return squeeze(part, dropped); });
}

static Results scatterSlices(const Node &node) {
  const Slices slices(node.array(1), node.tensor(2), node.integers("scatter_dims"));
  const Array source = node.array(0).each([&](const Tensor &part) {
    return requireShape(unsqueeze(part, slices.droppedAt(part.rank())), slices.shape, "the source");
  });
  return update(slices.x.parts(), {}, [&](const Index &, llvm::ArrayRef<Buffer> out) {
    forEachIndex(slices.shape, [&](const Index &i) {
      const auto [place, valid] = slices.locate(i);
      when(valid, [&] {
        for (auto [buffer, part] : llvm::zip_equal(out, source.at(i).parts()))
          buffer.write(place, part);
      });
    });
  });
}

Ops tensorOps() {
  return {
      identityOp("tensor.cast"),
      {"tensor.collapse_shape", collapseShape},
      {"tensor.concat",
       [](const Node &node) { return concatenateOperands(node, node.integer("dim")); }},
      {"tensor.dim", {}, dim},
      {"tensor.empty", empty},
      {"tensor.expand_shape", expandShape},
      {"tensor.extract", {}, extract},
      {"tensor.extract_slice", extractSlice},
      {"tensor.from_elements", fromElements},
      {"tensor.gather", gatherSlices},
      {"tensor.generate", generate},
      {"tensor.insert", insert},
      {"tensor.insert_slice", [](const Node &node) { return insertSlice(node, node.array(1)); }},
      {"tensor.pad", pad},
      terminator("tensor.parallel_insert_slice"),
      {"tensor.rank", {}, [](const Node &node) { return Size(node.array(0).rank()); }},
      {"tensor.reshape", [](const Node &node) { return reshaped(node.array(0), node.sizes(1)); }},
      {"tensor.scatter", scatterSlices},
      {"tensor.splat", splat},
      terminator("tensor.yield"),
  };
}

} // namespace pliant::text::upstream
