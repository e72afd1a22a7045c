//===- Bytecode.h - MLIR bytecode, read here or printed by its maker ------===//
// Each dialect has encodings of its own. Those of the upstream dialects are in
// MLIR's library. StableHLO's, torch-mlir's and IREE's are to be had only in
// their Python packages, so a file that has them is printed there.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/ir/Weights.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/Block.h"

namespace pliant::text {

/// Also holds for what `jax.export.Exported.serialize` writes, which has bytecode inside.
bool isBytecode(llvm::StringRef file);

/// Either adds the file's ops to `block`, not yet verified, or returns them as text. The blobs of
/// `dense_resource` attributes in `block` point into `file`, and keep it alive.
std::optional<std::string> readBytecode(const Bytes &file, mlir::MLIRContext &context,
                                        mlir::Block &block);

/// Runs `pliant._bytecode` in the Python that PLIANT_PYTHON names. `dialects` choose its package,
/// and `obstacle` tells the user why it is needed.
std::string printInPython(llvm::StringRef file, llvm::ArrayRef<llvm::StringRef> dialects,
                          const std::string &obstacle);

/// Teaches the reader what later releases of MLIR commonly encode otherwise than ours.
void addNewerEncodings(const mlir::ParserConfig &config);

} // namespace pliant::text
