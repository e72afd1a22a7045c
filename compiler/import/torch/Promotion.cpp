//===- Promotion.cpp - PyTorch's rules for mixing dtypes ------------------===//
#include "compiler/import/torch/Promotion.h"

#include "compiler/builder/core/Operands.h"

namespace pliant::torch {

DType promote(DType a, DType b) {
  if (a == b || b == DType::Bool)
    return a;
  if (a == DType::Bool)
    return b;
  if (isFloat(a) != isFloat(b))
    return isFloat(a) ? a : b;
  auto isOrdinary = [](DType dtype) {
    return isFloat(dtype) ? bitWidth(dtype) >= 16 : isSigned(dtype) || dtype == DType::U8;
  };
  if (!isOrdinary(a) || !isOrdinary(b))
    invalid("{0} and {1} have no common dtype", nameOf(a), nameOf(b));
  if (bitWidth(a) == bitWidth(b))
    return isFloat(a) ? DType::F32 : DType::I16;
  return bitWidth(a) > bitWidth(b) ? a : b;
}

static int categoryOf(DType dtype) { return isFloat(dtype) ? 2 : isInteger(dtype); }

DType resultType(ValuesRef operands) {
  enum Influence : uint8_t { Dimensioned, Dimensionless, Number };
  std::array<std::optional<DType>, 3> common;
  for (const Value &operand : operands) {
    if (operand.is<None>())
      continue;
    Influence influence = Number;
    if (operand.is<Tensor>())
      influence = operand.tensor().rank() > 0 ? Dimensioned : Dimensionless;
    DType dtype = influence == Number ? operand.number().dtype() : operand.tensor().dtype();
    if (influence == Number && isFloat(dtype))
      dtype = DType::F32;
    common[influence] = promote(common[influence].value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (std::optional<DType> dtype : common)
    if (dtype && (!result || categoryOf(*dtype) > categoryOf(*result)))
      result = dtype;
  if (!result)
    invalid("expected a tensor, but found None");
  return *result;
}

Scalar convert(Scalar x, DType dtype) {
  bool wraps = isFloat(x.dtype()) && isInteger(dtype) && bitWidth(dtype) < 32;
  return cast(wraps ? cast(x, DType::I32) : x, dtype);
}

Tensor convert(const Tensor &x, DType dtype) {
  return x.dtype() == dtype ? x : map([&](Scalar element) { return convert(element, dtype); }, x);
}

Tensor asTensor(const Value &value, DType dtype) {
  return value.is<Tensor>() ? convert(value.tensor(), dtype)
                            : full({}, convert(value.number(), dtype));
}

Scalar asFactor(Scalar number, DType dtype) {
  return {convert(number, isNarrow(dtype) ? dtype : atLeastF32(dtype)).value(), dtype};
}

} // namespace pliant::torch
