//===- AdvancedIndexing.h - x[i, :, j], with tensors for i and j ----------===//
// The indices belong to the first axes in order, and one that does not exist is
// a ":". They broadcast together. A bool one stands for the coordinates of its
// true elements, on as many axes as it has. The broadcast axes take the place of
// the indexed ones if those are adjacent, and else come first.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/Indexing.h"

namespace pliant {

Tensor indexed(const Tensor &x, llvm::ArrayRef<Tensor> indices, BadIndex policy);
/// `values` broadcast to the shape of `indexed`. Updates to one element apply in row-major order.
Tensor putIndexed(const Tensor &x, llvm::ArrayRef<Tensor> indices, const Tensor &values,
                  Combiner combine, BadIndex policy);

/// `x` with `values` in the places that `view` shows. It must only select and arrange elements.
Tensor writeThrough(const Tensor &x, llvm::function_ref<Tensor(const Tensor &)> view,
                    const Tensor &values);

/// The indices that put `index` on `axis`, which is counted from 0.
Tensors indexOnAxis(const Tensor &index, int64_t axis);

} // namespace pliant
