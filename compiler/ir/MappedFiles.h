//===- MappedFiles.h - Files of weights that may not fit in memory --------===//
#pragma once

#include "compiler/ir/Weights.h"

#include "llvm/Support/ErrorOr.h"

namespace pliant {

/// The whole file, which is noted as read. Its pages come in as they are touched.
llvm::ErrorOr<Bytes> mapFile(const std::string &path);

/// The pages of all mapped files stop counting as the process's memory, until touched again.
void releasePages();
/// For a pass over all weights, when it is done with one. A small one is not worth it.
void releasePagesAfter(const Weight &weight);

} // namespace pliant
