//===- NamedOps.h - Products, convolutions and pooling --------------------===//
#pragma once

#include "compiler/export/linalg/Nest.h"

namespace pliant::exported {

/// Writes the fold's initial values as a tensor of this shape.
using Start = llvm::function_ref<Shaped(llvm::ArrayRef<Size>)>;

/// Writes `fold`, whose loops are the reductions of `nest`, if one of linalg's named ops fits. The
/// result has the elements in order, but may lack axes or have others.
std::optional<Shaped> writeNamedOp(const Nest &nest, ir::ReduceOp fold, Start start);

} // namespace pliant::exported
