//===- Link.h - From an object file to a module's shared object -----------===//
#pragma once

#include "compiler/target/Target.h"

#include "llvm/ADT/StringRef.h"

#include <string>

namespace pliant {

/// Adds the tile kernels and support routines that `object` uses. The result exports only the
/// entry points, and may import only a short list of functions from libc and libm.
std::string link(llvm::StringRef object, const Target &);

/// Makes an AMD GPU's object file into the code object that HIP loads.
std::string linkCodeObject(llvm::StringRef object);

} // namespace pliant
