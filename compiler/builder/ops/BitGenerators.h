//===- BitGenerators.h - Random bits from a state that the model holds ----===//
// Both generators are from Salmon et al., "Parallel random numbers: as easy as
// 1, 2, 3". Bits land in the result where XLA puts them, so a JAX program draws
// the same numbers here.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

struct RandomBits {
  /// A vector of u64: the key, and then the counter, which for Philox may take two words.
  Tensor state;
  Tensor bits;
};

RandomBits threefry(const Tensor &state, llvm::ArrayRef<Size> shape, DType dtype);
RandomBits philox(const Tensor &state, llvm::ArrayRef<Size> shape, DType dtype);

} // namespace pliant
