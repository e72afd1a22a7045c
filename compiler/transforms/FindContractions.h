//===- FindContractions.h - Making and keeping `pliant.contract` ----------===//
#pragma once

#include "compiler/builder/core/Tensor.h"
#include "compiler/ir/Ops.h"

namespace pliant {

/// A `pliant.contract`, or a `pliant.reduce` that does nothing but add up products from zero.
struct SumOfProducts {
  mlir::Operation *op;
  llvm::SmallVector<mlir::Value> index;
  mlir::Value a, b;
};
/// The fold of `stage`, if it has just one and that is such a sum.
std::optional<SumOfProducts> sumOfProductsIn(ir::GenerateOp stage);

/// Whether `factor` reads weights, and nothing else.
bool readsOnlyWeights(mlir::Value factor, ir::GenerateOp stage);

/// What `findContractions` does for one formula. For a pass that writes new ones.
void findContraction(ir::GenerateOp stage);

/// Sorts the axes of `sum` again, and picks which factor is B, after its formulas have been put
/// under another index or have come to read a weight. If tiles no longer suit it, as when only its
/// diagonal is read, it is expanded.
void canonicalize(ir::ContractOp sum);

/// Writes, with the current builder, a contraction with the axes of `sum` and other terms.
ir::ContractOp rewrite(ir::ContractOp sum, llvm::ArrayRef<Size> terms, DType dtype,
                       llvm::function_ref<std::pair<Scalar, Scalar>(const Index &)> factors);

/// Replaces `sum` with the `pliant.reduce` that it stands for.
void expand(ir::ContractOp sum);

} // namespace pliant
