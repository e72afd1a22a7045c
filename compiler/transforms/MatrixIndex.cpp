//===- MatrixIndex.cpp - How a formula finds the entries of a matrix ------===//

#include "compiler/transforms/MatrixIndex.h"

#include "compiler/builder/core/Builder.h"
#include "compiler/ir/Pick.h"

#include "llvm/ADT/SmallVectorExtras.h"

#include <numeric>

namespace pliant {

using mlir::Value;

Size IndexGroup::position() const { return flatten(Builder::current().sizes.of(indices), extents); }

/// How many consecutive values of `index` leave `size` as it is: 32 for `(index + 64 j) / 32`.
static int64_t repeatsIn(const Size &size, const Atom &index) {
  int64_t repeats = 0;
  for (const Size::Term &term : size.terms())
    for (const Atom *atom : term.factors) {
      int64_t own = atom == &index ? 1 : 0;
      for (const Size &operand : atom->operands)
        own = std::gcd(own, repeatsIn(operand, index));
      if (atom->kind == Atom::Kind::FloorDiv && atom->operands[1].constant() > 0 &&
          atom->operands[0].coefficientOf(index) == Size(1)) {
        own = *atom->operands[1].constant();
        const Size rest = atom->operands[0] - Size(index);
        for (const Size::Term &other : rest.terms())
          own = std::gcd(own, other.coefficient);
      }
      repeats = std::gcd(repeats, own);
    }
  return repeats;
}

/// The sizes that `values` are functions of: the addresses of loads, and what other ops take.
static Sizes sizesBehind(llvm::ArrayRef<Value> values, mlir::Operation *scope) {
  SizeAnalysis &sizes = Builder::current().sizes;
  Sizes found;
  for (Value value : values)
    for (Value source : sourcesOf(value, scope)) {
      mlir::Operation *op = source.getDefiningOp();
      if (!op || !scope->isProperAncestor(op) || sizes.seesThrough(source))
        continue;
      if (auto load = mlir::dyn_cast<ir::LoadOp>(op))
        found.push_back(sizes.addressOf(load.getTensor(), load.getIndex()));
      else
        op->walk([&](mlir::Operation *inner) {
          for (Value operand : inner->getOperands())
            if (operand.getType().isInteger(64))
              found.push_back(sizes.of(operand));
        });
    }
  return found;
}

int64_t IndexGroup::repeatsOf(llvm::ArrayRef<Value> values, mlir::Operation *scope) const {
  const Sizes behind = sizesBehind(values, scope);
  int64_t span = 1;
  for (size_t axis = indices.size(); axis-- > 0;) {
    int64_t repeats = 0;
    for (const Size &size : behind)
      repeats =
          std::gcd(repeats, repeatsIn(size, *Builder::current().sizes.of(indices[axis]).atom()));
    const int64_t extent = *extents[axis].constant();
    if (repeats != 0)
      return span * (span * extent == count() ? repeats : std::gcd(repeats, extent));
    span *= extent;
  }
  return 0;
}

IndexGroup axesBehind(mlir::ValueRange values, ir::GenerateOp stage, SizeAnalysis &sizes) {
  IndexGroup axes;
  for (int64_t axis : spanningAxes(stage)) {
    const Value index = stage.getBody()->getArgument(axis);
    if (llvm::any_of(values, [&](Value value) { return dependsOn(value, index, stage); })) {
      axes.indices.push_back(index);
      axes.extents.push_back(sizes.of(stage.getSizes()[axis]));
    }
  }
  return axes;
}

std::optional<MatrixIndex> indexOfB(Contraction contraction, SizeAnalysis &sizes) {
  const Value pick = pickOf(contraction.sum);
  if (pick && !choicesOf(pick))
    return std::nullopt;
  auto groupOf = [&](llvm::ArrayRef<int64_t> axes) {
    return IndexGroup{contraction.indexOf(axes), sizes.of(contraction.sizesOf(axes))};
  };
  const llvm::SetVector<Value> sources = sourcesGiven(pick, contraction.b, contraction.stage);
  IndexGroup batch = groupOf(llvm::filter_to_vector(contraction.batch, [&](int64_t axis) {
    return sources.contains(contraction.indexOf(axis).front());
  }));
  if (pick) {
    batch.indices.push_back(pick);
    batch.extents.push_back(*choicesOf(pick));
  }
  return MatrixIndex{.stage = contraction.stage,
                     .batch = batch,
                     .terms = {llvm::to_vector_of<Value>(contraction.sum.getIndex()),
                               sizes.of(contraction.sum.getSizes())},
                     .columns = groupOf(contraction.columns)};
}

} // namespace pliant
