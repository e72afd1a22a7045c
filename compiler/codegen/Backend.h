//===- Backend.h - From LLVM IR to machine code ---------------------------===//
#pragma once

#include "compiler/target/Target.h"

#include <string>

namespace llvm {
class Module;
} // namespace llvm

namespace pliant {

/// Gives the module its triple, data layout and target attributes.
void setTarget(llvm::Module &, const Target &);

/// Does that, and optimizes. The code is expected to be vector code already: nothing is vectorized
/// or unrolled.
void optimize(llvm::Module &, const Target &);

/// Compiles an optimized module to a position-independent object file, or to assembly text.
std::string emitCode(llvm::Module &, const Target &, bool assembly, bool quickly = false);

} // namespace pliant
