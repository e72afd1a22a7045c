//===- Describe.h - What a module checks and launches, for people ---------===//
#pragma once

#include "compiler/ir/Program.h"

namespace pliant {

/// The JSON that docs/module-format.md defines. The program's kernels have been formed.
std::string describe(const Program &program);

} // namespace pliant
