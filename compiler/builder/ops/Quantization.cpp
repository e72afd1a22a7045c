//===- Quantization.cpp - Between floats and scaled integers --------------===//
#include "compiler/builder/ops/Quantization.h"

#include "compiler/builder/core/NarrowTypes.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Reductions.h"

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

Tensor centered(const Tensor &codes, const Tensor &zero) {
  Tensor wide = cast(codes, DType::I32);
  return zero.exists() ? wide - broadcastTo(cast(zero, DType::I32), codes.shape()) : wide;
}

Tensor requantize(const Tensor &sums, const Tensor &scale, const Quantization &result) {
  Tensor factor = atLeastF32(scale) / atLeastF32(result.scale);
  Tensor steps = cast(sums, factor.dtype()) * broadcastTo(factor, sums.shape());
  return quantize(steps, {full({}, Scalar::floating(1, factor.dtype())), result.zero},
                  result.zero.dtype());
}

Quantized quantizeToRange(const Tensor &x) {
  constexpr int kSteps = 255;
  Tensor low = min(smallest(x, axesFrom(0, x)), 0);
  Tensor range = max(largest(x, axesFrom(0, x)), 0) - low;
  Tensor scale =
      map([](Scalar width) { return select(equal(width, 0), 1, width / kSteps); }, range);
  Tensor zero = quantize(-low, {scale, {}}, DType::U8);
  return {quantize(x, {scale, zero}, DType::U8), {scale, zero}};
}

Tensor roundByBlocks(const Tensor &x, int64_t blockSize) {
  constexpr int kLargestCode = 127;
  const Tensor wide = atLeastF32(x);
  const int64_t axis = x.axis(-1);
  const Size length = x.dim(axis), block = std::min(blockSize, kLargestSize);
  Tensor scales = generate(replaced(x.shape(), axis, ceilDiv(length, block)), [&](const Index &i) {
    const Size first = i[axis] * block;
    const Size count = exactQuotient(length, block) ? block : min(block, length - first);
    auto step = [&](const Index &k, Scalar most) {
      return max(most, abs(wide.at(replaced(i, axis, first + k[0]))));
    };
    return foldOver({count}, Scalar::floating(0, wide.dtype()), step) / kLargestCode;
  });
  const Quantization blocks{spreadParameter(scales, x, axis, blockSize), {}};
  return dequantize(quantize(wide, blocks, DType::I8), blocks, wide.dtype());
}

} // namespace pliant
