//===- Source.h - A file of MLIR text, parsed -----------------------------===//
// The source has a context of its own, so that none of its dialects is ever
// seen by the rest of the compiler.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/Tensor.h"
#include "compiler/import/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant::text {

/// The bits of one element type: a signless integer counts as signed, and `index` as i64.
std::optional<DType> findDType(mlir::Type element);
/// The same, or an error that names the type.
DType dtypeOf(mlir::Type element);

/// "line 12 (stablehlo.add)", for `Origin` and `CompileError::at`.
std::string placeOf(mlir::Operation *op);

/// Also those that an unregistered op has between `<{` and `}>`.
mlir::NamedAttrList attributesOf(mlir::Operation *op);

/// A type or an attribute as it is written, shortened if it is long.
std::string spelling(mlir::Type type);
std::string spelling(mlir::Attribute attribute);

class Source {
public:
  /// Parses and verifies. Ops of dialects that are not in `dialects` must be in the generic form.
  Source(std::string path, llvm::StringRef text, const mlir::DialectRegistry &dialects,
         const ImportOptions &options);

  const std::string &path() const { return file; }
  mlir::ModuleOp module() const { return *parsed; }

  /// The elements of a `dense` or `dense_resource` attribute, laid out as `constant` takes them.
  /// A complex element is its real part and then its imaginary part.
  Weight weightOf(mlir::Attribute elements) const;
  /// The same as a tensor of a real dtype. A splat takes no memory.
  Tensor tensorOf(mlir::Attribute elements) const;

private:
  std::string file;
  /// Weights point into it.
  std::shared_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> parsed;
};

} // namespace pliant::text
