//===- Quantization.cpp - Between floats and scaled integers --------------===//
#include "compiler/builder/ops/Quantization.h"

#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/NarrowTypes.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Reductions.h"

namespace pliant {

Tensor spreadParameter(const Tensor &parameter, const Tensor &x, int64_t axis, int64_t blockSize) {
  if (blockSize < 0)
    invalid("a block cannot have a size of {0}", blockSize);
  if (parameter.rank() == 0 || (parameter.count() == 1 && blockSize == 0))
    return reshape(parameter, {});
  if (blockSize == 0) {
    requireRank(parameter, 1, "a scale or a zero point without a block size");
    // A vector of unknown length may yet have one element, and then there need be no such axis.
    if (!parameter.dim(0).constant() && (axis < -x.rank() || axis >= x.rank()))
      return reshape(parameter, {});
    check(equal(parameter.dim(0), 1) | equal(parameter.dim(0), x.dim(axis)),
          "there are {0} scales or zero points for an axis of size {1}",
          {parameter.dim(0), x.dim(axis)});
    return broadcastInto(parameter, replaced(Shape(x.rank(), 1), x.axis(axis), x.dim(axis)),
                         {axis});
  }
  axis = x.axis(axis);
  Size block = std::min(blockSize, kLargestSize);
  Tensor blocks = requireShape(parameter, replaced(x.shape(), axis, ceilDiv(x.dim(axis), block)),
                               "a blocked scale or zero point");
  if (blocks.count() == 1)
    return reshape(blocks, {});
  return generate(x.shape(), [&](const Index &i) {
    return blocks.at(replaced(i, axis, floorDiv(i[axis], block)));
  });
}

static Tensor zeroPointOf(const Quantization &quantization, DType dtype) {
  return quantization.zero.exists() ? cast(quantization.zero, dtype) : zeros({}, dtype);
}

/// `steps` rounded to nearest even, plus `zero`, within the range of an integer `dtype` of up to 16
/// bits. NaN gives the lowest. Adding 1.5 * 2^23 leaves the nearest integer in an f32's low bits.
static Scalar saturatedCode(Scalar steps, Scalar zero, DType dtype) {
  constexpr double kRounder = 0x1.8p23;
  const int codes = 1 << bitWidth(dtype), lowest = isSigned(dtype) ? -codes / 2 : 0;
  const Scalar low = lowest - zero, high = lowest + codes - 1 - zero;
  steps = select(steps > low, steps, low);
  steps = select(steps < high, steps, high);
  const Scalar offset = bitcast(zero + kRounder, DType::I32);
  return cast(bitcast(steps + kRounder, DType::I32) + offset, dtype);
}

Tensor quantize(const Tensor &x, const Quantization &quantization, DType dtype, bool saturate) {
  DType precision = requireFloats(quantization.scale, "the scale").dtype();
  DType wide = bitWidth(dtype) > 16 ? DType::F64 : atLeastF32(precision);
  auto encode = [&](Scalar value, Scalar scale, Scalar zero) {
    Scalar quotient = cast(value, atLeastF32(precision)) / cast(scale, atLeastF32(precision));
    Scalar steps = cast(cast(quotient, precision), wide);
    if (isInteger(dtype) && wide == DType::F32)
      return saturatedCode(steps, zero, dtype);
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
  // Each row's range comes first, which a kernel that makes rows can find as it goes.
  Tensors ends{x, x};
  for (int64_t last : {x.rank() - 1, int64_t{0}}) {
    const Scalar zero = Scalar::floating(0, x.dtype());
    ends = reduceAll(ends, axesFrom(std::max<int64_t>(last, 0), ends[0]), DropDims, {zero, zero},
                     [](const Scalars &range, const Scalars &next, const Index &) {
                       return Scalars{minNumber(range[0], next[0]), maxNumber(range[1], next[1])};
                     });
  }
  Tensor low = ends[0], range = ends[1] - low;
  Tensor scale =
      map([](Scalar width) { return select(equal(width, 0), 1, width / kSteps); }, range);
  Tensor zero = quantize(-low, {scale, {}}, DType::U8);
  return {quantize(x, {scale, zero}, DType::U8), {scale, zero}};
}

namespace {

/// Inside a formula: the elements of `x` that share the scale at `index`.
struct Block {
  Scalar fold(Scalar initial, llvm::function_ref<Scalar(Scalar, Scalar)> step) const {
    const Size first = index[axis] * size, length = x.dim(axis);
    const Size count = exactQuotient(length, size) ? size : min(size, length - first);
    return foldOver({count}, initial, [&](const Index &k, Scalar running) {
      return step(running, x.at(replaced(index, axis, first + k[0])));
    });
  }

  const Tensor &x;
  int64_t axis;
  Size size;
  const Index &index;
};

} // namespace

static Quantized quantizeWith(const Tensor &x, int64_t axis, int64_t blockSize, DType dtype,
                              llvm::function_ref<Scalar(const Block &)> scaleOf) {
  const Size size = std::min(blockSize, kLargestSize);
  const Tensor scales = generate(replaced(x.shape(), axis, ceilDiv(x.dim(axis), size)),
                                 [&](const Index &i) { return scaleOf({x, axis, size, i}); });
  const Quantization blocks{castLike(spreadParameter(scales, x, axis, blockSize), x), {}};
  return {quantize(x, blocks, dtype), blocks};
}

Quantized quantizeByBlocks(const Tensor &x, int64_t axis, int64_t blockSize, DType dtype) {
  constexpr int kTries = 20;
  const int lowest = -(1 << (bitWidth(dtype) - 1)), highest = -lowest - 1;
  // The extreme is tried from one step beyond the lowest code, inwards.
  const double stride = bitWidth(dtype) <= 4 ? 0.11 : 0.55;
  return quantizeWith(cast(x, DType::F32), x.axis(axis), blockSize, dtype, [&](const Block &block) {
    const Scalar zero = Scalar::floating(0, DType::F32);
    const Scalar most = block.fold(zero, [](Scalar a, Scalar b) { return max(a, b); });
    const Scalar least = block.fold(zero, [](Scalar a, Scalar b) { return min(a, b); });
    const Scalar extreme = select(most > -least, most, least);
    auto attempt = [&](const Index &number, const Scalars &best) -> Scalars {
      const Scalar reach = cast(number[0], DType::F32) * stride + (lowest - 1);
      const Scalar scale = cast(cast(extreme / reach, DType::BF16), DType::F32),
                   inverse = 1 / scale;
      const Scalar squares = block.fold(zero, [&](Scalar total, Scalar value) {
        const Scalar steps = value * inverse;
        const Scalar missed = steps - clamp(roundEven(steps), lowest, highest);
        return total + missed * missed;
      });
      // In units of the extreme, the squares neither vanish nor overflow.
      const Scalar unit = scale / extreme, error = squares * unit * unit;
      return {select(error < best[1], scale, best[0]), minNumber(error, best[1])};
    };
    const Scalars plain{extreme / lowest, Scalar::highest(DType::F32)};
    return cast(foldAllOver({kTries}, plain, attempt).front(), DType::BF16);
  });
}

Tensor roundByBlocks(const Tensor &x, int64_t blockSize) {
  constexpr int kLargestCode = 127;
  const Tensor wide = atLeastF32(x);
  const auto [codes, blocks] =
      quantizeWith(wide, x.axis(-1), blockSize, DType::I8, [](const Block &block) {
        // Magnitudes are ordered as their bits are, with NaN last.
        const DType type = block.x.dtype(), bits = containerOf(type);
        const Scalar most = block.fold(Scalar::integer(0, bits), [&](Scalar a, Scalar value) {
          return max(a, bitcast(abs(value), bits));
        });
        // No code stands for an infinity, so its block becomes NaN.
        const Scalar largest = bitcast(most, type);
        return largest / kLargestCode + largest * 0;
      });
  return dequantize(codes, blocks, wide.dtype());
}

} // namespace pliant
