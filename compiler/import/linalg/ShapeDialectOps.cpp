//===- ShapeDialectOps.cpp - The shape dialect ----------------------------===//
// A shape is a vector of sizes. A constraint is checked where it stands, so its
// witness is no value, and a `shape.assuming` is just its body.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/linalg/TensorOps.h"
#include "compiler/import/mlir/FunctionOps.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::text::upstream {

static llvm::SmallVector<Shape> shapesOf(const Node &node) {
  return llvm::map_to_vector(llvm::seq(node.operandCount()),
                             [&](int64_t i) { return node.sizes(i); });
}

/// An op that gives a shape.
static Op shapeOp(const std::string &name, Shape (*shapeFor)(const Node &)) {
  return {"shape." + name, [=](const Node &node) { return vectorOf(shapeFor(node)); }};
}

/// An op that gives a size, a bool or a witness.
static Op scalarOp(const std::string &name, Elements (*compute)(const Node &)) {
  return {"shape." + name, {}, compute};
}

static Shape broadcast(const Node &node) {
  return broadcastShapes(llvm::map_to_vector(shapesOf(node), requireSizes));
}

static Elements isBroadcastable(const Node &node) {
  Scalar fits = true;
  const llvm::SmallVector<Shape> shapes = shapesOf(node);
  for (const auto [i, first] : llvm::enumerate(shapes))
    for (const Shape &second : llvm::drop_begin(shapes, i + 1))
      for (auto [a, b] : llvm::zip(llvm::reverse(first), llvm::reverse(second)))
        fits = fits & (equal(a, b) | equal(a, 1) | equal(b, 1));
  return fits;
}

static Elements areEqual(const Node &node) {
  Scalar same = true;
  const llvm::SmallVector<Shape> shapes = shapesOf(node);
  for (const Shape &shape : shapes) {
    same = same & (shape.size() == shapes.front().size());
    for (auto [a, b] : llvm::zip(shape, shapes.front()))
      same = same & equal(a, b);
  }
  return same;
}

static Elements requireAllEqual(const Node &node) {
  const llvm::SmallVector<Shape> shapes = shapesOf(node);
  for (const Shape &shape : shapes) {
    if (shape.size() != shapes.front().size())
      invalid("the shapes {0} and {1} must be equal", str(shapes.front()), str(shape));
    for (const auto [axis, a, b] : llvm::enumerate(shapes.front(), shape))
      requireEqual(a, b,
                   "the shapes must be equal, but have {0} and {1} in dimension " +
                       std::to_string(axis));
  }
  return {};
}

static Results meet(const Node &node) {
  requireAllEqual(node);
  return node.tensor(0);
}

static Elements requireBroadcastable(const Node &node) {
  broadcast(node);
  return {};
}

static Elements requireTrue(const Node &node) {
  require(node, node.scalar(0), verbatim(node.word("msg")));
  return {};
}

static Elements constantWitness(const Node &node) {
  require(node, node.flag("passing"), "a constraint on shapes does not hold");
  return {};
}

static Results splitAt(const Node &node) {
  const Shape shape = node.sizes(0);
  const std::optional<int64_t> given = node.size(1).constant();
  if (!given)
    unsupported("where a shape is split decides a rank, so it must be a constant");
  const int64_t at = *given < 0 ? *given + std::ssize(shape) : *given;
  if (at < 0 || at > std::ssize(shape))
    invalid("cannot split the shape {0} at {1}", str(shape), *given);
  return Tensors{vectorOf(firstOf(shape, at)), vectorOf(after(shape, at))};
}

static Results reduce(const Node &node) {
  Tensors state = node.walker.partsOf(node.operands(1));
  for (const auto [axis, size] : llvm::enumerate(node.sizes(0))) {
    state.insert(state.begin(), {full({}, Size(axis)), full({}, size)});
    state = node.walker.run(node.region(), state);
  }
  return state;
}

/// Works on two sizes or two shapes.
static Op pairwise(const std::string &name, Scalar (*function)(Scalar, Scalar)) {
  return {"shape." + name,
          [=](const Node &node) {
            return map(function, node.tensor(0),
                       requireShape(node.tensor(1), node.tensor(0).shape(), "operand 1"));
          },
          [=](const Node &node) { return function(node.scalar(0), node.scalar(1)); }};
}

Ops shapeDialectOps() {
  using N = const Node &;
  return {
      constantOp("shape.const_size"),
      identityOp("shape.debug_print"),
      identityOp("shape.from_extent_tensor"),
      identityOp("shape.index_to_size"),
      identityOp("shape.size_to_index"),
      identityOp("shape.to_extent_tensor"),
      inlineOp("shape.assuming", [](N node) -> auto & { return node.region(); }),
      pairwise("add", operator+),
      pairwise("div", floorDiv),
      pairwise("max", max),
      pairwise("min", min),
      pairwise("mul", operator*),
      scalarOp("assuming_all", [](N) { return Elements(); }),
      scalarOp("const_witness", constantWitness),
      scalarOp("cstr_broadcastable", requireBroadcastable),
      scalarOp("cstr_eq", requireAllEqual),
      scalarOp("cstr_require", requireTrue),
      scalarOp(
          "dim",
          [](N node) -> Elements { return pickSize(node, node.array(0).shape(), node.size(1)); }),
      scalarOp("get_extent",
               [](N node) -> Elements { return pickSize(node, node.sizes(0), node.size(1)); }),
      scalarOp("is_broadcastable", isBroadcastable),
      scalarOp("num_elements", [](N node) -> Elements { return product(node.sizes(0)); }),
      scalarOp("rank", [](N node) -> Elements { return node.array(0).dim(0); }),
      scalarOp("shape_eq", areEqual),
      shapeOp("any", [](N node) { return node.sizes(0); }),
      shapeOp("broadcast", broadcast),
      shapeOp("concat", [](N node) { return joined({node.sizes(0), node.sizes(1)}); }),
      shapeOp("const_shape", [](N node) { return sizesOf(node.integers("shape")); }),
      shapeOp("from_extents", [](N node) { return node.sizes(node.operands()); }),
      shapeOp("shape_of", [](N node) { return node.array(0).shape(); }),
      shapeOp("value_as_shape", [](N node) { return node.sizes(0); }),
      {"shape.meet", meet},
      {"shape.reduce", reduce},
      {"shape.split_at", splitAt},
      terminator("shape.assuming_yield"),
      terminator("shape.yield"),
  };
}

} // namespace pliant::text::upstream
