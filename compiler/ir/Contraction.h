//===- Contraction.h - A `pliant.contract`, in the terms of its stage -----===//
// A contraction's axes sort into those that only A depends on, those that only B
// does, and the rest:
//
//   out[b,h,i,j] = epilogue(sum over k of A(b,h,i,k) * B(b,h,k,j))
//                  batch: b,h    rows: i    columns: j
//
// A, B and the epilogue are any formulas, so this covers convolutions as well.
// transforms/FindContractions.cpp makes the op.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/ir/Queries.h"
#include "compiler/ir/SizeAnalysis.h"

namespace pliant {

/// Marks the load of a B that is stored as the tile kernels' strips.
inline constexpr llvm::StringLiteral kPackedAttribute = "packed";
/// On such a load, the bytes of all packed weights that are read before it is read again.
inline constexpr llvm::StringLiteral kCycleAttribute = "cycle_bytes";

struct Contraction {
  explicit Contraction(ir::ContractOp op);

  ir::GenerateOp stage;
  ir::ContractOp sum;
  mlir::Value a, b;
  /// Axes of the stage, in order. Those of size 1 are in none.
  llvm::SmallVector<int64_t> batch, rows, columns;

  bool isPacked() const;
  /// The index variables and the sizes of some of the stage's axes.
  llvm::SmallVector<mlir::Value> indexOf(llvm::ArrayRef<int64_t> axes) const;
  llvm::SmallVector<mlir::Value> sizesOf(llvm::ArrayRef<int64_t> axes) const;
};

/// The contraction in the body of `stage`, if there is one.
std::optional<Contraction> contractionOf(mlir::Operation *stage);

} // namespace pliant
