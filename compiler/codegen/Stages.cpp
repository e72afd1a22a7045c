//===- Stages.cpp - What every back end asks about a kernel ---------------===//

#include "compiler/codegen/Stages.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

Ops stagesOf(func::FuncOp kernel) {
  Ops stages;
  for (Operation &op : kernel.front())
    if (isa<ir::GenerateOp, ir::UpdateOp>(op))
      stages.push_back(&op);
  return stages;
}

std::optional<Contraction> contractionOf(Operation *stage) {
  auto formula = dyn_cast<ir::GenerateOp>(stage);
  return formula ? Contraction::match(formula) : std::nullopt;
}

SmallVector<Value> capturedBy(func::FuncOp kernel) {
  SmallVector<Value> values(kernel.getArguments().begin(), kernel.getArguments().end());
  for (ir::GenerateOp stage : kernel.getOps<ir::GenerateOp>())
    llvm::append_range(values, stage.getResults());
  return values;
}

SmallVector<Value> temporariesOf(func::FuncOp kernel) {
  return llvm::filter_to_vector(capturedBy(kernel), [](Value value) {
    return isa<OpResult>(value) && !value.use_empty() &&
           llvm::none_of(value.getUsers(), llvm::IsaPred<func::ReturnOp>);
  });
}

Loops loopsOf(Operation *stage, SizeAnalysis &sizes) {
  auto formula = dyn_cast<ir::GenerateOp>(stage);
  SmallVector<int64_t> axes(formula ? formula.getRows().value_or(ArrayRef<int64_t>())
                                    : ArrayRef<int64_t>());
  for (auto [axis, size] :
       llvm::enumerate(formula ? formula.getSizes() : cast<ir::UpdateOp>(stage).getSizes()))
    if (sizes.of(size) != 1 && !llvm::is_contained(axes, axis))
      axes.push_back(static_cast<int64_t>(axis));
  return loopsOf(stage, axes);
}

Nest nestOf(ir::ReduceOp reduce, SizeAnalysis &sizes) {
  Loops loops = loopsOf(reduce);
  SmallVector<Value> running(reduce.getRunning().begin(), reduce.getRunning().end());
  return {loops, opsFor(reduce.getBody(), reduce.getBody()->back().getOperands()), sizes, running};
}

Stores::Stores(Operation *stage, SizeAnalysis &sizes) {
  Block &body = stage->getRegion(0).front();
  for (auto [result, element] : llvm::zip(stage->getResults(), body.back().getOperands()))
    if (!result.use_empty()) {
      tensors.push_back(result);
      elements.push_back(element);
    }
  if (!tensors.empty())
    address.push_back(sizes.addressOf(tensors.front(), body.getArguments()));
}

ProductLoops::ProductLoops(const Contraction &contraction, SizeAnalysis &sizes)
    : stage(contraction.stage), sum(contraction.sum), sizes(sizes),
      batch(loopsOf(stage, contraction.batch)), rows(loopsOf(stage, contraction.rows)),
      columns(loopsOf(stage, contraction.columns)) {
  for (auto [index, extent] : llvm::zip_equal(sum.getIndex(), sum.getSizes()))
    if (sizes.of(extent) != 1)
      terms.push_back({index, extent});
}

Ops ProductLoops::opsFor(ValueRange roots) const {
  return pureOpsFor({stage.getBody(), sum.getBody()}, roots);
}

ir::LoadOp ProductLoops::loadOf(Value factor) const {
  auto load = factor.getDefiningOp<ir::LoadOp>();
  return load && stage->isAncestor(load) && !load.getGuard() ? load : nullptr;
}

std::optional<Size> ProductLoops::strideAlong(ir::LoadOp load, const Loops &loops) const {
  Size address = sizes.addressOf(load.getTensor(), load.getIndex());
  std::optional<Size> stride = strideOf(address, loops, sizes);
  auto isInside = [&](const Atom &atom) {
    return atom.handle &&
           stage->isAncestor(SizeAnalysis::valueOf(atom).getParentBlock()->getParentOp());
  };
  auto hidesIndex = [&](const Atom &atom) {
    if (!isInside(atom) || !SizeAnalysis::valueOf(atom).getDefiningOp())
      return false;
    SetVector<Value> sources = sourcesOf(SizeAnalysis::valueOf(atom), stage);
    return llvm::any_of(loops, [&](const Loop &loop) { return sources.contains(loop.index); });
  };
  return !stride || stride->anyAtom(isInside) || address.anyAtom(hidesIndex) ? std::nullopt
                                                                             : stride;
}

} // namespace pliant
