//===- KernelEmitter.cpp - Writes one of the functions of a kernel --------===//

#include "compiler/codegen/KernelEmitter.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

void KernelEmitter::enter(ArrayRef<Register> captured) {
  bind(capturedBy(kernel), captured);
  for (Operation &op : kernel.front().without_terminator()) {
    if (!isa<ir::GenerateOp, ir::UpdateOp>(op)) {
      emit(&op);
      continue;
    }
    // No loop runs over an axis of size 1, and an update's argument for a buffer is that buffer.
    for (BlockArgument argument : op.getRegion(0).getArguments())
      bind(argument, isa<TensorType>(argument.getType())
                         ? get(op.getOperand(argument.getArgNumber()))
                         : code.i64(0));
    op.walk([&](Operation *fold) {
      if (isa<ir::ReduceOp, ir::ContractOp>(fold))
        for (size_t axis = 0; axis < pliant::extentsOf(fold).size(); ++axis)
          bind(fold->getRegion(0).getArgument(axis), code.i64(0));
      if (isa<ir::AttendOp>(fold))
        for (Region &region : fold->getRegions())
          for (BlockArgument index : region.getArguments())
            if (index.getType().isInteger(64))
              bind(index, code.i64(0));
    });
  }
}

void KernelEmitter::emitAll(ArrayRef<Operation *> ops) {
  for (Operation *op : ops)
    emit(op);
}

void KernelEmitter::storeAll(const Stores &stores) {
  for (auto [tensor, element] : llvm::zip_equal(stores.tensors, stores.elements))
    store(get(element), tensor, stores.address.front());
}

Registers KernelEmitter::extentsOf(ArrayRef<Loop> loops) const {
  return llvm::map_to_vector<4>(loops, [&](const Loop &loop) { return get(loop.extent); });
}

Register KernelEmitter::countOf(ArrayRef<Loop> loops) {
  // A fold may be given a negative extent, which counts as 0.
  return code.product(llvm::map_to_vector(loops, [&](const Loop &loop) {
    Register extent = get(loop.extent);
    return sizes.of(loop.extent).range().lowest < 0 ? code.max(extent, code.i64(0)) : extent;
  }));
}

void KernelEmitter::bindIndex(ArrayRef<Loop> loops, ArrayRef<Register> index) {
  for (auto [loop, i] : llvm::zip_equal(loops, index))
    bind(loop.index, i);
}

void KernelEmitter::bindPosition(ArrayRef<Loop> loops, Register position) {
  bindIndex(loops, code.unflatten(position, extentsOf(loops)));
}

Loops KernelEmitter::rowLoopsOf(Operation *stage) {
  Loops loops = loopsOf(stage, sizes);
  loops.pop_back_n(loopsInRowOf(stage).size());
  return loops;
}

} // namespace pliant
