//===- Pipeline.h - From core IR to a module's file -----------------------===//
#pragma once

#include "compiler/driver/Compile.h"
#include "compiler/driver/Describe.h"
#include "compiler/ir/Program.h"
#include "compiler/support/Files.h"
#include "compiler/target/Target.h"

namespace pliant {

/// What the phases that are text have no use for.
struct ForModule {
  OnnxInterfaces interfaces;
  WhenWritten whenWritten;
};

/// Lowers `program` as far as `options.emit`, and writes that phase to `output`. `levels` are as
/// `Target::levelsOf` gives them. A phase that is text shows only the first.
void lower(Program &program, llvm::ArrayRef<Target> levels, const CompileOptions &options,
           const std::string &output, const ForModule &forModule = {});

/// The one pass that needs the whole pipeline: see FoldConstants.cpp.
void foldConstants(Program &program);

} // namespace pliant
