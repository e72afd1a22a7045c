//===- ShapeOps.cpp - Ops that rearrange elements, or ask for sizes -------===//
// A static op and its dynamic twin share their code: the one takes from its
// attributes and its result's type what the other takes from operands.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Slices.h"
#include "compiler/import/mlir/FunctionOps.h"
#include "compiler/import/mlir/Types.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::text::hlo {

using View = std::function<Tensor(const Node &, const Tensor &)>;

/// An op that does the same to each part of its first operand.
static Op viewOp(const std::string &name, const View &view) {
  return {"stablehlo." + name, [=](const Node &node) {
            return node.array(0).each([&](const Tensor &part) { return view(node, part); });
          }};
}

/// The same for one that leaves a single element as it is, and so may stand in a body.
static Op elementViewOp(const std::string &name, const View &view) {
  Op op = viewOp(name, view);
  op.onElements = [](const Node &node) { return node.number(0); };
  return op;
}

static Sizes sizesIn(const Node &node, llvm::StringRef attribute) {
  return sizesOf(node.integers(attribute));
}

/// A result may have a bounded size, which is that of the operand's axis that goes there.
static Tensor broadcastInDim(const Node &node, const Tensor &x) {
  const Axes axes = node.integers("broadcast_dimensions");
  auto type = mlir::dyn_cast<mlir::RankedTensorType>(node.resultType());
  std::map<int64_t, Size> dynamic;
  for (auto [axis, size] : llvm::zip(axes, x.shape()))
    if (type && axis >= 0 && axis < type.getRank() && type.isDynamicDim(axis))
      dynamic[axis] = size;
  return broadcastInto(x, node.resultShape(0, llvm::to_vector(llvm::make_second_range(dynamic))),
                       axes);
}

/// The hints are checked, and then spare the choice at run time.
static Tensor dynamicBroadcastInDim(const Node &node, const Tensor &x) {
  const Axes axes = node.integers("broadcast_dimensions");
  const Tensor unhinted = broadcastInto(x, node.sizes(1), axes);
  const Axes same = node.integers("known_nonexpanding_dimensions");
  const Axes expanding = node.integers("known_expanding_dimensions");
  if (same.empty() && expanding.empty())
    return unhinted;
  Shape shape = x.shape();
  for (const int64_t axis : same)
    shape[x.axis(axis)] = unhinted.dim(axes[x.axis(axis)]);
  for (const int64_t axis : expanding)
    shape[x.axis(axis)] = 1;
  return broadcastInto(requireShape(x, shape, "the operand"), unhinted.shape(), axes);
}

static Tensor broadcast(const Node &node, const Tensor &x) {
  return broadcastTo(x, joined({sizesIn(node, "broadcast_sizes"), x.shape()}));
}

/// One bounded size of the result follows from the others.
static Tensor staticReshape(const Node &node, const Tensor &x) {
  auto type = mlir::dyn_cast<mlir::RankedTensorType>(node.resultType());
  if (!type || type.getNumDynamicDims() != 1)
    return reshape(x, node.resultShape());
  return reshapeInferring(x, llvm::map_to_vector(type.getShape(), [](int64_t size) {
                            return Size(mlir::ShapedType::isDynamic(size) ? -1 : size);
                          }));
}

static Box boxBetween(const Sizes &starts, const Sizes &limits, const Sizes &strides) {
  if (limits.size() != starts.size() || strides.size() != starts.size())
    invalid("found {0} starts, {1} limits and {2} strides", starts.size(), limits.size(),
            strides.size());
  Box box{.starts = starts, .steps = strides};
  for (auto [start, limit, stride] : llvm::zip_equal(starts, limits, strides)) {
    check(Scalar(stride) > 0, "a stride must be positive, but is {0}", {stride});
    box.lengths.push_back(
        ceilDiv(requireSize(limit - start, "a slice's limit less its start is {0}"), stride));
  }
  return box;
}

static Tensor slice(const Node &node, const Tensor &x) {
  return extractBox(x, boxBetween(sizesIn(node, "start_indices"), sizesIn(node, "limit_indices"),
                                  sizesIn(node, "strides")));
}

/// JAX writes a `dynamic_slice` of dynamic sizes this way, so the slice is moved into range too.
static Tensor realDynamicSlice(const Node &node, const Tensor &x) {
  const Sizes starts = node.sizes(1), limits = node.sizes(2);
  const Box whole = boxBetween(starts, limits, Sizes(starts.size(), 1));
  Box box = boxBetween(starts, limits, node.sizes(3));
  box.starts = clampedBox(x.shape(), Scalars(starts.begin(), starts.end()), whole.lengths).starts;
  return extractBox(x, box);
}

