//===- Quantization.cpp - Between floats and scaled integers --------------===//
#include "compiler/builder/ops/Quantization.h"

#include "compiler/builder/core/NarrowTypes.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"

namespace pliant {

Tensor spreadParameter(const Tensor &parameter, const Tensor &x, int64_t axis, int64_t blockSize) {
  if (parameter.count() == 1)
    return reshape(parameter, {});
  if (blockSize < 0)
    invalid("a block cannot have a size of {0}", blockSize);
  if (blockSize == 0) {
    requireRank(parameter, 1, "a scale or a zero point without a block size");
    // A vector of unknown length may yet have one element, and then there need be no such axis.
    if (!parameter.dim(0).constant() && (axis < -x.rank() || axis >= x.rank()))
      return reshape(parameter, {});
    return broadcastInto(parameter, replaced(Shape(x.rank(), 1), x.axis(axis), x.dim(axis)),
                         {axis});
  }
  axis = x.axis(axis);
  Size block = std::min(blockSize, kLargestSize);
  Tensor blocks = requireShape(parameter, replaced(x.shape(), axis, ceilDiv(x.dim(axis), block)),
                               "a blocked scale or zero point");
  return generate(x.shape(), [&](const Index &i) {
    return blocks.at(replaced(i, axis, floorDiv(i[axis], block)));
  });
}

static Tensor zeroPointOf(const Quantization &quantization, DType dtype) {
  return quantization.zero.exists() ? cast(quantization.zero, dtype) : zeros({}, dtype);
}

Tensor quantize(const Tensor &x, const Quantization &quantization, DType dtype, bool saturate) {
  DType precision = requireFloats(quantization.scale, "the scale").dtype();
  DType wide = bitWidth(dtype) > 16 ? DType::F64 : atLeastF32(precision);
  auto encode = [&](Scalar value, Scalar scale, Scalar zero) {
    Scalar quotient = cast(value, atLeastF32(precision)) / cast(scale, atLeastF32(precision));
    Scalar steps = cast(cast(quotient, precision), wide);
    // Adding 0 would lose the sign of -0.
    Scalar code =
        isInteger(dtype) ? roundEven(steps) + zero : select(equal(zero, 0), steps, steps + zero);
    bool isNarrow = bitWidth(dtype) < (isFloat(dtype) ? 16 : 8);
    return isNarrow ? narrowTo(code, dtype, saturate || isInteger(dtype)) : cast(code, dtype);
  };
  return map(encode, x, quantization.scale, zeroPointOf(quantization, wide));
}

Tensor dequantize(const Tensor &codes, const Quantization &quantization, DType dtype) {
  DType wide = atLeastF32(dtype);
  DType exact = isInteger(codes.dtype()) && bitWidth(codes.dtype()) > 16 ? DType::I64 : wide;
  auto decode = [&](Scalar code, Scalar scale, Scalar zero) {
    Scalar steps = cast(cast(code, exact) - zero, wide);
    return cast(steps * cast(scale, wide), dtype);
  };
  return map(decode, codes, quantization.scale, zeroPointOf(quantization, exact));
}

} // namespace pliant
