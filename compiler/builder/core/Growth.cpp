//===- Growth.cpp - Tensors that a loop or a session makes longer ---------===//

#include "compiler/builder/core/Growth.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/ir/State.h"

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

std::optional<Tensor> reshapePrefix(const Tensor &x, llvm::ArrayRef<Size> shape) {
  const std::optional<Store> store = storeOf(x);
  if (!store)
    return std::nullopt;
  const Size length = x.dim(store->axis), planes = product(firstOf(x.shape(), store->axis));
  const Size row = product(after(x.shape(), store->axis + 1));
  const Shape target = Builder::current().resolve(shape);
  for (int64_t axis = 0; axis < std::ssize(target); ++axis)
    if (target[axis] == length && product(firstOf(target, axis)) == planes &&
        product(after(target, axis + 1)) == row) {
      const Shape whole = replaced(target, axis, store->tensor.dim(store->axis));
      return prefixOf({reinterpret(store->tensor, whole), axis, store->isState}, length);
    }
  return std::nullopt;
}

Store reserve(const Tensor &x, int64_t axis, const Size &unchanged, const Size &needed) {
  Builder &builder = Builder::current();
  const std::optional<Store> known = storeOf(x);
  const Store old = known && known->axis == axis ? *known : Store{x, axis};
  const auto type =
      mlir::RankedTensorType::get(llvm::SmallVector<int64_t>(x.rank(), mlir::ShapedType::kDynamic),
                                  builder.storageType(x.dtype()));
  const llvm::SmallVector<mlir::Value> rows = builder.valuesOf({x.dim(axis), unchanged, needed});
  auto op = builder.create<ir::ReserveOp>(type, builder.ops.getI64Type(), old.tensor.value(), axis,
                                          rows[0], rows[1], rows[2]);
  const Shape shape = replaced(x.shape(), axis, builder.bind(op.getCapacity()));
  return {reinterpret({op.getStore(), x.dtype()}, shape), axis, old.isState};
}

bool growsInLoop(const Tensor &x, int64_t axis) {
  if (Builder::current().nesting.loops == 0 || isExported())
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
  if (axis == 0 && !storeOf(x))
    return append(x, tail);
  const Size length = x.dim(axis), needed = length + tail.dim(axis);
  Store store = reserve(x, axis, length, needed);
  auto write = [&](const Index &i, llvm::ArrayRef<Buffer> out) {
    out[0].write(replaced(i, axis, length + i[axis]), tail.at(i));
  };
  store.tensor = update({store.tensor}, tail.shape(), write).front();
  return prefixOf(store, needed);
}

} // namespace pliant
