//===- NarrowTypes.cpp - Integers and floats of eight bits or fewer -------===//
#include "compiler/builder/core/NarrowTypes.h"

#include <cmath>

namespace pliant {
namespace {

struct FloatFormat {
  int mantissaBits;
  int bias;
  /// The code of the largest finite value. Larger codes, without their sign, are NaN or infinity.
  int largest;
  std::optional<int> infinity;
  std::optional<int> nan;
};

/// The formats without a negative zero use its code for NaN.
constexpr int kNegativeZero = 0x80;
constexpr int kPowerOfTwoNaN = 0xff;
constexpr int kF32MantissaBits = 23, kF32Bias = 127;
constexpr int kF64MantissaBits = 52, kF64Bias = 1023;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

} // namespace

static FloatFormat formatOf(DType dtype) {
  switch (dtype) {
  case DType::F8E4M3FN:
    return {.mantissaBits = 3, .bias = 7, .largest = 0x7e, .nan = 0x7f};
  case DType::F8E4M3FNUZ:
    return {.mantissaBits = 3, .bias = 8, .largest = 0x7f, .nan = kNegativeZero};
  case DType::F8E5M2:
    return {.mantissaBits = 2, .bias = 15, .largest = 0x7b, .infinity = 0x7c, .nan = 0x7e};
  case DType::F8E5M2FNUZ:
    return {.mantissaBits = 2, .bias = 16, .largest = 0x7f, .nan = kNegativeZero};
  case DType::F4E2M1FN:
    return {.mantissaBits = 1, .bias = 1, .largest = 0x7};
  case DType::F8E4M3:
    return {.mantissaBits = 3, .bias = 7, .largest = 0x77, .infinity = 0x78, .nan = 0x7c};
  case DType::F8E3M4:
    return {.mantissaBits = 4, .bias = 3, .largest = 0x6f, .infinity = 0x70, .nan = 0x78};
  case DType::F8E4M3B11FNUZ:
    return {.mantissaBits = 3, .bias = 11, .largest = 0x7f, .nan = kNegativeZero};
  case DType::F6E2M3FN:
    return {.mantissaBits = 3, .bias = 1, .largest = 0x1f};
  case DType::F6E3M2FN:
    return {.mantissaBits = 2, .bias = 3, .largest = 0x1f};
  default:
    llvm_unreachable("not a narrow float with a sign");
  }
}

static Scalar codeOf(Scalar x) { return cast(Scalar(x.value(), DType::U8), DType::I32); }
static Scalar fromCode(Scalar code, DType dtype) { return {cast(code, DType::U8).value(), dtype}; }

static Scalar widenInteger(Scalar x) {
  Scalar byte(x.value(), isSigned(x.dtype()) ? DType::I8 : DType::U8);
  int spareBits = 8 - bitWidth(x.dtype());
  return (byte << spareBits) >> spareBits;
}

static Scalar widenPowerOfTwo(Scalar x) {
  Scalar code = codeOf(x);
  Scalar normal = bitcast(code << kF32MantissaBits, DType::F32);
  Scalar finite = select(equal(code, 0), std::ldexp(1.0, -kF32Bias), normal);
  return select(equal(code, kPowerOfTwoNaN), kNaN, finite);
}

static Scalar widenFloat(Scalar x) {
  FloatFormat format = formatOf(x.dtype());
  int signBit = 1 << (bitWidth(x.dtype()) - 1);
  Scalar code = codeOf(x);
  Scalar magnitude = code & (signBit - 1);

  Scalar rebiased = magnitude + ((kF32Bias - format.bias) << format.mantissaBits);
  Scalar normal = bitcast(rebiased << (kF32MantissaBits - format.mantissaBits), DType::F32);
  Scalar subnormal =
      cast(magnitude, DType::F32) * std::ldexp(1.0, 1 - format.bias - format.mantissaBits);
  Scalar value = select(magnitude < (1 << format.mantissaBits), subnormal, normal);

  if (format.nan == kNegativeZero)
    value = select(equal(code, kNegativeZero), kNaN, value);
  else if (format.nan)
    value = select(magnitude > format.largest, kNaN, value);
  if (format.infinity)
    value = select(equal(magnitude, *format.infinity), Scalar::highest(DType::F32), value);
  return select(equal(code & signBit, 0), value, -value);
}

Scalar widenNarrow(Scalar x) {
  if (isInteger(x.dtype()))
    return widenInteger(x);
  return x.dtype() == DType::F8E8M0FNU ? widenPowerOfTwo(x) : widenFloat(x);
}

static Scalar narrowInteger(Scalar x, DType dtype, bool saturate) {
  int codes = 1 << bitWidth(dtype);
  int lowest = isSigned(dtype) ? -codes / 2 : 0;
  if (saturate)
    x = clamp(cast(x, DType::F32), lowest, lowest + codes - 1);
  return fromCode(cast(x, DType::I32) & (codes - 1), dtype);
}

/// Works in f64, which holds every source exactly enough that nothing is rounded twice.
static Scalar narrowFloat(Scalar x, DType dtype, bool saturate) {
  FloatFormat format = formatOf(dtype);
  x = cast(x, DType::F64);
  // Beyond every format's range, and small enough for the integers below.
  constexpr double kOverflowing = 0x1p20;
  Scalar magnitude = minNumber(abs(x), kOverflowing);

  // Count the format's steps at this exponent. A carry moves into the exponent's bits by itself.
  Scalar exponent = (bitcast(magnitude, DType::I64) >> kF64MantissaBits) - kF64Bias;
  exponent = max(exponent, 1 - format.bias);
  Scalar stepsPerUnit =
      bitcast((kF64Bias + format.mantissaBits - exponent) << kF64MantissaBits, DType::F64);
  Scalar steps = cast(roundEven(magnitude * stepsPerUnit), DType::I64);
  Scalar code = ((exponent + (format.bias - 1)) << format.mantissaBits) + steps;

  int overflow = format.infinity.value_or(format.nan.value_or(format.largest));
  code = select(code > format.largest, saturate ? format.largest : overflow, code);
  code = select(isNaN(x), format.nan.value_or(0), code);

  Scalar negative = bitcast(x, DType::I64) < 0;
  if (format.nan == kNegativeZero)
    negative = negative & notEqual(code, 0);
  return fromCode(select(negative, code | (1 << (bitWidth(dtype) - 1)), code), dtype);
}

Scalar narrowToPowerOfTwo(Scalar x, PowerRounding rounding, bool saturate) {
  constexpr int64_t kOne = int64_t{1} << kF64MantissaBits;
  Scalar bits = bitcast(abs(cast(x, DType::F64)), DType::I64);
  if (rounding != PowerRounding::Down)
    bits = bits + (rounding == PowerRounding::Up ? kOne - 1 : kOne / 2);
  Scalar code = (bits >> kF64MantissaBits) - (kF64Bias - kF32Bias);
  Scalar clamped = clamp(code, 0, kPowerOfTwoNaN - 1);
  Scalar valid = saturate ? ~isNaN(cast(x, DType::F64)) : equal(code, clamped);
  return fromCode(select(valid, clamped, kPowerOfTwoNaN), DType::F8E8M0FNU);
}

Scalar narrowTo(Scalar x, DType dtype, bool saturate) {
  if (isInteger(dtype))
    return narrowInteger(x, dtype, saturate);
  if (dtype == DType::F8E8M0FNU)
    return narrowToPowerOfTwo(x, PowerRounding::NearestTiesUp, saturate);
  return narrowFloat(x, dtype, saturate);
}

} // namespace pliant
