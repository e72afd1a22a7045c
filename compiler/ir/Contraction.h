//===- Contraction.h - Recognizing a matrix product by its structure ------===//
// A stage is a contraction if it holds one sum of products, and its axes sort
// into those that both factors depend on and those that only one does:
//
//   out[b,h,i,j] = finish(sum over k of A(b,h,i,k) * B(b,h,k,j))
//                  batch: b,h    rows: i    columns: j
//
// A, B and finish are any formulas, so this covers convolutions as well.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/ir/Ops.h"
#include "compiler/ir/SizeAnalysis.h"

#include "llvm/ADT/SetVector.h"

namespace pliant {

/// Everything inside `scope` that `root` is computed from, and the values from outside it that
/// those use.
llvm::SetVector<mlir::Value> sourcesOf(mlir::Value root, mlir::Operation *scope);

/// Whether `op` holds an op of one of these kinds, at any depth.
template <typename... Kinds>
bool holds(mlir::Operation *op) {
  return op
      ->walk([](mlir::Operation *inner) {
        return mlir::isa<Kinds...>(inner) ? mlir::WalkResult::interrupt()
                                          : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

/// The axes of `stage` whose size is not the constant 1.
llvm::SmallVector<int64_t> spanningAxes(ir::GenerateOp stage);

/// Marks the load of a B that is stored as the tile kernels' panels.
inline constexpr llvm::StringLiteral kPackedAttribute = "packed";

struct Contraction {
  static std::optional<Contraction> match(ir::GenerateOp stage);

  ir::GenerateOp stage;
  ir::ReduceOp sum;
  mlir::Value a, b;
  /// Axes of the stage, in order. Those of size 1 are in none.
  llvm::SmallVector<int64_t> batch, rows, columns;

  bool isPacked() const {
    return b.getDefiningOp() && b.getDefiningOp()->hasAttr(kPackedAttribute);
  }
  /// The index variables and the sizes of some of the stage's axes.
  llvm::SmallVector<mlir::Value> indexOf(llvm::ArrayRef<int64_t> axes) const;
  llvm::SmallVector<mlir::Value> sizesOf(llvm::ArrayRef<int64_t> axes) const;
};

} // namespace pliant
