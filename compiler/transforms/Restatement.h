//===- Restatement.h - Part of a formula, written again at another index --===//
#pragma once

#include "compiler/builder/core/Tensor.h"
#include "compiler/ir/Ops.h"

#include "mlir/IR/IRMapping.h"

namespace pliant {

/// Copies what is computed inside `scope` to the place of the current builder. Sizes are written
/// from their polynomials, and so come out simplified.
class Restatement {
public:
  /// What stands for each of the scope's indices. Any other is 0.
  using Bindings = llvm::SmallVector<std::pair<mlir::Value, Size>>;

  explicit Restatement(mlir::Operation *scope, Bindings bindings = {})
      : scope(scope), bindings(std::move(bindings)) {}

  void bind(mlir::ValueRange indices, llvm::ArrayRef<Size> positions);
  /// Takes `condition` to hold. Null says nothing.
  void assume(mlir::Value condition);

  /// An integer counts as signed.
  Scalar operator()(mlir::Value value);
  /// The sum of `term`, with `indices` also bound, as they run over `extents`.
  Scalar sumOver(mlir::ValueRange indices, llvm::ArrayRef<Size> extents, DType dtype,
                 llvm::function_ref<Scalar(Restatement &)> term) const;

private:
  mlir::Value copy(mlir::Value value);
  mlir::Value clone(mlir::Value value);
  bool isInside(mlir::Value value) const;

  mlir::Operation *scope;
  Bindings bindings;
  mlir::Value assumed;
  mlir::IRMapping copies;
};

/// Part of a stage's formula, as a tensor of its own over the indices that `values` depend on.
class Hoisted {
public:
  /// With a current builder that writes ahead of the stage.
  Hoisted(ir::GenerateOp stage, mlir::ValueRange values,
          llvm::function_ref<Scalar(Restatement &)> element);
  /// With one that writes in it.
  Scalar read() const;

private:
  llvm::SmallVector<mlir::Value> index;
  Tensor tensor;
};

} // namespace pliant
