//===- LayoutOps.cpp - Constants, moving elements, and control flow -------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Slices.h"
#include "compiler/import/mlir/FunctionOps.h"
#include "compiler/import/tosa/Dialect.h"

namespace pliant::text::tosa {

static Array constantValues(const Node &node) { return constantArray(node, "values"); }

static Array concatenate(const Node &node) {
  return concatenateOperands(node, node.integer("axis"));
}

static Tensor padEdges(const Node &node) {
  const Tensor x = node.tensor(0);
  Sizes low, high;
  for (const auto [i, amount] : llvm::enumerate(shapeOperand(node, 1, 2 * x.rank())))
    (i % 2 == 0 ? low : high).push_back(requireSize(amount, "padding cannot be {0}"));
  return pad(x, low, high, cast(node.scalar(2), x.dtype()));
}

static Tensor reshapeTo(const Node &node) {
  return reshapeInferring(node.tensor(0), node.sizes(1));
}

static Tensor reverseAxis(const Node &node) {
  return reverse(node.tensor(0), {node.integer("axis")});
}

/// In MLIR, a size of -1 takes the rest of its axis.
static Tensor sliceBox(const Node &node) {
  const Tensor x = node.tensor(0);
  Box box{shapeOperand(node, 1, x.rank()), shapeOperand(node, 2, x.rank()), Sizes(x.rank(), 1)};
  for (auto [start, length, whole] : llvm::zip_equal(box.starts, box.lengths, x.shape()))
    if (length == -1)
      length = whole - start;
  return extractBox(x, box);
}

static Tensor repeat(const Node &node) {
  return tile(node.tensor(0), shapeOperand(node, 1, node.tensor(0).rank()));
}

static Tensor permute(const Node &node) {
  return transpose(node.tensor(0), node.integers("perms"));
}

/// The values are [batch, row, channel], and each batch has indices of its own rows.
static Tensor gatherRows(const Node &node) {
  const Tensor indices = requireRank(node.tensor(1), 2, "the indices");
  return gatherSlices(requireRank(node.tensor(0), 3, "the values"), unsqueeze(indices, {2}), 1,
                      BadIndex::Fail);
}

static Tensor scatterRows(const Node &node) {
  const Tensor x = requireRank(node.tensor(0), 3, "the values");
  const Tensor given = requireRank(node.tensor(1), 2, "the indices");
  const Tensor rows =
      cast(requireShape(given, {x.dim(0), given.dim(1)}, "the indices"), DType::I64);
  const Tensor coordinates = stack({iota(rows.shape(), 0, DType::I64), rows}, 2);
  return scatterSlices(x, coordinates, node.tensor(2), replace, BadIndex::Fail);
}

static Tensors conditional(const Node &node) {
  const Tensors inputs = node.walker.partsOf(node.operands(1));
  return node.walker.branch(
      node.scalar(0), [&] { return node.walker.run(node.region(0), inputs); },
      [&] { return node.walker.run(node.region(1), inputs); });
}

/// It has the operands and the regions of StableHLO's.
static Results whileLoop(const Node &node) { return findOp("stablehlo.while")->onTensors(node); }

Ops layoutOps() {
  return {
      identityOp("tosa.identity"),   terminator("tosa.yield"),       {"tosa.concat", concatenate},
      {"tosa.cond_if", conditional}, {"tosa.const", constantValues}, {"tosa.gather", gatherRows},
      {"tosa.pad", padEdges},        {"tosa.reshape", reshapeTo},    {"tosa.reverse", reverseAxis},
      {"tosa.scatter", scatterRows}, {"tosa.slice", sliceBox},       {"tosa.tile", repeat},
      {"tosa.transpose", permute},   {"tosa.while_loop", whileLoop},
  };
}

} // namespace pliant::text::tosa
