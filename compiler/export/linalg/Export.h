//===- Export.h - The way out to upstream MLIR ----------------------------===//
#pragma once

#include "compiler/ir/Program.h"

#include <string>

namespace pliant {

/// Writes `program`, as an importer has left it, in upstream's dialects on tensors. The file is
/// bytecode if its name ends in `.mlirbc`, and otherwise text. Throws a CompileError for what those
/// dialects cannot say.
void exportLinalg(Program &program, const std::string &output,
                  llvm::function_ref<void(const std::string &)> warn);

} // namespace pliant
