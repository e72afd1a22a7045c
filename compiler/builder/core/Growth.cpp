//===- Growth.cpp - Tensors that a loop makes longer ----------------------===//

#include "compiler/builder/core/Growth.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Operands.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

Tensor prefixOf(const Store &store, const Size &length) {
  auto element = [&](const Index &i) { return Scalars{store.tensor.at(i)}; };
  Tensor prefix =
      generateKernel(replaced(store.tensor.shape(), store.axis, length), element).front();
  Builder::current().stores.try_emplace(prefix.value(), store);
  return prefix;
}

std::optional<Store> storeOf(const Tensor &x) {
  const auto &stores = Builder::current().stores;
  auto found = stores.find(x.value());
  return found == stores.end() ? std::nullopt : std::optional(found->second);
}

bool growsInLoop(const Tensor &x, int64_t axis) {
  if (Builder::current().nesting.loops == 0)
    return false;
  if (std::optional<Store> store = storeOf(x))
    return store->axis == axis;
  auto isFromRegion = [](mlir::Value value) {
    return !mlir::isa<mlir::func::FuncOp>(value.getParentBlock()->getParentOp());
  };
  mlir::Value memory = memoryOf(x.value());
  return isFromRegion(memory) && !memory.getDefiningOp<ir::GenerateOp>() &&
         x.dim(axis).anyAtom([&](const Atom &atom) {
           return atom.handle && isFromRegion(SizeAnalysis::valueOf(atom));
         });
}

Tensor appendAlong(const Tensor &x, const Tensor &tail, int64_t axis) {
  if (axis == 0)
    return append(x, tail);
  std::optional<Store> known = storeOf(x);
  const Tensor old = known && known->axis == axis ? known->tensor : x;
  const Size length = x.dim(axis), needed = length + tail.dim(axis), capacity = old.dim(axis);

  auto keep = [&] { return Tensors{old}; };
  auto enlarge = [&] {
    return Tensors{generate(replaced(x.shape(), axis, max(needed, 2 * length)),
                            [&](const Index &i) { return old.atIf(i[axis] < length, i); })};
  };
  const Tensor roomy = branch(needed <= capacity, keep, enlarge).front();
  auto write = [&](const Index &i, llvm::ArrayRef<Buffer> out) {
    out[0].write(replaced(i, axis, length + i[axis]), tail.at(i));
  };
  return prefixOf({update({roomy}, tail.shape(), write).front(), axis}, needed);
}

} // namespace pliant
