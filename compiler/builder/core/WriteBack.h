//===- WriteBack.h - Updating a tensor through a view of it ---------------===//
// PyTorch makes `x[1][i] = v` functional in three steps, each of which copies:
//
//   part = x[1];  part' = update(part) { [i] = v };  x' = update(x) { [1,j] = part'[j] }
//     =>   x' = update(x) { [1,i] = v }
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// `x` with each element of `part` at `placeOf` its index, all of which differ. Nothing unless
/// `part` is an update of just those elements of `x`.
std::optional<Tensor> writeBack(const Tensor &x, const Tensor &part,
                                llvm::function_ref<Index(const Index &)> placeOf);

} // namespace pliant
