//===- Winograd.h - 3x3 convolutions with fewer multiplications -----------===//
#pragma once

#include "compiler/builder/Windows.h"

namespace pliant {

/// The convolution of one group, if it is one that this method is quicker for.
std::optional<Tensor> convolveByTiles(const Tensor &x, const Tensor &weights,
                                      llvm::ArrayRef<WindowAxis> window);

} // namespace pliant
