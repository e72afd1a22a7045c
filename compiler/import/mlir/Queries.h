//===- Queries.h - What parsed MLIR says, in our terms --------------------===//
#pragma once

#include "runtime/abi/DType.h"

#include "mlir/IR/Operation.h"

namespace pliant::text {

/// The bits of one element type: a signless integer counts as signed, and `index` as i64.
std::optional<DType> findDType(mlir::Type element);
/// The same, or an error that names the type.
DType dtypeOf(mlir::Type element);

/// "line 12" of the file that is being read. Bytecode has no lines, so there it is the place that
/// the exporter gave: "line 12 of model.py".
std::string lineOf(mlir::FileLineColLoc position);
/// "line 12 (stablehlo.add)", for `Origin` and `CompileError::at`.
std::string placeOf(mlir::Operation *op);

/// Also those that an unregistered op has between `<{` and `}>`.
mlir::NamedAttrList attributesOf(mlir::Operation *op);

/// A type or an attribute as it is written, shortened if it is long.
std::string spelling(mlir::Type type);
std::string spelling(mlir::Attribute attribute);

} // namespace pliant::text
