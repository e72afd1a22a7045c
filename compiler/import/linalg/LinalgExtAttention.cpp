//===- LinalgExtAttention.cpp - Attention in torch-mlir and in IREE -------===//

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Attention.h"
#include "compiler/import/linalg/LinalgExt.h"
#include "compiler/import/mlir/Affine.h"
#include "compiler/import/mlir/Types.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace pliant::text::upstream {

/// A mask of floats is added to the scores, and one of integers says which to keep.
static Tensor attendBy(const Tensor &scores, const Tensor &mask, const Tensor &values) {
  if (!mask.exists())
    return attend(attentionWeights(scores), values);
  return attend(attentionWeights(masked(scores, isFloat(mask.dtype()) ? mask : lowestBits(mask))),
                values);
}

/// Queries, keys, values and perhaps a mask, all as the builder has them.
Results torchAttention(const Node &node) {
  const int64_t inputs = countInputs(node, 3, 4, 1);
  const Scalar scale = node.find("scale") ? Scalar(node.real("scale")) : Scalar();
  const Tensor y = attendBy(attentionScores(node.tensor(0), node.tensor(1), scale),
                            inputs == 4 ? node.tensor(3) : Tensor(), node.tensor(2));
  return cast(requireShape(y, node.array(inputs).shape(), "the result"), node.resultDType());
}

namespace {

/// IREE says by indexing maps which axes belong together. The operands that a loop appears in tell
/// its role, and the loops of each role become one axis of the builder's layout.
class AttentionLoops {
public:
  using Loops = llvm::SmallVector<unsigned, 2>;
  using Layout = llvm::SmallVector<Loops>;
  enum Operand : uint8_t { Query, Key, Value, Scale, Mask };

  AttentionLoops(const Node &node, int64_t output) : node(node), output(output) {
    readMaps();
    for (unsigned loop = 0; loop < maps[Query].getNumDims(); ++loop) {
      extents.push_back(extentOf(loop));
      const auto isIn = [&](int64_t operand) { return maps[operand].isFunctionOfDim(loop); };
      if (!isIn(output) && isIn(Query) == isIn(Value))
        invalid("loop {0} is summed over, so it must index the queries or the values, not both",
                loop);
      if (!isIn(output))
        (isIn(Query) ? features : keys).push_back(loop);
      else if (isIn(Value) && !isIn(Query) && !isIn(Key))
        columns.push_back(loop);
      else
        batch.push_back({loop});
    }
    const auto isOwnOfQueries = [&](const Loops &one) {
      return !maps[Key].isFunctionOfDim(one[0]) && !maps[Value].isFunctionOfDim(one[0]);
    };
    if (const auto last = llvm::find_if(llvm::reverse(batch), isOwnOfQueries);
        last != batch.rend()) {
      queries = *last;
      batch.erase(std::prev(last.base()));
    }
  }

  /// An operand as [batch..., rows, columns].
  Tensor arranged(int64_t operand, const Loops &rows, const Loops &across) const {
    const Layout layout = layoutOf(rows, across);
    for (unsigned loop = 0; loop < extents.size(); ++loop)
      if (maps[operand].isFunctionOfDim(loop) &&
          llvm::none_of(layout, [&](const Loops &axis) { return llvm::is_contained(axis, loop); }))
        invalid("operand {0} cannot depend on loop {1}", operand, loop);
    const Tensor x = node.tensor(operand);
    const Shape shape = llvm::map_to_vector<4>(
        layout, [&](const Loops &axis) { return product(among(extents, axis)); });
    return generate(shape, [&](const Index &i) {
      return x.at(evaluate(maps[operand], loopsAt(i, rows, across)));
    });
  }

  /// The loops' indices for an index of [batch..., rows, columns].
  Index loopsAt(const Index &index, const Loops &rows, const Loops &across) const {
    Index loops(extents.size());
    for (const auto &[axis, position] : llvm::zip_equal(layoutOf(rows, across), index))
      for (const auto &[loop, i] : llvm::zip_equal(axis, unflatten(position, among(extents, axis))))
        loops[loop] = i;
    return loops;
  }

