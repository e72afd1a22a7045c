//===- Quantized.h - What the codes of a quantized type stand for ---------===//
// A quantized value is its codes. Its scales and zero points stay in the type,
// and an op that needs them looks there.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/Codes.h"
#include "compiler/builder/ops/Quantization.h"

#include "mlir/IR/Types.h"

namespace pliant::text::hlo {

/// A `!quant.uniform` element type.
struct Uniform {
  /// Of a tensor's elements. Nothing if they are not quantized.
  static std::optional<Uniform> of(mlir::Type type);

  /// The scales as `dtype`, and the zero points, shaped so that they broadcast to `x`.
  Quantization spreadOver(const Tensor &x, DType dtype) const;
  /// Takes `steps`, which are values in units of the scale, to the nearest codes.
  Tensor codesOf(const Tensor &steps) const;
  CodeRange range() const { return {storage, lowest, highest}; }

  bool operator==(const Uniform &) const = default;

  DType storage, expressed;
  int64_t lowest, highest;
  /// Nothing if one scale and zero point serve the whole tensor.
  std::optional<int64_t> axis;
  llvm::SmallVector<double, 1> scales;
  llvm::SmallVector<int64_t, 1> zeros;
};

/// `x`, a tensor of the type `from`, as one of the type `to`. Either may be quantized.
Tensor convertBetween(const Tensor &x, mlir::Type from, mlir::Type to);

} // namespace pliant::text::hlo
