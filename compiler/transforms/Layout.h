//===- Layout.h - Changing the order of axes ------------------------------===//
#pragma once

#include "compiler/ir/Ops.h"

namespace pliant {

/// The axes up to `rank`, with `last` moved to the end.
llvm::SmallVector<int64_t> withLast(size_t rank, llvm::ArrayRef<int64_t> last);
/// Reorders the leading operands of a formula or a fold, and the index that runs over them.
void permuteLoops(mlir::Operation *op, llvm::ArrayRef<int64_t> order);

/// Whether all of `formula`'s readers go by index, and so do not mind its order.
bool hasFreeLayout(ir::GenerateOp formula);
/// Has `formula` store `axes` last. Whatever needs the old order gets a copy in it.
void storeLast(ir::GenerateOp formula, llvm::ArrayRef<int64_t> axes);
/// Has `loads`, which read one tensor in `reader`, read a copy of it with `axis` last.
void readTransposed(llvm::ArrayRef<ir::LoadOp> loads, int64_t axis, mlir::Operation *reader);

} // namespace pliant
