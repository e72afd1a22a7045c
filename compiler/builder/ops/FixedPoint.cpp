//===- FixedPoint.cpp - Scaling integers without floats -------------------===//
#include "compiler/builder/ops/FixedPoint.h"

#include "compiler/builder/core/Views.h"

namespace pliant {

static Scalar wide(Scalar x) { return cast(x, DType::I64); }

Scalar scaleFixed(Scalar x, const FixedScale &scale, Roundings roundings) {
  const Scalar shift = wide(scale.shift);
  Scalar half = select(shift > 0, wide(1) << (shift - 1), 0);
  if (roundings == Roundings::Two) {
    const Scalar firstHalf = select(shift > 31, wide(1 << 30), 0);
    half = half + select(x >= 0, firstHalf, -firstHalf);
  }
  return (wide(x) * wide(scale.multiplier) + half) >> shift;
}

FixedScale reciprocalOf(Scalar count) {
  const Scalar bits = wide(32 - leadingZeros(count - 1));
  return {(wide((1 << 30) + 1) << bits) / wide(count), 30 + bits};
}

Scalar shiftRounding(Scalar x, Scalar count) {
  return (x >> count) + select(count > 0, (x >> (count - 1)) & 1, 0);
}

Scalar saturate(Scalar x, DType dtype) {
  if (x.dtype() == dtype)
    return x;
  return cast(
      clamp(x, cast(Scalar::lowest(dtype), x.dtype()), cast(Scalar::highest(dtype), x.dtype())),
      dtype);
}

Tensor applyTable(const Tensor &x, const Tensor &table) {
  if (x.dtype() != table.dtype() || (x.dtype() != DType::I8 && x.dtype() != DType::I16))
    invalid("the input and the table must both be i8 or i16, but are {0} and {1}", x.str(),
            table.str());
  if (x.dtype() == DType::I8) {
    const Tensor entries = requireShape(table, {256}, "the table");
    return map([&](Scalar code) { return entries.at(code.size() + 128); }, x);
  }

  constexpr int kFractionBits = 7, kStep = 1 << kFractionBits;
  const Tensor entries = cast(requireShape(table, {513}, "the table"), DType::I32);
  const auto interpolate = [&](Scalar code) {
    const Size below = (code >> kFractionBits).size() + 256;
    const Scalar base = entries.at(below), fraction = cast(code, DType::I32) & (kStep - 1);
    return base * kStep + (entries.at(below + 1) - base) * fraction;
  };
  return map(interpolate, x);
}

} // namespace pliant
