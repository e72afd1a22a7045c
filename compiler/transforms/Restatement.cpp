//===- Restatement.cpp - Part of a formula, written again at another index ===//

#include "compiler/transforms/Restatement.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Known.h"
#include "compiler/ir/Pick.h"

namespace pliant {

using mlir::Value;

void Restatement::bind(mlir::ValueRange indices, llvm::ArrayRef<Size> positions) {
  for (auto [index, position] : llvm::zip_equal(indices, positions))
    bindings.emplace_back(index, position);
}

void Restatement::assume(Value condition) {
  if ((assumed = condition))
    copies.map(condition, Scalar(true).value());
}

Scalar Restatement::operator()(Value value) { return {copy(value), dtypeOf(value.getType())}; }

Scalar Restatement::sumOver(mlir::ValueRange indices, llvm::ArrayRef<Size> extents, DType dtype,
                            llvm::function_ref<Scalar(Restatement &)> term) const {
  return pliant::sumOver(extents, dtype, [&](const Index &k) {
    Restatement at = *this;
    at.bind(indices, k);
    return term(at);
  });
}

bool Restatement::isInside(Value value) const {
  return scope->isAncestor(value.getParentBlock()->getParentOp());
}

Value Restatement::copy(Value value) {
  if (copies.contains(value) || !isInside(value))
    return copies.lookupOrDefault(value);
  if (!value.getType().isInteger(64))
    return clone(value);
  Builder &builder = Builder::current();
  return builder.valueOf(
      builder.sizes.of(value).substitute([&](const Atom &atom) -> std::optional<Size> {
        const Value symbol = SizeAnalysis::valueOf(atom);
        if (!symbol || !isInside(symbol))
          return std::nullopt;
        for (const auto &[index, position] : bindings)
          if (index == symbol)
            return position;
        return symbol.getDefiningOp() ? builder.sizes.of(clone(symbol)) : 0;
      }));
}

Value Restatement::clone(Value value) {
  if (Value earlier = copies.lookupOrNull(value))
    return earlier;
  mlir::Operation *op = value.getDefiningOp();
  mlir::IRMapping operands;
  for (Value input : inputsOf(op))
    operands.map(input, copy(input));
  mlir::Operation *twin = Builder::current().ops.clone(*op, operands);
  if (auto load = mlir::dyn_cast<ir::LoadOp>(op); load && assumed && load.getGuard() == assumed)
    mlir::cast<ir::LoadOp>(twin).getGuardMutable().clear();
  copies.map(op->getResults(), twin->getResults());
  return copies.lookup(value);
}

Hoisted::Hoisted(ir::GenerateOp stage, mlir::ValueRange values,
                 llvm::function_ref<Scalar(Restatement &)> element) {
  Shape shape;
  // What belongs to a picked matrix is the same for all the rows that pick it.
  if (const Value pick = pickBehind(values, stage); pick && choicesOf(pick)) {
    index.push_back(pick);
    shape.push_back(*choicesOf(pick));
  }
  llvm::SetVector<Value> sources;
  for (Value value : values)
    sources.insert_range(sourcesGiven(index.empty() ? Value() : index.front(), value, stage));
  for (int64_t axis : spanningAxes(stage)) {
    const Value i = stage.getBody()->getArgument(axis);
    if (sources.contains(i)) {
      index.push_back(i);
      shape.push_back(Builder::current().sizes.of(stage.getSizes()[axis]));
    }
  }
  auto restate = [&](const Index &i) {
    Restatement at(stage);
    at.bind(index, i);
    return Scalars{element(at)};
  };
  // A single number needs no kernel, if the host can work it out.
  tensor = (shape.empty() ? generateAll : generateKernel)(shape, restate).front();
}

Scalar Hoisted::read() const { return tensor.at(Builder::current().sizes.of(index)); }

} // namespace pliant
