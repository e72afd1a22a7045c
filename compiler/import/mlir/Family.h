//===- Family.h - Dialects that are imported together ---------------------===//
// Each function of a file belongs to one family, which imports all of it.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/mlir/Source.h"
#include "compiler/ir/Program.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace pliant::text {

struct Family {
  void (*addDialects)(mlir::DialectRegistry &);
  bool (*claims)(mlir::FunctionOpInterface);
  /// For an op in a function of this family: nothing if it can be imported, or else its name in
  /// the list of what is unsupported.
  std::optional<std::string> (*unsupportedName)(mlir::Operation *);
  /// Adds a public function, with all that it calls, to the program.
  void (*import)(mlir::FunctionOpInterface, const Source &, const ImportOptions &, Program &);
};

/// StableHLO, and linalg with the other upstream dialects. It claims every function.
Family tensorFamily();

} // namespace pliant::text