  /// From [batch..., queries, columns] to the output's layout.
  Tensor asOutput(const Tensor &y) const {
    return generate(node.array(output).shape(), [&](const Index &index) {
      Index loops(extents.size());
      for (const auto [axis, i] : llvm::enumerate(index))
        loops[maps[output].getDimPosition(axis)] = i;
      return y.at(llvm::map_to_vector<4>(layoutOf(queries, columns), [&](const Loops &axis) {
        return flatten(among(loops, axis), among(extents, axis));
      }));
    });
  }

  /// `features` are those of queries and keys, and `columns` those of values.
  Loops queries, keys, features, columns;

private:
  static Sizes among(const Sizes &all, const Loops &loops) {
    return llvm::map_to_vector<4>(loops, [&](unsigned loop) { return all[loop]; });
  }

  Layout layoutOf(const Loops &rows, const Loops &across) const {
    Layout layout = batch;
    layout.append({rows, across});
    return layout;
  }

  void readMaps() {
    auto list = mlir::dyn_cast<mlir::ArrayAttr>(node.attribute("indexing_maps"));
    if (list && llvm::all_of(list, llvm::IsaPred<mlir::AffineMapAttr>))
      llvm::append_range(maps, list.getAsValueRange<mlir::AffineMapAttr>());
    // The scale had no map at first.
    if (std::ssize(maps) == output)
      maps.insert(maps.begin() + Scale, maps[Query].getSubMap({}));
    if (std::ssize(maps) != output + 1)
      invalid("it needs an indexing map for each operand");
    for (const auto [i, map] : llvm::enumerate(maps))
      if (!map.isProjectedPermutation() || map.getNumDims() != maps[Query].getNumDims() ||
          map.getNumResults() != node.array(static_cast<int64_t>(i)).rank())
        invalid("indexing map {0} must name one of the loops for each axis of its operand", i);
  }

  Size extentOf(unsigned loop) const {
    std::optional<Size> extent;
    for (const auto [i, map] : llvm::enumerate(maps))
      if (const auto axis = map.getResultPosition(mlir::getAffineDimExpr(loop, map.getContext()))) {
        const Size size = node.array(static_cast<int64_t>(i)).dim(*axis);
        extent = requireEqual(size, extent.value_or(size),
                              llvm::formatv("dimension {0} of operand {1} is ", *axis, i).str() +
                                  "{0}, but an earlier operand has {1} for the same loop");
      }
    if (!extent)
      invalid("no operand gives the size of loop {0}", loop);
    return *extent;
  }

  const Node &node;
  int64_t output;
  llvm::SmallVector<mlir::AffineMap> maps;
  Shape extents;
  Layout batch;
};

} // namespace

/// The body may change each scaled score, before the mask. Mostly it yields its argument, and the
/// score is then not rounded to that argument's type.
static Tensor throughBody(const Node &node, const AttentionLoops &loops, const Tensor &scores) {
  if (node.op->getNumRegions() == 0)
    return scores;
  mlir::Block &body = node.region().front();
  if (body.getNumArguments() != 1)
    invalid("its body must take one score");
  if (llvm::hasSingleElement(body) && llvm::equal(body.front().getOperands(), body.getArguments()))
    return scores;
  return generate(scores.shape(), [&](const Index &i) {
    const llvm::SaveAndRestore position(node.walker.position,
                                        loops.loopsAt(i, loops.queries, loops.keys));
    const Scalar score = cast(scores.at(i), leafDType(body.getArgument(0).getType()));
    return cast(evaluateBody(node, score), scores.dtype());
  });
}

Results ireeAttention(const Node &node) {
  using enum AttentionLoops::Operand;
  const int64_t inputs = countInputs(node, 4, 5, 1);
  const AttentionLoops loops(node, inputs);
  const Tensor q = loops.arranged(Query, loops.queries, loops.features);
  const Tensor k = loops.arranged(Key, loops.keys, loops.features);
  const Tensor v = loops.arranged(Value, loops.keys, loops.columns);
  const Tensor mask = inputs > Mask ? loops.arranged(Mask, loops.queries, loops.keys) : Tensor();
  const Tensor scores = throughBody(node, loops, attentionScores(q, k, node.scalar(Scale)));
  return cast(loops.asOutput(attendBy(scores, mask, v)), node.resultDType());
}

} // namespace pliant::text::upstream
