//===- ElementwiseOps.cpp - Arithmetic, comparisons and activations -------===//
#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Complex.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/Special.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"

#include <cmath>

namespace pliant::torch {

using Unary = Scalar (*)(Scalar);
using Binary = Scalar (*)(Scalar, Scalar);
/// Gets the elements, and the call for its other arguments.
using Formula = Scalar (*)(const Scalars &, Call &);

namespace {

/// The dtype in which an op works.
enum class In : uint8_t {
  Promoted,
  /// The same, but integers become floats.
  Floats,
  Bools,
};

} // namespace

/// Numbers are converted as elements are. The exception is operand `factorAt`: if that is a number
/// or a tensor without dimensions, it is not rounded to a 16-bit float, where it might overflow.
static Tensor elementwise(ValuesRef operands, In mode,
                          llvm::function_ref<Scalar(const Scalars &)> function,
                          std::optional<size_t> factorAt = std::nullopt) {
  DType dtype = mode == In::Bools ? DType::Bool : resultType(operands);
  if (mode == In::Floats)
    dtype = floatFor(dtype);
  Tensors tensors;
  for (const Value &operand : operands)
    if (operand.is<Tensor>())
      tensors.push_back(operand.tensor());
  return mapAll(tensors, [&](llvm::ArrayRef<Scalar> elements) {
    Scalars converted;
    for (const Value &operand : operands) {
      bool isTensor = operand.is<Tensor>();
      bool isFactor = converted.size() == factorAt && (!isTensor || operand.tensor().rank() == 0);
      Scalar x = isTensor ? elements.consume_front() : operand.number();
      converted.push_back(isFactor && x.dtype() != dtype ? asFactor(x, dtype) : convert(x, dtype));
    }
    return function(converted);
  });
}

static Values leading(Call &call, size_t count) {
  Values operands;
  while (operands.size() < count)
    operands.push_back(call.value(operands.size()));
  return operands;
}

static Import unary(In mode, Unary function) {
  return [=](Call &call) {
    return elementwise({call.tensor(0)}, mode, [&](const Scalars &x) { return function(x[0]); });
  };
}

static Import binary(In mode, Binary function) {
  return [=](Call &call) {
    return elementwise(leading(call, 2), mode,
                       [&](const Scalars &x) { return function(x[0], x[1]); });
  };
}

/// A product or a quotient.
static Import scaling(In mode, Binary function) {
  return [=](Call &call) {
    return elementwise(
        leading(call, 2), mode, [&](const Scalars &x) { return function(x[0], x[1]); }, 1);
  };
}

/// The first `count` arguments are promoted together.
static Import formula(size_t count, In mode, Formula function) {
  return [=](Call &call) {
    return elementwise(leading(call, count), mode,
                       [&](const Scalars &x) { return function(x, call); });
  };
}

/// Argument `index`, in the dtype of `x`.
static Scalar parameter(Call &call, size_t index, Scalar x) {
  return asFactor(call.number(index), x.dtype());
}

static Scalar scaled(Scalar x, Call &call, size_t index) {
  bool isOne = !call.has(index) || call.number(index).knownFloat() == 1.0;
  return isOne ? x : x * parameter(call, index, x);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

static Scalar floorQuotient(Scalar a, Scalar b) { return floorDiv(a, requireDivisor(b)); }
static Scalar truncatedQuotient(Scalar a, Scalar b) { return trunc(a / requireDivisor(b)); }

static Results divide(Call &call) {
  if (!call.has(2))
    return scaling(In::Floats, operator/)(call);
  return scaling(In::Promoted, call.choice<Binary>(2, {{"floor", floorQuotient},
                                                       {"trunc", truncatedQuotient}}))(call);
}

static Scalar power(Scalar base, Scalar exponent) {
  std::optional<double> known = isFloat(base.dtype()) ? exponent.knownFloat() : std::nullopt;
  return known == 0.5 ? sqrt(base) : known == -0.5 ? rsqrt(base) : pow(base, exponent);
}

static Tensor lerp(Call &call) {
  auto between = [](const Scalars &x) {
    Scalar span = x[1] - x[0];
    return select(abs(x[2]) < 0.5, x[0] + x[2] * span, x[1] - span * (1 - x[2]));
  };
  return elementwise(leading(call, 3), In::Floats, between, 2);
}

static Scalar signBit(Scalar x) { return (isFloat(x.dtype()) ? copySign(1, x) : x) < 0; }

static Scalar signOf(Scalar x) {
  return x.dtype() == DType::Bool ? x : select(isNaN(x), 0, sign(x));
}

static Scalar roundToDecimals(const Scalars &x, Call &call) {
  double scale = std::pow(10.0, std::abs(call.real(1)));
  return call.real(1) < 0 ? roundEven(x[0] / scale) * scale : roundEven(x[0] * scale) / scale;
}

static Scalar digammaWithPole(Scalar x) {
  return select(equal(x, 0), copySign(HUGE_VAL, -x), digamma(x));
}

/// At a pole, PyTorch gives the limit from the right.
static Scalar polygammaWithPoles(const Scalars &x, Call &call) {
  Scalar isPole = (x[1] <= 0) & equal(x[1], floor(x[1]));
  int64_t order = call.integer(0);
  return order == 0 ? digammaWithPole(x[1])
                    : select(isPole, order % 2 == 0 ? -HUGE_VAL : HUGE_VAL, polygamma(x[0], x[1]));
}

/// Positive infinity at every pole, where the limit may have either sign.
static Scalar zetaWithPoles(Scalar x, Scalar q) {
  return select(x < 1, NAN, select((q <= 0) & equal(q, floor(q)), INFINITY, zeta(x, q)));
}

/// A number that bounds integers of `dtype`, and does not wrap around if it is beyond them all.
static Scalar boundFor(Scalar number, DType dtype) {
  if (!isInteger(dtype) || dtype == DType::I64)
    return convert(number, dtype);
  Scalar raised = max(cast(number, DType::I64), cast(Scalar::lowest(dtype), DType::I64));
  return cast(bitWidth(dtype) < 64 ? min(raised, cast(Scalar::highest(dtype), DType::I64)) : raised,
              dtype);
}

/// Either bound may be None.
static Tensor clamped(const Tensor &input, const Value &low, const Value &high) {
  DType dtype = resultType({input, low, high});
  Values operands{input};
  for (const Value &bound : {low, high})
    if (!bound.is<None>())
      operands.push_back(
          bound.is<Scalar>() && isInteger(dtype) ? Value(boundFor(bound.number(), dtype)) : bound);
  return elementwise(operands, In::Promoted, [&](const Scalars &x) {
    Scalar raised = low.is<None>() ? x[0] : atLeast(x[0], x[1]);
    return high.is<None>() ? raised : atMost(raised, x.back());
  });
}

static Tensor where(Call &call) {
  DType dtype = resultType({call.value(1), call.value(2)});
  return select(asTensor(call.value(0), DType::Bool), asTensor(call.value(1), dtype),
                asTensor(call.value(2), dtype));
}

static Tensor maskedFill(Call &call) {
  Tensor x = call.tensor(0);
  return select(asTensor(call.value(1), DType::Bool), asTensor(call.value(2), x.dtype()), x);
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

static Scalar scaledElu(const Scalars &x, Call &call) {
  return scaled(select(x[0] > 0, x[0], scaled(expm1(scaled(x[0], call, 3)), call, 1)), call, 2);
}

static Scalar anyGelu(const Scalars &x, Call &call) {
  return call.has(1) ? call.choice<Unary>(1, {{"none", gelu}, {"tanh", geluTanh}})(x[0])
                     : gelu(x[0]);
}

static Scalar scaledSoftplus(const Scalars &x, Call &call) {
  Scalar steep = scaled(x[0], call, 1);
  return select(steep > parameter(call, 2, x[0]), x[0], softplus(steep) / parameter(call, 1, x[0]));
}

static Scalar hardTanh(const Scalars &x, Call &call) {
  DType dtype = x[0].dtype();
  return clamp(x[0], boundFor(call.number(1), dtype), boundFor(call.number(2), dtype));
}

static Tensor prelu(Call &call) {
  Tensor x = call.tensor(0), slopes = call.tensor(1);
  bool isShared = slopes.count() == 1 || x.rank() < 2;
  return map(leakyRelu, x, isShared ? reshape(slopes, {}) : perChannel(slopes, x, "the slopes"));
}

static Tensor glu(Call &call) {
  Tensor x = call.tensor(0);
  int64_t axis = call.integer(1);
  Size half = floorDiv(x.dim(axis), 2);
  requireEqual(x.dim(axis), 2 * half, "cannot halve a size of {0}");
  return narrow(x, axis, 0, half) * sigmoid(narrow(x, axis, half, half));
}

Ops elementwiseOps() {
  using enum In;
  using X = const Scalars &;
  return {
      {"add.Tensor add.Scalar",
       formula(2, Promoted, [](X x, Call &call) { return x[0] + scaled(x[1], call, 2); })},
      {"sub.Tensor sub.Scalar",
       formula(2, Promoted, [](X x, Call &call) { return x[0] - scaled(x[1], call, 2); })},
      {"rsub.Tensor rsub.Scalar",
       formula(2, Promoted, [](X x, Call &call) { return x[1] - scaled(x[0], call, 2); })},
      {"mul.Tensor mul.Scalar", scaling(Promoted, operator*)},
      {"div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor", divide},
      {"floor_divide floor_divide.Scalar", scaling(Promoted, floorQuotient)},
      {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor",
       binary(Promoted, [](Scalar a, Scalar b) { return mod(a, requireDivisor(b)); })},
      {"fmod.Tensor fmod.Scalar",
       binary(Promoted, [](Scalar a, Scalar b) { return a % requireDivisor(b); })},
      {"pow.Tensor_Tensor pow.Scalar", binary(Promoted, pow)},
      {"pow.Tensor_Scalar", binary(Promoted, power)},
      {"maximum max.other", binary(Promoted, max)},
      {"minimum min.other", binary(Promoted, min)},
      {"clamp_min clamp_min.Tensor",
       [](Call &call) { return clamped(call.tensor(0), call.value(1), {}); }},
      {"clamp_max clamp_max.Tensor",
       [](Call &call) { return clamped(call.tensor(0), {}, call.value(1)); }},
      {"fmax", binary(Promoted, maxNumber)},
      {"fmin", binary(Promoted, minNumber)},
      {"clamp clamp.Tensor",
       [](Call &call) { return clamped(call.tensor(0), call.value(1), call.value(2)); }},
      {"atan2", binary(Floats, atan2)},
      {"hypot", binary(Floats, hypot)},
      {"logaddexp", binary(Floats, logAddExp)},
      {"copysign.Tensor copysign.Scalar", binary(Floats, copySign)},
      {"lerp.Tensor lerp.Scalar", lerp},
      {"addcmul",
       formula(3, Promoted, [](X x, Call &call) { return x[0] + scaled(x[1], call, 3) * x[2]; })},
      {"addcdiv",
       formula(3, Floats, [](X x, Call &call) { return x[0] + scaled(x[1], call, 3) / x[2]; })},
      {"where.self where.Scalar where.ScalarSelf where.ScalarOther", where},
      {"masked_fill.Scalar masked_fill.Tensor", maskedFill},

      {"eq.Tensor eq.Scalar", binary(Promoted, equal)},
      {"ne.Tensor ne.Scalar", binary(Promoted, notEqual)},
      {"lt.Tensor lt.Scalar", binary(Promoted, operator<)},
      {"le.Tensor le.Scalar", binary(Promoted, operator<=)},
      {"gt.Tensor gt.Scalar", binary(Promoted, operator>)},
      {"ge.Tensor ge.Scalar", binary(Promoted, operator>=)},
      {"logical_and", binary(Bools, operator&)},
      {"logical_or", binary(Bools, operator|)},
      {"logical_xor", binary(Bools, operator^)},
      {"logical_not", unary(Bools, operator~)},
      {"bitwise_and.Tensor bitwise_and.Scalar __and__.Tensor __and__.Scalar",
       binary(Promoted, operator&)},
      {"bitwise_or.Tensor bitwise_or.Scalar __or__.Tensor __or__.Scalar",
       binary(Promoted, operator|)},
      {"bitwise_xor.Tensor bitwise_xor.Scalar __xor__.Tensor __xor__.Scalar",
       binary(Promoted, operator^)},
      {"bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor "
       "__lshift__.Scalar",
       binary(Promoted, operator<<)},
      {"bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor "
       "__rshift__.Scalar",
       binary(Promoted, operator>>)},
      {"bitwise_not", unary(Promoted, operator~)},
      {"isnan", unary(Promoted, isNaN)},
      {"isinf", unary(Promoted, isInf)},
      {"isfinite", unary(Promoted, isFinite)},
      {"signbit", unary(Promoted, signBit)},

      {"neg _neg_view", unary(Promoted, operator-)},
      {"abs", unary(Promoted, abs)},
      {"sign sgn", unary(Promoted, signOf)},
      {"floor", unary(Promoted, floor)},
      {"ceil", unary(Promoted, ceil)},
      {"trunc", unary(Promoted, trunc)},
      {"round", unary(Promoted, roundEven)},
      {"round.decimals", formula(1, Floats, roundToDecimals)},
      {"reciprocal", unary(Floats, [](Scalar x) { return 1 / x; })},
      {"sqrt prims.sqrt", unary(Floats, sqrt)},
      {"rsqrt", unary(Floats, rsqrt)},
      {"exp", unary(Floats, exp)},
      {"exp2", unary(Floats, [](Scalar x) { return pow(2, x); })},
      {"expm1", unary(Floats, expm1)},
      {"log", unary(Floats, log)},
      {"log2", unary(Floats, log2)},
      {"log10", unary(Floats, log10)},
      {"log1p", unary(Floats, log1p)},
      {"erf", unary(Floats, erf)},
      {"erfc", unary(Floats, erfc)},
      {"erfinv", unary(Floats, inverseErf)},
      {"lgamma", unary(Floats, logGamma)},
      {"digamma", unary(Floats, digammaWithPole)},
      {"polygamma", formula(2, Floats, polygammaWithPoles)},
      {"special_zeta", binary(Floats, zetaWithPoles)},
      {"special_i1e", unary(Floats, besselI1e)},
      {"nextafter", binary(Floats, nextAfter)},
      {"sin", unary(Floats, sin)},
      {"cos", unary(Floats, cos)},
      {"tan", unary(Floats, tan)},
      {"asin", unary(Floats, asin)},
      {"acos", unary(Floats, acos)},
      {"atan", unary(Floats, atan)},
      {"sinh", unary(Floats, sinh)},
      {"cosh", unary(Floats, cosh)},
      {"tanh", unary(Floats, tanh)},
      {"asinh", unary(Floats, asinh)},
      {"acosh", unary(Floats, acosh)},
      {"atanh", unary(Floats, atanh)},

      {"sigmoid", unary(Floats, sigmoid)},
      {"relu", unary(Promoted, relu)},
      {"relu6", unary(Promoted, [](Scalar x) { return clamp(x, 0, 6); })},
      {"silu", unary(Floats, [](Scalar x) { return swish(x); })},
      {"mish", unary(Floats, mish)},
      {"hardswish", unary(Floats, hardSwish)},
      {"hardsigmoid", unary(Floats, [](Scalar x) { return hardSigmoid(x, 1.0 / 6, 0.5); })},
      {"hardtanh", formula(1, Promoted, hardTanh)},
      {"leaky_relu",
       formula(1, Floats,
               [](X x, Call &call) { return leakyRelu(x[0], parameter(call, 1, x[0])); })},
      {"elu", formula(1, Floats, scaledElu)},
      {"gelu", formula(1, Floats, anyGelu)},
      {"softplus", formula(1, Floats, scaledSoftplus)},
      {"prelu", prelu},
      {"glu", glu},
  };
}

} // namespace pliant::torch
