//===- QuantizationOps.cpp - Between floats and codes ---------------------===//
// PyTorch multiplies by the reciprocal of a scale, and works in the dtype to
// which the operands promote. Both decide codes near a tie, so both are kept.
//===----------------------------------------------------------------------===//
#include "compiler/import/torch/QuantizationOps.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Quantization.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"

#include <cmath>

namespace pliant::torch {

using enum AddZero;
using enum DType;

/// All codes of the dtype that an argument names.
static CodeRange wholeRangeOf(const Call &call, size_t index) {
  // In `ScalarType`, uint1 to uint7 are followed by int1 to int7.
  constexpr int64_t kUInt1 = 30, kWidths = 7;
  const int64_t place = call.integer(index) - kUInt1;
  if (place < 0 || place >= 2 * kWidths) {
    const DType dtype = call.dtype(index);
    return {dtype, Scalar::lowest(dtype), Scalar::highest(dtype)};
  }
  const int64_t bits = place % kWidths + 1;
  if (place < kWidths)
    return {U8, 0, llvm::maxUIntN(bits)};
  return {I8, llvm::minIntN(bits), llvm::maxIntN(bits)};
}

CodeRange codeRangeOf(const Call &call, size_t dtypeAt, size_t lowestAt) {
  const CodeRange whole = wholeRangeOf(call, dtypeAt);
  auto bound = [&](size_t index, Scalar otherwise) {
    if (!call.has(index) && isFloat(whole.dtype))
      unsupported("codes of {0} need a quant_min and a quant_max", nameOf(whole.dtype));
    return cast(call.has(index) ? call.number(index) : otherwise, F64);
  };
  CodeRange range{whole.dtype, bound(lowestAt, whole.lowest), bound(lowestAt + 1, whole.highest)};
  check(range.lowest <= range.highest, "quant_min is above quant_max");
  if (!isFloat(whole.dtype))
    check((range.lowest >= cast(whole.lowest, F64)) & (range.highest <= cast(whole.highest, F64)),
          "quant_min or quant_max does not fit the dtype of the codes");
  return range;
}

//===----------------------------------------------------------------------===//
// Scales and zero points
//===----------------------------------------------------------------------===//

/// Applies `spread` to the scale, which is argument `index`, and to the zero point after it.
static Quantization
parametersAt(const Call &call, size_t index,
             llvm::function_ref<Tensor(const Tensor &, const std::string &)> spread) {
  return {spread(requireFloats(call.tensor(index), "the scale"), "scales"),
          call.has(index + 1) ? spread(call.tensor(index + 1), "zero points") : Tensor()};
}

/// Each is a number, or a tensor that stands for one.
static Quantization perTensor(const Call &call) {
  auto single = [&](size_t index) { return reshape(asTensor(call.value(index), F64), {}); };
  return {single(1), cast(single(2), I32)};
}

static Quantization perBlock(const Call &call, size_t index, const Sizes &block) {
  return parametersAt(call, index, [&](const Tensor &parameter, const std::string &what) {
    return spreadOverBlocks(parameter, call.tensor(0), block, what);
  });
}

static Quantization perChannel(const Call &call) {
  const Tensor x = call.tensor(0);
  return parametersAt(call, 1, [&](const Tensor &parameter, const std::string &) {
    return spreadParameter(parameter, x, call.integer(3));
  });
}

static Quantization perToken(const Call &call) {
  return parametersAt(call, 1, [](const Tensor &parameter, const auto &) { return parameter; });
}

/// A group that is longer than a row is the row.
static Quantization perGroup(const Call &call) {
  const Tensor x = requireRank(call.tensor(0), 2, "the input");
  return perBlock(call, 1, {1, min(call.size(6), x.dim(1))});
}

/// torchao also writes an empty tensor where there is no zero point.
static Quantization perAffineBlock(const Call &call) {
  const bool isEmpty = call.has(3) && call.tensor(3).count() == 0;
  return perBlock(isEmpty ? call.on({}, 3) : call, 2, call.sizes(1));
}

//===----------------------------------------------------------------------===//
// Quantizing and dequantizing
//===----------------------------------------------------------------------===//

static Tensor stepsOf(const Tensor &x, const Tensor &scale) {
  const DType dtype = resultType({requireFloats(x, "the input"), scale});
  return cast(x, dtype) * cast(1 / scale, dtype);
}

static Tensor codesOf(const Tensor &steps, const Tensor &zero, const CodeRange &range,
                      AddZero when) {
  return map([&](Scalar count, Scalar start) { return nearestCode(count, start, range, when); },
             cast(steps, resultType({steps, zero})), zero.exists() ? zero : zeros({}, I32));
}

/// ATen's own operators round after they add a zero point only if it is a float.
static AddZero zeroOrderOf(const Quantization &quantization) {
  if (!quantization.zero.exists())
    invalid("it needs a zero point");
  return isFloat(quantization.zero.dtype()) ? BeforeRounding : AfterRounding;
}

static Tensor quantizeTo(const Tensor &x, const Quantization &quantization, const CodeRange &range,
                         AddZero when) {
  return codesOf(stepsOf(x, quantization.scale), quantization.zero, range, when);
}

/// `quantized_decomposed` works in the operands' own dtypes. So 16-bit scales give 16-bit values,
/// and the difference of two bytes may wrap around, unless they are signed and use under 8 bits.
static Tensor dequantizeFrom(const Call &call, const Quantization &quantization,
                             const CodeRange &range, DType dtype) {
  const Tensor codes = call.tensor(0), zero = quantization.zero;
  if (codes.dtype() != range.dtype)
    invalid("the codes are {0}, but are said to be {1}", codes.str(), nameOf(range.dtype));
  const DType common = resultType({codes, quantization.scale, zero});
  const DType precision = bitWidth(common) == 16 ? common : dtype;
  const bool isShort =
      range.dtype == I8 && (range.highest - range.lowest < 128).knownInteger() == 1;
  const bool mayWrap =
      zero.exists() && zero.dtype() == range.dtype && byteWidth(range.dtype) == 1 && !isShort;
  return cast(mayWrap ? dequantize(codes - zero, {quantization.scale, {}}, precision)
                      : dequantize(codes, quantization, precision),
              dtype);
}

static Tensor quantizePerTensor(Call &call) {
  return quantizeTo(atLeastF32(call.tensor(0)), perTensor(call), codeRangeOf(call, 5, 3),
                    AfterRounding);
}

static Tensor dequantizePerTensor(Call &call) {
  return dequantizeFrom(call, perTensor(call), codeRangeOf(call, 5, 3), call.dtype(6, F32));
}

static Tensor quantizePerChannel(Call &call) {
  return quantizeTo(atLeastF32(call.tensor(0)), perChannel(call), codeRangeOf(call, 6, 4),
                    AfterRounding);
}

static Tensor dequantizePerChannel(Call &call) {
  return dequantizeFrom(call, perChannel(call), codeRangeOf(call, 6, 4), call.dtype(7, F32));
}

static Tensor quantizePerToken(Call &call) {
  return quantizeTo(call.tensor(0), perToken(call), codeRangeOf(call, 5, 3), BeforeRounding);
}

static Tensor dequantizePerToken(Call &call) {
  return dequantizeFrom(call, perToken(call), codeRangeOf(call, 5, 3), call.dtype(6, F32));
}

static Tensor quantizePerGroup(Call &call) {
  return quantizeTo(call.tensor(0), perGroup(call), codeRangeOf(call, 5, 3), BeforeRounding);
}

static Tensor dequantizePerGroup(Call &call) {
  return dequantizeFrom(call, perGroup(call), codeRangeOf(call, 5, 3), call.dtype(7, F32));
}

static Tensor quantizeAffine(Call &call) {
  return quantizeTo(call.tensor(0), perAffineBlock(call), codeRangeOf(call, 4, 5), AfterRounding);
}

static Tensor dequantizeAffine(Call &call) {
  return dequantize(call.tensor(0), perAffineBlock(call), call.dtype(7, F32));
}

//===----------------------------------------------------------------------===//
// Fake quantization
//===----------------------------------------------------------------------===//

/// From the argument `quant_min` and the one after it, in a byte if they fit one.
static CodeRange fakeRangeOf(const Call &call, size_t lowestAt) {
  const int64_t lowest = call.integer(lowestAt), highest = call.integer(lowestAt + 1);
  if (lowest > highest)
    invalid("quant_min is {0}, and so above quant_max, which is {1}", lowest, highest);
  if (llvm::isInt<8>(lowest) && llvm::isInt<8>(highest))
    return {I8, lowest, highest};
  return {llvm::isUInt<8>(lowest) && llvm::isUInt<8>(highest) ? U8 : I64, lowest, highest};
}

/// `x` after a round trip, and where it was within the range. NaN takes the lowest code.
static Tensors fakeQuantize(const Tensor &x, const Quantization &given, const CodeRange &range) {
  const Quantization quantization{cast(given.scale, F32), given.zero};
  const Tensor zero = quantization.zero;
  const AddZero when = zeroOrderOf(quantization);
  const Tensor steps = map([](Scalar count) { return maxNumber(count, -HUGE_VAL); },
                           stepsOf(atLeastF32(x), quantization.scale));
  const Tensor unbounded = codesOf(steps, zero, {steps.dtype(), -HUGE_VAL, HUGE_VAL}, when);
  const Tensor codes = codesOf(steps, zero, range, when);
  // A zero point between two codes would be cut off if it met integers of 64 bits.
  const Tensor exact = range.dtype == I64 ? cast(codes, F32) : codes;
  return {cast(dequantize(exact, quantization, F32), x.dtype()),
          equal(unbounded, castLike(codes, unbounded))};
}

static Tensors fakePerTensor(Call &call) {
  return fakeQuantize(call.tensor(0), perTensor(call), fakeRangeOf(call, 3));
}

static Tensors fakePerTensorIfEnabled(Call &call) {
  const Tensors faked = fakeQuantize(call.tensor(0), perTensor(call), fakeRangeOf(call, 4));
  const Scalar isOff = equal(call.number(3), 0);
  return {select(isOff, call.tensor(0), faked[0]), faked[1] | isOff};
}

static Tensors fakePerChannel(Call &call) {
  return fakeQuantize(call.tensor(0), perChannel(call), fakeRangeOf(call, 4));
}

/// A learnt zero point is a float, and stands for the nearest code.
static Import withLearntZero(Tensors (*fake)(Call &), size_t lowestAt) {
  return [=](Call &call) {
    Call rounded =
        call.on(codesOf(call.tensor(2), {}, fakeRangeOf(call, lowestAt), AfterRounding), 2);
    return fake(rounded);
  };
}

//===----------------------------------------------------------------------===//
// Tensors of the dtypes qint8, quint8 and qint32
//===----------------------------------------------------------------------===//

/// `(x, scale, zero_point, ...)`, with the quantized dtype at `dtypeAt`.
static Import quantizedTensor(Quantization (*parameters)(const Call &), size_t dtypeAt) {
  return [=](Call &call) {
    constexpr int64_t kQInt8 = 12;
    constexpr std::array kCodes{I8, U8, I32};
    const int64_t place = call.integer(dtypeAt) - kQInt8;
    if (place < 0 || place >= std::ssize(kCodes))
      unsupported("the dtype must be qint8, quint8 or qint32");
    const DType dtype = kCodes[place];
    const Quantization given = parameters(call), quantization{cast(given.scale, F32), given.zero};
    const CodeRange range{dtype, Scalar::lowest(dtype), Scalar::highest(dtype)};
    const AddZero when = zeroOrderOf(quantization);
    return Value(Quantized{quantizeTo(call.tensor(0), quantization, range, when), quantization});
  };
}

static Import fromCodes(Quantization (*parameters)(const Call &)) {
  return [=](Call &call) {
    return Value(Quantized{requireIntegers(call.tensor(0), "the codes"), parameters(call)});
  };
}

static const Quantized &quantizedOperand(const Call &call) {
  if (!call.value(0).is<Quantized>())
    invalid("expected a quantized tensor, but found {0}", call.value(0).str());
  return *call.value(0).as<Quantized>();
}

/// Any other tensor only becomes f32.
static Tensor dequantizeTensor(Call &call) {
  if (call.value(0).is<Tensor>())
    return cast(call.tensor(0), F32);
  const auto &[codes, quantization] = quantizedOperand(call);
  return dequantize(codes, quantization, F32);
}

Ops quantizationOps() {
  return {
      {"quantized_decomposed.quantize_per_tensor quantized_decomposed.quantize_per_tensor.tensor "
       "quantized_decomposed.quantize_per_tensor.tensor2",
       quantizePerTensor},
      {"quantized_decomposed.dequantize_per_tensor "
       "quantized_decomposed.dequantize_per_tensor.tensor "
       "quantized_decomposed.dequantize_per_tensor.tensor2",
       dequantizePerTensor},
      {"quantized_decomposed.quantize_per_channel", quantizePerChannel},
      {"quantized_decomposed.dequantize_per_channel", dequantizePerChannel},
      {"quantized_decomposed.quantize_per_token", quantizePerToken},
      {"quantized_decomposed.dequantize_per_token", dequantizePerToken},
      {"quantized_decomposed.quantize_per_channel_group", quantizePerGroup},
      {"quantized_decomposed.dequantize_per_channel_group", dequantizePerGroup},
      {"quantized_decomposed.convert_element_type.no_fuse",
       [](Call &call) { return convert(call.tensor(0), call.dtype(1)); }, Aliasing::Unknown},
      {"torchao.quantize_affine", quantizeAffine},
      {"torchao.dequantize_affine", dequantizeAffine},
      {"fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine.tensor_qparams "
       "fake_quantize_per_tensor_affine_cachemask",
       fakePerTensor},
      {"_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", fakePerTensorIfEnabled},
      {"fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask",
       fakePerChannel},
      {"quantized_decomposed.fake_quant_per_channel",
       [](Call &call) {
         Call onIntegers = call.on(cast(call.tensor(2), I32), 2);
         return fakePerChannel(onIntegers);
       }},
      {"_fake_quantize_learnable_per_tensor_affine", withLearntZero(fakePerTensor, 3)},
      {"_fake_quantize_learnable_per_channel_affine", withLearntZero(fakePerChannel, 4)},
      {"quantize_per_tensor quantize_per_tensor.tensor_qparams", quantizedTensor(perTensor, 3)},
      {"quantize_per_channel", quantizedTensor(perChannel, 4)},
      {"_make_per_tensor_quantized_tensor", fromCodes(perTensor)},
      {"_make_per_channel_quantized_tensor", fromCodes(perChannel)},
      {"dequantize.self dequantize.tensor", dequantizeTensor},
      {"int_repr", [](Call &call) { return quantizedOperand(call).codes; }},
  };
}

} // namespace pliant::torch