static Tensor dynamicSlice(const Node &node, const Tensor &x) {
  return extractBox(x, clampedBox(x.shape(), node.walker.elementsOf(node.operands(1)),
                                  sizesIn(node, "slice_sizes")));
}

/// A bounded size may also grow again, up to its bound. What it uncovers is zero.
static Tensor setDimensionSize(const Node &node, const Tensor &x) {
  const int64_t axis = x.axis(node.integer("dimension"));
  const Size size = requireSize(node.size(1), "a tensor cannot have the size {0}");
  const std::optional<int64_t> bound = boundOf(node.operand(0).getType(), axis);
  check(Scalar(size) <= (bound ? Size(*bound) : x.dim(axis)), "the size {0} is over its bound {1}",
        {size, bound ? Size(*bound) : x.dim(axis)});
  if (!bound)
    return narrow(x, axis, 0, size);
  const Sizes none(x.rank());
  return pad(x, none, replaced(none, axis, size - x.dim(axis)), zeroOf(x.dtype()).real);
}

/// Applies `operation` to the parts of the first two operands in pairs.
static Results pairwise(const Node &node,
                        llvm::function_ref<Tensor(const Tensor &, const Tensor &)> operation) {
  const Array a = node.array(0), b = node.array(1);
  if (a.dtype() != b.dtype())
    invalid("operands have different types, {0} and {1}", a.str(), b.str());
  return a.eachWith(b, operation);
}

static Results dynamicUpdateSlice(const Node &node) {
  const Scalars starts = node.walker.elementsOf(node.operands(2));
  return pairwise(node, [&](const Tensor &x, const Tensor &content) {
    return insertBox(x, clampedBox(x.shape(), starts, content.shape()), content);
  });
}

static Results padWith(const Node &node, const Sizes &low, const Sizes &high,
                       const Sizes &interior) {
  return pairwise(node, [&](const Tensor &x, const Tensor &value) {
    return padInterior(x, low, high, interior, value.item());
  });
}

static Results pad(const Node &node) {
  return padWith(node, sizesIn(node, "edge_padding_low"), sizesIn(node, "edge_padding_high"),
                 sizesIn(node, "interior_padding"));
}

static Results dynamicPad(const Node &node) {
  return padWith(node, node.sizes(2), node.sizes(3), node.sizes(4));
}

static Results concatenate(const Node &node) {
  return concatenateOperands(node, node.integer("dimension"));
}

static Results iotaOf(const Node &node, const Sizes &sizes) {
  const Shape shape = requireSizes(sizes);
  const DType dtype = node.resultDType();
  return cast(Array(iota(shape, node.integer("iota_dimension"), partOf(dtype))), dtype);
}

static Elements getDimensionSize(const Node &node) {
  const Size size = node.array(0).dim(node.integer("dimension"));
  check(Scalar(size) <= INT32_MAX, "the size {0} does not fit into this op's 32 bits", {size});
  return cast(size, DType::I32);
}

Ops shapeOps() {
  return {
      elementViewOp("broadcast", broadcast),
      elementViewOp("broadcast_in_dim", broadcastInDim),
      elementViewOp("reshape", staticReshape),
      viewOp("dynamic_broadcast_in_dim", dynamicBroadcastInDim),
      viewOp("dynamic_reshape",
             [](const Node &node, const Tensor &x) { return reshape(x, node.sizes(1)); }),
      viewOp("dynamic_slice", dynamicSlice),
      viewOp("real_dynamic_slice", realDynamicSlice),
      viewOp("reverse", [](const Node &node,
                           const Tensor &x) { return reverse(x, node.integers("dimensions")); }),
      viewOp("set_dimension_size", setDimensionSize),
      viewOp("slice", slice),
      viewOp("transpose",
             [](const Node &node, const Tensor &x) {
               return transpose(x, node.integers("permutation"));
             }),
      {"stablehlo.concatenate", concatenate},
      {"stablehlo.dynamic_iota", [](const Node &node) { return iotaOf(node, node.sizes(0)); }},
      {"stablehlo.dynamic_pad", dynamicPad},
      {"stablehlo.dynamic_update_slice", dynamicUpdateSlice},
      {"stablehlo.get_dimension_size", {}, getDimensionSize},
      {"stablehlo.iota", [](const Node &node) { return iotaOf(node, node.resultShape()); }},
      {"stablehlo.pad", pad},
  };
}

} // namespace pliant::text::hlo
