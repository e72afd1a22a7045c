//===- StructuredOps.cpp - linalg.generic, and all that stands for one ----===//
// A named op has the indexing maps and the body of its generic form, so one
// import serves them all. The loops that an output's map leaves out are folded:
//
//   out[m, n] += a[m, k] * b[k, n]   =>   generate({m, n}, foldOver({k}, ...))
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Reductions.h"
#include "compiler/import/mlir/Affine.h"
#include "compiler/import/mlir/OpTable.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace pliant::text::upstream {

namespace linalg = mlir::linalg;

bool isStructured(mlir::Operation *op) { return mlir::isa<linalg::LinalgOp>(op); }

static std::optional<unsigned> loopOf(mlir::AffineExpr index) {
  auto dim = mlir::dyn_cast<mlir::AffineDimExpr>(index);
  return dim ? std::optional(dim.getPosition()) : std::nullopt;
}

/// Whether the extremes of `index` are at the corners of the loops.
static bool isLinear(mlir::AffineExpr index) {
  auto binary = mlir::dyn_cast<mlir::AffineBinaryOpExpr>(index);
  if (!binary)
    return true;
  return binary.getKind() == mlir::AffineExprKind::Mul
             ? mlir::isa<mlir::AffineConstantExpr>(binary.getRHS()) && isLinear(binary.getLHS())
             : binary.getKind() == mlir::AffineExprKind::Add && isLinear(binary.getLHS()) &&
                   isLinear(binary.getRHS());
}

namespace {

class LoopNest {
public:
  explicit LoopNest(const Node &node)
      : node(node), op(mlir::cast<linalg::LinalgOp>(node.op)), maps(op.getIndexingMapsArray()),
        inputCount(op.getNumDpsInputs()) {
    for (int64_t i = 0; i < node.operandCount(); ++i)
      operands.push_back(node.array(i));
    findExtents();
    for (int64_t i = 0; i < node.operandCount(); ++i)
      checkBounds(i);
  }

  Tensors results() const {
    const auto outputs = llvm::seq(inputCount, node.operandCount());
    const std::optional<llvm::SmallBitVector> kept = loopsOfOutput(inputCount);
    if (!kept || !llvm::all_of(outputs, [&](int64_t i) { return loopsOfOutput(i) == kept; }))
      return runInOrder();

    // Outputs with one map share a formula.
    llvm::DenseMap<mlir::AffineMap, Tensors> byMap;
    Tensors parts;
    for (const int64_t i : outputs) {
      if (!byMap.contains(maps[i]))
        byMap[maps[i]] = generateLike(i, *kept);
      llvm::append_range(
          parts, llvm::ArrayRef(byMap[maps[i]]).slice(parts.size(), operands[i].parts().size()));
    }
    return parts;
  }

private:
  void findExtents() {
    llvm::SmallVector<std::optional<Size>> found(op.getNumLoops());
    for (const auto [i, map, x] : llvm::enumerate(maps, operands))
      for (const auto [axis, index] : llvm::enumerate(map.getResults()))
        if (const std::optional<unsigned> loop = loopOf(index)) {
          const Size size = x.dim(static_cast<int64_t>(axis));
          found[*loop] =
              requireEqual(size, found[*loop].value_or(size),
                           llvm::formatv("dimension {0} of operand {1} is ", axis, i).str() +
                               "{0}, but an earlier operand has {1} for the same loop");
        }
    for (const std::optional<Size> &extent : found)
      extents.push_back(*extent); // The verifier has found a size for each loop.
  }

  void checkBounds(int64_t operand) const {
    const mlir::AffineMap map = maps[operand];
    Scalar isEmpty = false;
    for (const Size &extent : extents)
      isEmpty = isEmpty | equal(extent, 0);
    const Index origin = evaluate(map, Index(extents.size()));
    for (const auto [axis, index] : llvm::enumerate(map.getResults())) {
      if (loopOf(index) || !isLinear(index))
        continue;
      Size lowest = origin[axis], highest = origin[axis];
      for (const auto [loop, extent] : llvm::enumerate(extents)) {
        const Size slope =
            evaluate(map, replaced(Index(extents.size()), loop, 1))[axis] - origin[axis];
        Size &end = slope.constant() < 0 ? lowest : highest;
        end = end + slope * (extent - 1);
      }
      const Size size = operands[operand].dim(static_cast<int64_t>(axis));
      check(isEmpty | ((Scalar(lowest) >= 0) & (Scalar(highest) < size)),
            "the loops reach from {0} to {1} along dimension {2} of operand {3}, whose size is {4}",
            {lowest, highest, axis, operand, size});
    }
  }

