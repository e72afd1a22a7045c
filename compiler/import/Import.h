//===- Import.h - One entry point for each file format --------------------===//
// Each adds the model's functions to `program`, or throws a CompileError.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/Options.h"
#include "compiler/ir/Program.h"

namespace pliant {

/// `file` holds the contents of `path`, and weights may point into it.
void importOnnx(const std::string &path, const Bytes &file, const ImportOptions &options,
                Program &program);

/// MLIR text or bytecode, in any mix of the supported dialects.
void importMlir(const std::string &path, const Bytes &file, const ImportOptions &options,
                Program &program);

} // namespace pliant
