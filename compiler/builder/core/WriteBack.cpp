//===- WriteBack.cpp - Updating a tensor through a view of it -------------===//

#include "compiler/builder/core/WriteBack.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Control.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant {

/// Each reads the next.
using Views = SmallVector<ir::GenerateOp, 2>;

/// The load that gives each element of `view`, if that is all it does.
static ir::LoadOp soleLoadOf(ir::GenerateOp view) {
  if (!view || view.getNumResults() != 1 || !llvm::hasSingleElement(view.getOps<ir::LoadOp>()))
    return nullptr;
  auto load = view.getBody()->back().getOperand(0).getDefiningOp<ir::LoadOp>();
  auto isPlain = [](Operation &op) { return op.getNumRegions() == 0 && isMemoryEffectFree(&op); };
  const bool isView = load && load->getParentOp() == view && !load.getGuard() &&
                      elementTypeOf(load.getTensor()) == elementTypeOf(view.getResult(0)) &&
                      llvm::all_of(*view.getBody(), isPlain);
  return isView ? load : nullptr;
}

/// Follows `tensor` back through views, but not past `end`.
static Views viewsBehind(Value &tensor, Value end = {}) {
  Views views;
  while (ir::LoadOp load =
             tensor == end ? nullptr : soleLoadOf(tensor.getDefiningOp<ir::GenerateOp>())) {
    views.push_back(tensor.getDefiningOp<ir::GenerateOp>());
    tensor = load.getTensor();
  }
  return views;
}

/// Writes the arithmetic that finds the element at `index` of the first of `views`.
static SmallVector<Value> indexBehind(const Views &views, ValueRange index, OpBuilder &ops) {
  SmallVector<Value> found(index);
  for (ir::GenerateOp view : views) {
    ir::LoadOp load = soleLoadOf(view);
    IRMapping mapping;
    mapping.map(view.getBody()->getArguments(), found);
    for (Operation &op : llvm::make_range(view.getBody()->begin(), load->getIterator()))
      ops.clone(op, mapping);
    found.clear();
    for (Value position : load.getIndex())
      found.push_back(mapping.lookupOrDefault(position));
  }
  return found;
}

static bool leadTo(const Views &views, const Shape &shape,
                   llvm::function_ref<Index(const Index &)> placeOf) {
  Builder &builder = Builder::current();
  const Builder::Inside inside(builder.newBlock(), Builder::Inside::Kernel);
  Index index = builder.addIndex(shape);
  for (auto [i, size] : llvm::zip_equal(index, shape))
    i = size == 1 ? 0 : i;
  const SmallVector<Value> found = indexBehind(views, builder.valuesOf(index), builder.ops);
  return builder.resolve(builder.sizes.of(found)) == builder.resolve(placeOf(index));
}

std::optional<Tensor> writeBack(const Tensor &x, const Tensor &part,
                                llvm::function_ref<Index(const Index &)> placeOf) {
  Builder &builder = Builder::current();
  Value updated = part.value();
  Views all = viewsBehind(updated);
  auto inner = updated.getDefiningOp<ir::UpdateOp>();
  if (!inner || inner.getNumResults() != 1 || inner->getBlock() != builder.ops.getInsertionBlock())
    return std::nullopt;
  auto own = inner.getBuffers().front().getDefiningOp<ir::OwnOp>();
  if (!own || Tensor(own, x.dtype()).shape() != Tensor(own.getSource(), x.dtype()).shape() ||
      Tensor(own, x.dtype()).count() != part.count())
    return std::nullopt;
  Value source = own.getSource();
  const Views intoWhole = viewsBehind(source, x.value());
  all.append(intoWhole);
  if (source != x.value() || !leadTo(all, part.shape(), placeOf))
    return std::nullopt;
  // An update that also loads from `x` would have to copy all of it.
  if (llvm::any_of(x.value().getUsers(), [&](Operation *user) { return inner->isAncestor(user); }))
    return std::nullopt;

  auto body = [&](const Index &row, llvm::ArrayRef<Buffer>) {
    Block *block = builder.ops.getInsertionBlock();
    const Value whole = block->getArguments().back();
    IRMapping mapping;
    mapping.map(inner.getBody()->getArguments().drop_back(), builder.valuesOf(row));
    mapping.map(inner.getBody()->getArguments().back(), whole);
    for (Operation &op : inner.getBody()->without_terminator())
      builder.ops.clone(op, mapping);
    for (Operation *user : llvm::to_vector(whole.getUsers()))
      llvm::TypeSwitch<Operation *>(user).Case<ir::ReadOp, ir::WriteOp>([&](auto access) {
        OpBuilder ahead(access);
        access.getIndexMutable().assign(indexBehind(intoWhole, access.getIndex(), ahead));
      });
  };
  return update({x}, builder.sizes.of(inner.getSizes()), body).front();
}

} // namespace pliant