  /// The loops that tell an output's elements apart, if each element has one place among them.
  std::optional<llvm::SmallBitVector> loopsOfOutput(int64_t operand) const {
    llvm::SmallBitVector loops(extents.size());
    for (const auto [axis, index] : llvm::enumerate(maps[operand].getResults())) {
      const std::optional<unsigned> loop = loopOf(index);
      if (loop ? loops.test(*loop)
               : index != 0 || operands[operand].dim(static_cast<int64_t>(axis)) != 1)
        return std::nullopt;
      if (loop)
        loops.set(*loop);
    }
    return loops;
  }

  /// An operand's index, and whether it is in bounds. Checks what `checkBounds` could not.
  std::pair<Index, Scalar> locate(int64_t operand, const Index &loops) const {
    const Index index = evaluate(maps[operand], loops);
    Scalar valid = true;
    for (const auto [expression, i, size] :
         llvm::zip_equal(maps[operand].getResults(), index, operands[operand].shape()))
      if (!isLinear(expression)) {
        check(inBounds(i, size), "index {0} is out of range for a size of {1}", {i, size});
        valid = valid & inBounds(i, size);
      }
    return {index, valid};
  }

  Scalars elementsOf(int64_t first, int64_t end, const Index &loops) const {
    Scalars elements;
    for (int64_t i = first; i < end; ++i) {
      const auto [index, valid] = locate(i, loops);
      elements.append(operands[i].atIf(valid, index, zeroOf(operands[i].dtype())).parts());
    }
    return elements;
  }

  Scalars step(const Index &loops, const Scalars &outputs) const {
    Scalars arguments = elementsOf(0, inputCount, loops);
    arguments.append(outputs);
    const llvm::SaveAndRestore position(node.walker.position, loops);
    return node.walker.evaluate(node.region(), arguments);
  }

  /// All outputs, laid out as `operand` is.
  Tensors generateLike(int64_t operand, const llvm::SmallBitVector &kept) const {
    const llvm::SmallBitVector folded = ~kept;
    const Shape foldedExtents =
        llvm::map_to_vector<4>(folded.set_bits(), [&](int loop) { return extents[loop]; });
    return generateAll(operands[operand].shape(), [&](const Index &i) {
      Index loops(extents.size());
      for (auto [index, position] : llvm::zip_equal(maps[operand].getResults(), i))
        if (const std::optional<unsigned> loop = loopOf(index))
          loops[*loop] = position;
      return foldAllOver(foldedExtents, elementsOf(inputCount, node.operandCount(), loops),
                         [&](const Index &r, const Scalars &running) {
                           for (auto [loop, position] : llvm::zip(folded.set_bits(), r))
                             loops[loop] = position;
                           return step(loops, running);
                         });
    });
  }

  /// For outputs that are written in part, or several times over.
  Tensors runInOrder() const {
    const auto runAll = [&](const Index &, llvm::ArrayRef<Buffer> buffers) {
      forEachIndex(extents, [&](const Index &loops) {
        llvm::SmallVector<Index> places;
        Scalar allValid = true;
        for (int64_t i = inputCount; i < node.operandCount(); ++i) {
          const auto [index, valid] = locate(i, loops);
          places.append(operands[i].parts().size(), index);
          allValid = allValid & valid;
        }
        when(allValid, [&] {
          Scalars old;
          for (auto [buffer, place] : llvm::zip_equal(buffers, places))
            old.push_back(buffer.read(place));
          for (auto [buffer, place, element] : llvm::zip_equal(buffers, places, step(loops, old)))
            buffer.write(place, element);
        });
      });
    };
    return update(node.walker.partsOf(node.operands(inputCount)), {}, runAll);
  }

