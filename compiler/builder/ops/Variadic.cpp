//===- Variadic.cpp - Elementwise operations on any number of tensors -----===//

#include "compiler/builder/ops/Variadic.h"
#include "compiler/builder/core/Operands.h"

#include <numeric>

namespace pliant {

/// More operands take several formulas, so that each has room to fuse what it reads.
static constexpr size_t kMostOperands = 16;

Tensor foldAll(llvm::ArrayRef<Tensor> operands,
               llvm::function_ref<Scalar(Scalar, Scalar)> function) {
  auto fold = [&](const Scalars &x) {
    return std::accumulate(x.begin() + 1, x.end(), x.front(), function);
  };
  if (operands.size() <= kMostOperands)
    return mapAll(operands, fold);
  // What passes between the formulas may be stored, and must not be rounded by that.
  Tensors group;
  for (const Tensor &x : operands) {
    if (x.dtype() != operands.front().dtype())
      invalid("operands have different types, {0} and {1}", nameOf(operands.front().dtype()),
              nameOf(x.dtype()));
    if (group.size() == kMostOperands)
      group = {mapAll(group, fold)};
    group.push_back(atLeastF32(x));
  }
  return castLike(mapAll(group, fold), operands.front());
}

} // namespace pliant
