//===- QuantizedProducts.cpp - Matrix products of quantized tensors -------===//
#include "compiler/builder/ops/QuantizedProducts.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Products.h"

namespace pliant {

static constexpr int64_t kRows = -2, kColumns = -1;

/// A parameter of `codes` that may vary along `axis`, but not along the terms.
static Tensor along(int64_t axis, const Tensor &parameter, const Tensor &codes) {
  if (!parameter.exists())
    return {};
  if (parameter.rank() <= 1)
    return spreadParameter(parameter, codes, axis);
  int64_t terms = codes.axis(axis == kRows ? kColumns : kRows);
  return broadcastTo(parameter, replaced(codes.shape(), terms, 1));
}

Tensor integerProduct(const Quantized &a, const Quantized &b) {
  auto factor = [](int64_t axis, const Quantized &x) {
    return centered(requireIntegers(x.codes, "a quantized factor"),
                    along(axis, x.quantization.zero, x.codes));
  };
  Tensor left = factor(kRows, a);
  return matmul(left, factor(kColumns, b));
}

Tensor productScale(const Quantized &a, const Quantized &b) {
  auto scale = [](int64_t axis, const Quantized &x) {
    return atLeastF32(along(axis, requireFloats(x.quantization.scale, "a scale"), x.codes));
  };
  Tensor rows = scale(kRows, a);
  return rows * scale(kColumns, b);
}

Tensor scaledProduct(const Quantized &a, const Quantized &b) {
  Tensor sums = integerProduct(a, b), scale = productScale(a, b);
  return castLike(sums, scale) * broadcastTo(scale, sums.shape());
}

} // namespace pliant
