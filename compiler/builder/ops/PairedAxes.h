//===- PairedAxes.h - The axes of a product's operands, by their roles ----===//
#pragma once

#include "compiler/builder/ops/Products.h"

namespace pliant {

struct ProductOperand {
  ProductOperand(const Tensor &tensor, const Axes &batchAxes, const Axes &contractedAxes);

  Scalar at(llvm::ArrayRef<Size> batch, llvm::ArrayRef<Size> contracted,
            llvm::ArrayRef<Size> own) const;

  Tensor tensor;
  /// Batch axes, contracted axes, then the free ones.
  Axes order;
  Shape free;
};

/// Checks that the sizes of each pair are equal. `role` names the axes in errors.
Shape pairedSizes(const Tensor &a, const Tensor &b, const AxisPairs &pairs,
                  const std::string &role);

} // namespace pliant
