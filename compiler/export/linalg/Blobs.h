//===- Blobs.h - Weights as resources, and the file that has them ---------===//
#pragma once

#include "compiler/ir/Ops.h"
#include "compiler/ir/Weights.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/MapVector.h"

namespace pliant::exported {

/// A resource is only a name until the file is written, so no weight is held in memory.
class Blobs {
public:
  explicit Blobs(const WeightTable &weights) : weights(weights) {}

  /// Writes the constant for `weight`.
  mlir::Value write(mlir::ImplicitLocOpBuilder &ops, ir::WeightOp weight);

  /// Both write `module` with the resources that it uses.
  void writeText(mlir::ModuleOp module, llvm::raw_ostream &out);
  void writeBytecode(mlir::ModuleOp module, llvm::raw_ostream &out);

private:
  using Handle = mlir::DenseResourceElementsHandle;

  llvm::SmallVector<std::pair<int64_t, Handle>> usedBy(mlir::ModuleOp module);

  const WeightTable &weights;
  llvm::MapVector<int64_t, Handle> resources;
};

} // namespace pliant::exported
