//===- Walker.h - Imports regions, op by op -------------------------------===//
// The walker interprets the source with the builder's values. A call is followed
// into its callee, so sizes flow through calls as if there were none.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Complex.h"
#include "compiler/import/mlir/Queries.h"
#include "compiler/import/mlir/Source.h"

#include "mlir/IR/SymbolTable.h"

#include <variant>

namespace pliant::text {

class Walker {
public:
  Walker(const Source &source, const ImportOptions &options) : source(source), options(options) {}

  /// Takes the parts of the region's arguments, and gives those of its terminator's operands.
  Tensors run(mlir::Region &region, llvm::ArrayRef<Tensor> arguments);
  /// The same for a region that works on single elements, inside a formula.
  Scalars evaluate(mlir::Region &region, llvm::ArrayRef<Scalar> arguments);
  /// The same where only `condition` makes the results count. Nothing else is read or checked.
  Scalars evaluateIf(Scalar condition, mlir::Region &region, llvm::ArrayRef<Scalar> arguments);

  Tensors partsOf(mlir::ValueRange values) const;
  Scalars elementsOf(mlir::ValueRange values) const;
  Array arrayOf(mlir::Value value) const;
  Number numberOf(mlir::Value value) const;

  // Those of Control.h, with the count of checks carried along.
  Tensors branch(Scalar condition, llvm::function_ref<Tensors()> ifTrue,
                 llvm::function_ref<Tensors()> ifFalse);
  Tensors loop(const Tensors &initial, llvm::function_ref<Scalar(const Tensors &)> test,
               llvm::function_ref<Tensors(const Tensors &)> step);
  /// A `countedLoop` of `trips` trips.
  Tensors repeat(const Size &trips, const Tensors &initial,
                 llvm::function_ref<Tensors(const Size &, const Tensors &)> step);

  const Source &source;
  const ImportOptions &options;
  mlir::SymbolTableCollection symbols;
  /// Whether the op that is being evaluated would be reached.
  Scalar reached = true;
  /// The index of the innermost `linalg` op.
  Index position;
  /// How many of a self-checking file's checks have run.
  Size checksRun;

private:
  using Binding = std::variant<Tensors, Scalars>;

  const Binding &lookUp(mlir::Value value) const;
  void bind(mlir::ValueRange values, llvm::ArrayRef<Tensor> parts, llvm::StringRef noun);
  void bind(mlir::ValueRange values, llvm::ArrayRef<Scalar> parts, llvm::StringRef noun);
  /// Returns the terminator's operands.
  mlir::ValueRange walk(mlir::Region &region, llvm::function_ref<void(mlir::Operation *)> import);
  CompileError explain(const CompileError &error, mlir::Operation *op) const;

  Tensors withCount(Tensors parts) const;
  Tensors takeCount(Tensors parts);

  /// A region that is walked again overwrites its values.
  llvm::DenseMap<mlir::Value, Binding> bindings;
  llvm::SetVector<mlir::Region *> active;
  int64_t opsWalked = 0;
};

} // namespace pliant::text
