//===- Import.h - One entry point for each file format --------------------===//
// Each adds the model's functions to `program`, or throws a CompileError.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/ModelFiles.h"
#include "compiler/import/Options.h"
#include "compiler/ir/Program.h"

#include "llvm/Support/JSON.h"

namespace pliant {

/// Weights may point into the files. Returns what the model says of itself: see onnx/Interface.h.
llvm::json::Object importOnnx(ModelFiles &files, const ImportOptions &options, Program &program);

/// MLIR text or bytecode, in any mix of the supported dialects.
void importMlir(ModelFiles &files, const ImportOptions &options, Program &program);

} // namespace pliant
