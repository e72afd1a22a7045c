//===- Source.h - A file of MLIR, parsed ----------------------------------===//
// The source has a context of its own, so that none of its dialects is ever
// seen by the rest of the compiler.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"
#include "compiler/import/ModelFiles.h"
#include "compiler/import/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant::text {

class Source {
public:
  /// Parses and verifies text or bytecode. Ops of dialects that are not in `dialects` must be in
  /// the generic form.
  Source(ModelFiles &model, const mlir::DialectRegistry &dialects, const ImportOptions &options);

  ModelFiles &files() const { return model; }
  mlir::ModuleOp module() const { return *parsed; }

  /// The elements of a `dense` or `dense_resource` attribute, laid out as `constant` takes them.
  /// A complex element is its real part and then its imaginary part.
  Weight weightOf(mlir::Attribute elements) const;
  /// The same as a tensor of a real dtype. A splat takes no memory.
  Tensor tensorOf(mlir::Attribute elements) const;

private:
  ModelFiles &model;
  /// Weights point into it.
  std::shared_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> parsed;
};

} // namespace pliant::text
