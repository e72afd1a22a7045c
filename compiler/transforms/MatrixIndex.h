//===- MatrixIndex.h - How a formula finds the entries of a matrix --------===//
#pragma once

#include "compiler/builder/core/Tensor.h"
#include "compiler/ir/Contraction.h"

namespace pliant {

/// Indices that run as one, in row-major order.
struct IndexGroup {
  llvm::SmallVector<mlir::Value> indices;
  Shape extents;

  Size count() const { return product(extents); }

  // These need a current builder.

  /// Where the indices are now.
  Size position() const;
  /// How many consecutive positions, from each multiple of that number on, are seen to give the
  /// same `values`. They are computed in `scope`. 0 if all positions do.
  int64_t repeatsOf(llvm::ArrayRef<mlir::Value> values, mlir::Operation *scope) const;
};

/// The axes of `stage` that any of `values` depends on.
IndexGroup axesBehind(mlir::ValueRange values, ir::GenerateOp stage, SizeAnalysis &sizes);

/// The indices of `stage` by which its formulas find an entry of a matrix.
struct MatrixIndex {
  ir::GenerateOp stage;
  IndexGroup batch, terms, columns;
};

/// Its batch has the axes along which B differs, and then B's pick. Nothing if only the run will
/// tell how many matrices that chooses among.
std::optional<MatrixIndex> indexOfB(Contraction contraction, SizeAnalysis &sizes);

} // namespace pliant
