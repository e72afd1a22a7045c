//===- Signature.h - A function, with the model's inputs and results ------===//
#pragma once

#include "compiler/export/linalg/Blobs.h"
#include "runtime/abi/Signature.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant::exported {

/// The first that is to differ from call to call. Upstream's functions have no state, so one that
/// has such a nonce takes a seed after its other inputs.
ir::NonceOp firstFreshNonceOf(mlir::func::FuncOp function);

/// Adds upstream's form of `function` to `module`.
void writeFunction(mlir::func::FuncOp function, const FunctionSignature &signature, Blobs &blobs,
                   mlir::ModuleOp module);

} // namespace pliant::exported
