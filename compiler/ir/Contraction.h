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

/// Marks the load of a B that is stored as the tile kernels' strips, or of its words of codes.
inline constexpr llvm::StringLiteral kPackedAttribute = "packed";
/// On such a load of bytes, that the surveys of kernels/Survey.h follow each matrix.
inline constexpr llvm::StringLiteral kSurveyedAttribute = "surveyed";
/// On such a load, the bytes of all packed weights that are read before it is read again.
inline constexpr llvm::StringLiteral kCycleAttribute = "cycle_bytes";

/// What a load reads of an encoded factor, which is stored as the tile kernels read it.
enum class Plane : uint8_t { Words, Scales, Zeros, Codebook, CodesOfA, ScalesOfA };
void markAs(ir::LoadOp load, Plane plane);
bool readsPlane(mlir::Operation *op);
/// Null if `sum` has none.
ir::LoadOp planeOf(ir::ContractOp sum, Plane plane);

/// What the formula of a packed B with scales comes to, for the tiles, which do not run it.
struct Scaling {
  /// Of a code.
  int64_t bits;
  /// That share a scale and a zero point.
  int64_t terms;
  /// Unless there is a plane of them.
  int64_t zero = 0;
};
void setScaling(ir::ContractOp sum, const Scaling &scaling);
std::optional<Scaling> scalingOf(ir::ContractOp sum);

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
