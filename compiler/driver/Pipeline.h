//===- Pipeline.h - From core IR to a module's file -----------------------===//
#pragma once

#include "compiler/driver/Compile.h"
#include "compiler/ir/Program.h"
#include "compiler/target/Target.h"

namespace pliant {

/// Lowers `program` as far as `options.emit`, and writes that phase to `output`.
void lower(Program &program, const Target &target, const CompileOptions &options,
           const std::string &output);

/// The one pass that needs the whole pipeline: see FoldConstants.cpp.
void foldConstants(Program &program);

} // namespace pliant
