//===- Contraction.h - Recognizing a matrix product by its structure ------===//
// A stage is a contraction if it holds one sum of products, and its axes sort
// into those that both factors depend on and those that only one does:
//
//   out[b,h,i,j] = finish(sum over k of A(b,h,i,k) * B(b,h,k,j))
//                  batch: b,h    rows: i    columns: j
//
// A, B and finish are any formulas, so this covers convolutions as well. An axis
// that neither factor depends on is part of the batch.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/ir/Queries.h"
#include "compiler/ir/SizeAnalysis.h"

namespace pliant {

/// Marks the load of a B that is stored as the tile kernels' panels.
inline constexpr llvm::StringLiteral kPackedAttribute = "packed";
/// On such a load, the bytes of all panels that are read before it is read again.
inline constexpr llvm::StringLiteral kCycleAttribute = "cycle_bytes";

struct Contraction {
  static std::optional<Contraction> match(ir::GenerateOp stage);

  ir::GenerateOp stage;
  ir::ReduceOp sum;
  mlir::Value a, b;
  /// Axes of the stage, in order. Those of size 1 are in none.
  llvm::SmallVector<int64_t> batch, rows, columns;

  bool isPacked() const;
  /// The index variables and the sizes of some of the stage's axes.
  llvm::SmallVector<mlir::Value> indexOf(llvm::ArrayRef<int64_t> axes) const;
  llvm::SmallVector<mlir::Value> sizesOf(llvm::ArrayRef<int64_t> axes) const;
};

} // namespace pliant
