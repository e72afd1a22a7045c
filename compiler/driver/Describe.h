//===- Describe.h - What a module checks and launches, for people ---------===//
#pragma once

#include "compiler/ir/Program.h"

#include "llvm/Support/JSON.h"

namespace pliant {

/// What each ONNX model says of itself, by the name of its function.
using OnnxInterfaces = std::map<std::string, llvm::json::Object>;

/// The JSON that docs/module-format.md defines. The program's kernels have been formed.
std::string describe(const Program &program, const OnnxInterfaces &interfaces);

} // namespace pliant
