//===- Dialect.h - The syntax of torch-mlir's dialects --------------------===//
// Only the syntax: ops stay unregistered, and types are kept as their text. An
// op in a form of its own parses to what its generic form would give.
//===----------------------------------------------------------------------===//
#pragma once

#include "mlir/IR/DialectRegistry.h"
#include "mlir/IR/Operation.h"

namespace pliant::torch {

/// Adds `torch` and `torch_c`.
void addDialects(mlir::DialectRegistry &registry);

/// Whether `op` belongs to one of them.
bool isTorch(mlir::Operation *op);
bool isTorch(mlir::Type type);

/// An attribute or a property. Null if there is none.
mlir::Attribute attributeOf(mlir::Operation *op, llvm::StringRef name);
/// Whatever its width and sign.
int64_t integerOf(mlir::IntegerAttr attribute);

} // namespace pliant::torch
