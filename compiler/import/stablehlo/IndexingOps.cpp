//===- IndexingOps.cpp - Gathers and scatters -----------------------------===//

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/Slices.h"
#include "compiler/import/mlir/OpTable.h"
#include "compiler/import/stablehlo/Body.h"

#include "llvm/ADT/Sequence.h"

namespace pliant::text::hlo {

static Results gatherWith(const Node &node, const Sizes &lengths) {
  const SliceLayout layout{.window = node.integers("offset_dims"),
                           .collapsed = node.integers("collapsed_slice_dims"),
                           .operandBatch = node.integers("operand_batching_dims"),
                           .indicesBatch = node.integers("start_indices_batching_dims"),
                           .indexed = node.integers("start_index_map"),
                           .coordinateAxis = node.integer("index_vector_dim", 0)};
  return node.array(0).each(
      [&](const Tensor &part) { return gatherBoxes(part, node.tensor(1), layout, lengths); });
}

static Results gather(const Node &node) {
  return gatherWith(node, sizesOf(node.integers("slice_sizes")));
}

static Results dynamicGather(const Node &node) { return gatherWith(node, node.sizes(2)); }

static Results scatter(const Node &node) {
  const SliceLayout layout{.window = node.integers("update_window_dims"),
                           .collapsed = node.integers("inserted_window_dims"),
                           .operandBatch = node.integers("input_batching_dims"),
                           .indicesBatch = node.integers("scatter_indices_batching_dims"),
                           .indexed = node.integers("scatter_dims_to_operand_dims"),
                           .coordinateAxis = node.integer("index_vector_dim", 0)};
  const Combining combine(node, node.region());
  return scatterBoxes(combine.operands(0), node.tensor(combine.count()),
                      combine.operands(combine.count() + 1), layout, combine);
}

/// The axes of the indices, after those that they share with the operand, replace `dim`.
static Results torchIndexSelect(const Node &node) {
  const Array x = node.array(0);
  const Tensor indices = node.tensor(1);
  const int64_t axis = x.real.axis(node.integer("dim"));
  int64_t shared = node.integer("batch_dims");
  shared += shared < 0 ? indices.rank() : 0;
  if (shared < 0 || shared > std::min(axis, indices.rank()))
    invalid("{0} and {1} cannot share {2} batch axes", x.str(), indices.str(), shared);

  const int64_t ownCount = indices.rank() - shared;
  SliceLayout layout{.collapsed = {axis}, .indexed = {axis}, .coordinateAxis = indices.rank()};
  layout.operandBatch = layout.indicesBatch = llvm::to_vector<4>(llvm::seq(shared));
  for (int64_t other = shared; other < x.rank(); ++other)
    if (other != axis)
      layout.window.push_back(other < axis ? other : other + ownCount - 1);
  return x.each([&](const Tensor &part) { return gatherBoxes(part, indices, layout, x.shape()); });
}

Ops indexingOps() {
  return {
      {"stablehlo.dynamic_gather", dynamicGather},
      {"stablehlo.gather", gather},
      {"stablehlo.scatter", scatter},
      {"stablehlo.torch_index_select", torchIndexSelect},
  };
}

} // namespace pliant::text::hlo