  const Node &node;
  mutable linalg::LinalgOp op;
  llvm::SmallVector<mlir::AffineMap> maps;
  int64_t inputCount;
  llvm::SmallVector<Array> operands;
  Shape extents;
};

/// Where the elements of a plain tensor lie in its packed form.
struct Tiling {
  template <typename PackOrUnpack>
  Tiling(const Node &node, PackOrUnpack op, const Array &plain, const Array &packed)
      : tiledAxes(op.getInnerDimsPos()), order(op.getOuterDimsPerm()), tiles(plain.rank(), 1) {
    if (order.empty())
      order = axesFrom(0, plain.real);
    Sizes inner = node.sizes(op.getMixedTiles());
    for (auto [axis, tile] : llvm::zip_equal(tiledAxes, inner)) {
      check(Scalar(tile) > 0, "a tile's size must be positive, but is {0}", {tile});
      tiles[axis] = tile = requireEqual(packed.dim(plain.rank() + (&tile - inner.begin())), tile,
                                        "the packed tensor has tiles of {0}, but the op of {1}");
    }
    for (const auto [outer, axis] : llvm::enumerate(order)) {
      const Size room = packed.dim(static_cast<int64_t>(outer)) * tiles[axis];
      check(Scalar(plain.dim(axis)) <= room, "axis {0} has {1} elements, but its tiles hold {2}",
            {axis, plain.dim(axis), room});
    }
  }

  Index toPlain(llvm::ArrayRef<Size> packed) const {
    Index plain(tiles.size());
    for (auto [axis, i] : llvm::zip(order, packed))
      plain[axis] = i * tiles[axis];
    for (auto [axis, i] : llvm::zip_equal(tiledAxes, packed.drop_front(tiles.size())))
      plain[axis] = plain[axis] + i;
    return plain;
  }

  Index toPacked(const Index &plain) const {
    Index packed;
    for (const int64_t axis : order)
      packed.push_back(floorDiv(plain[axis], tiles[axis]));
    for (const int64_t axis : tiledAxes)
      packed.push_back(mod(plain[axis], tiles[axis]));
    return packed;
  }

  Axes tiledAxes, order;
  Sizes tiles;
};

} // namespace

static Results structured(const Node &node) {
  if (node.op->getNumResults() == 0)
    unsupported("a linalg op must have results, and work on tensors");
  return LoopNest(node).results();
}

static Results pack(const Node &node) {
  auto op = mlir::cast<linalg::PackOp>(node.op);
  const Array x = node.array(0), packed = node.array(1);
  const Tiling tiling(node, op, x, packed);
  const Number padding = op.getPaddingValue() ? node.number(2) : zeroOf(x.dtype());
  return generateNumbers(packed.shape(), [&](const Index &i) {
    const Index source = tiling.toPlain(i);
    Scalar inside = true;
    for (const auto [outer, axis] : llvm::enumerate(tiling.order))
      if (packed.dim(static_cast<int64_t>(outer)) * tiling.tiles[axis] != x.dim(axis))
        inside = inside & (Scalar(source[axis]) < x.dim(axis));
    return x.atIf(inside, source, padding);
  });
}

static Results unpack(const Node &node) {
  const Array packed = node.array(0), plain = node.array(1);
  const Tiling tiling(node, mlir::cast<linalg::UnPackOp>(node.op), plain, packed);
  return generateNumbers(plain.shape(),
                         [&](const Index &i) { return packed.at(tiling.toPacked(i)); });
}

static Results softmax(const Node &node) {
  const Tensor x = requireShape(node.tensor(0), node.array(1).shape(), "the input");
  return cast(softmax(x, node.integer("dimension")), node.resultDType());
}

Ops structuredOps() {
  return {
      {"linalg.generic", structured},
      {"linalg.index",
       {},
       [](const Node &node) { return node.walker.position[node.integer("dim")]; }},
      {"linalg.pack", pack},
      {"linalg.softmax", softmax},
      {"linalg.unpack", unpack},
      terminator("linalg.yield"),
  };
}

} // namespace pliant::text::upstream
