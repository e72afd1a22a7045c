//===- MappedFiles.h - Files of weights that may not fit in memory --------===//
#pragma once

#include "compiler/ir/Weights.h"

#include "llvm/Support/ErrorOr.h"

namespace pliant {

/// The whole file, which is noted as read. Its pages come in as they are touched.
llvm::ErrorOr<Bytes> mapFile(const std::string &path);

/// For a pass over all weights, when it is done with one. Unless that is small, the pages of all
/// mapped files stop counting as the process's memory, until they are touched again.
void releasePagesAfter(const Weight &weight);

} // namespace pliant
