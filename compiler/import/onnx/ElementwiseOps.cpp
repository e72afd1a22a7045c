//===- ElementwiseOps.cpp - Arithmetic, logic, activations and casts ------===//
#include "compiler/builder/core/NarrowTypes.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/Variadic.h"
#include "compiler/import/onnx/OpTable.h"

#include <cfloat>
#include <cmath>

namespace pliant::onnx {

using Unary = Scalar (*)(Scalar);
using Binary = Scalar (*)(Scalar, Scalar);

static Op::Import unary(Unary function) {
  return [=](Node &node) { return map(function, node.input(0)); };
}

static Op::Import binary(Binary function) {
  return [=](Node &node) { return map(function, node.input(0), node.input(1)); };
}

static Tensor foldInputs(Node &node, Binary function) { return foldAll(node.inputs(), function); }

static Op::Import variadic(Binary function) {
  return [=](Node &node) { return foldInputs(node, function); };
}

/// An activation with the attribute 'alpha'.
template <typename Function>
static Op::Import withAlpha(Function function, double fallback) {
  return [=](Node &node) {
    double alpha = node.attr("alpha", fallback);
    return map([&](Scalar x) { return function(x, alpha); }, node.input(0));
  };
}

static Tensor modulo(Node &node) {
  bool truncates = node.flag("fmod");
  return map(
      [&](Scalar a, Scalar b) {
        return truncates ? a % requireDivisor(b) : mod(a, requireDivisor(b));
      },
      node.input(0), node.input(1));
}

/// The result has the dtype of the base, whatever that of the exponent.
static Scalar power(Scalar base, Scalar exponent) {
  DType dtype = base.dtype();
  if (isInteger(dtype) && isFloat(exponent.dtype()))
    return cast(pow(cast(base, DType::F64), cast(exponent, DType::F64)), dtype);
  DType wide = atLeastF32(dtype);
  return dtype == exponent.dtype() ? pow(base, exponent)
                                   : cast(pow(cast(base, wide), cast(exponent, wide)), dtype);
}

static Tensor average(Node &node) { return foldInputs(node, operator+) / node.values().size(); }

static Tensor bitShift(Node &node) {
  if (!node.hasAttr("direction"))
    invalid("attribute 'direction' is missing");
  bool left = node.choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}});
  return map([&](Scalar x, Scalar count) { return left ? x << count : x >> count; }, node.input(0),
             node.input(1));
}

static Tensor isInfinite(Node &node) {
  bool negative = node.flag("detect_negative", true), positive = node.flag("detect_positive", true);
  return map(
      [&](Scalar element) {
        Scalar x = bitWidth(element.dtype()) <= 8 ? cast(element, DType::F32) : element;
        return isInf(x) & select(x < 0, negative, positive);
      },
      node.input(0));
}

static Scalar isNotANumber(Scalar x) {
  return isNaN(bitWidth(x.dtype()) <= 8 ? cast(x, DType::F32) : x);
}

/// Nothing for an integer, which needs no bound.
static Scalar defaultBound(Node &node, double sign) {
  switch (node.input(0).dtype()) {
  case DType::F16:
    return sign * 0x1.ffcp15;
  case DType::BF16:
    return sign * 0x1.fep127;
  case DType::F32:
    return sign * FLT_MAX;
  case DType::F64:
    // The bounds were attributes, and so f32.
    return sign * (node.opset() < 11 ? FLT_MAX : DBL_MAX);
  default:
    return {};
  }
}

/// A bound that is left out is the largest finite number, and so clips an infinity.
static Tensor clip(Node &node) {
  auto bound = [&](llvm::StringRef attribute, size_t input, double sign) -> Scalar {
    if (node.has(input))
      return node.input(input).item();
    return node.hasAttr(attribute) ? node.attr<double>(attribute) : defaultBound(node, sign);
  };
  Scalar low = bound("min", 1, -1), high = bound("max", 2, 1);
  Tensor x = low.exists() ? map(atLeast, node.input(0), low) : node.input(0);
  return high.exists() ? map(atMost, x, high) : x;
}

static Tensor where(Node &node) { return select(node.input(0), node.input(1), node.input(2)); }

static Tensor parametricRelu(Node &node) {
  Tensor x = node.input(0);
  return map(leakyRelu, x, broadcastTo(node.input(1), x.shape()));
}

static Tensor selu(Node &node) {
  double alpha = node.attr("alpha", 1.67326319217681884765625);
  double gamma = node.attr("gamma", 1.05070102214813232421875);
  return map([&](Scalar x) { return elu(x, alpha) * gamma; }, node.input(0));
}

static Tensor hardSigmoid(Node &node) {
  double alpha = node.attr("alpha", 0.2), beta = node.attr("beta", 0.5);
  return map([&](Scalar x) { return hardSigmoid(x, alpha, beta); }, node.input(0));
}

static Tensor shrink(Node &node) {
  Tensor input = node.input(0);
  Tensor x = isFloat(input.dtype()) ? input : cast(input, DType::F64);
  double bias = node.attr("bias", 0.0), limit = node.attr("lambd", 0.5);
  auto shrunk = [&](Scalar v) { return select(abs(v) > limit, v - sign(v) * bias, 0); };
  return castLike(map(shrunk, x), input);
}

static Tensor gelu(Node &node) {
  return map(node.choice<Unary>("approximate", {{"none", pliant::gelu}, {"tanh", geluTanh}}),
             node.input(0));
}

static Op::Import gated(const Op::Import &activation) {
  return [=](Node &node) {
    Tensor gate = activation(node).values.front().tensor();
    return gate * requireShape(node.input(1), gate.shape(), "input 1");
  };
}

/// ONNX leaves a float that is out of range undefined. Its reference, `ml_dtypes`, makes it 0.
static Scalar truncateToNarrow(Scalar x, DType dtype) {
  Scalar whole = cast(x, DType::I32), code = cast(whole, dtype);
  return cast(select(equal(cast(code, DType::I32), whole), whole, 0), dtype);
}

static Tensor convert(Node &node, DType dtype) {
  Tensor x = node.input(0);
  if (isFloat(x.dtype()) && isInteger(dtype) && isNarrow(dtype))
    return map([&](Scalar v) { return truncateToNarrow(v, dtype); }, x);
  if (!isFloat(dtype) || bitWidth(dtype) > 8 || x.dtype() == dtype)
    return cast(x, dtype);
  bool saturate = node.flag("saturate", true);
  // Until opset 24, an infinity became NaN in the types that have none and only one zero.
  if (node.opset() < 24 && isFloat(x.dtype()) &&
      (dtype == DType::F8E4M3FNUZ || dtype == DType::F8E5M2FNUZ))
    x = map([](Scalar v) { return select(isInf(v), NAN, v); },
            x.dtype() == DType::F64 ? x : cast(x, DType::F32));
  if (dtype != DType::F8E8M0FNU)
    return map([&](Scalar v) { return narrowTo(v, dtype, saturate); }, x);
  using enum PowerRounding;
  auto rounding = node.choice<PowerRounding>(
      "round_mode", {{"up", Up}, {"down", Down}, {"nearest", NearestTiesUp}});
  return map([&](Scalar v) { return narrowToPowerOfTwo(v, rounding, saturate); }, x);
}

static Tensor reinterpret(Node &node) {
  DType dtype = node.dtype("to");
  auto asByte = [](DType type) { return type == DType::Bool ? DType::U8 : type; };
  return map(
      [&](Scalar x) { return cast(bitcast(cast(x, asByte(x.dtype())), asByte(dtype)), dtype); },
      node.input(0));
}

Ops elementwiseOps() {
  return {
      {"Add", SinceOpset{7}, binary(operator+)},
      {"Sub", SinceOpset{7}, binary(operator-)},
      {"Mul", SinceOpset{7}, binary(operator*)},
      {"Div", SinceOpset{7}, binary([](Scalar a, Scalar b) { return a / requireDivisor(b); })},
      {"Mod", SinceOpset{10}, modulo},
      {"Pow", SinceOpset{7}, binary(power)},
      {"Sum", SinceOpset{6}, variadic(operator+)},
      {"Mean", SinceOpset{6}, average},
      {"Min", SinceOpset{6}, variadic(min)},
      {"Max", SinceOpset{6}, variadic(max)},
      {"Clip", SinceOpset{6}, clip},
      {"Neg", SinceOpset{6}, unary(operator-)},
      {"Abs", SinceOpset{6}, unary(abs)},
      {"Sign", SinceOpset{9}, unary(sign)},
      {"Reciprocal", SinceOpset{6}, unary([](Scalar x) { return 1 / x; })},
      {"Floor", SinceOpset{6}, unary(floor)},
      {"Ceil", SinceOpset{6}, unary(ceil)},
      {"Round", SinceOpset{11}, unary(roundEven)},

      {"Sqrt", SinceOpset{6}, unary(sqrt)},
      {"Exp", SinceOpset{6}, unary(exp)},
      {"Expm1", SinceOpset{29}, unary(expm1)},
      {"Log", SinceOpset{6}, unary(log)},
      {"Log1p", SinceOpset{29}, unary(log1p)},
      {"Erf", SinceOpset{9}, unary(erf)},
      {"Sin", SinceOpset{7}, unary(sin)},
      {"Cos", SinceOpset{7}, unary(cos)},
      {"Tan", SinceOpset{7}, unary(tan)},
      {"Asin", SinceOpset{7}, unary(asin)},
      {"Acos", SinceOpset{7}, unary(acos)},
      {"Atan", SinceOpset{7}, unary(atan)},
      {"Sinh", SinceOpset{9}, unary(sinh)},
      {"Cosh", SinceOpset{9}, unary(cosh)},
      {"Tanh", SinceOpset{6}, unary(tanh)},
      {"Asinh", SinceOpset{9}, unary(asinh)},
      {"Acosh", SinceOpset{9}, unary(acosh)},
      {"Atanh", SinceOpset{9}, unary(atanh)},

      {"Equal", SinceOpset{7}, binary(equal)},
      {"Less", SinceOpset{7}, binary(operator<)},
      {"LessOrEqual", SinceOpset{12}, binary(operator<=)},
      {"Greater", SinceOpset{7}, binary(operator>)},
      {"GreaterOrEqual", SinceOpset{12}, binary(operator>=)},
      {"IsNaN", SinceOpset{9}, unary(isNotANumber)},
      {"IsInf", SinceOpset{10}, isInfinite},
      {"Where", SinceOpset{9}, where},
      {"Not", SinceOpset{1}, unary(operator~)},
      {"And", SinceOpset{7}, binary(operator&)},
      {"Or", SinceOpset{7}, binary(operator|)},
      {"Xor", SinceOpset{7}, binary(operator^)},
      {"BitwiseNot", SinceOpset{18}, unary(operator~)},
      {"BitwiseAnd", SinceOpset{18}, binary(operator&)},
      {"BitwiseOr", SinceOpset{18}, binary(operator|)},
      {"BitwiseXor", SinceOpset{18}, binary(operator^)},
      {"BitShift", SinceOpset{11}, bitShift},

      {"Relu", SinceOpset{6}, unary(relu)},
      {"LeakyRelu", SinceOpset{6}, withAlpha(leakyRelu, 0.01)},
      {"PRelu", SinceOpset{7}, parametricRelu},
      // It was experimental until opset 10.
      {"ThresholdedRelu", SinceOpset{1}, withAlpha(thresholdedRelu, 1)},
      {"Elu", SinceOpset{6}, withAlpha(elu, 1)},
      {"Celu", SinceOpset{12}, withAlpha(celu, 1)},
      {"Selu", SinceOpset{6}, selu},
      {"Gelu", SinceOpset{20}, gelu},
      {"GeGLU", SinceOpset{29}, gated(gelu)},
      {"Swish", SinceOpset{24}, withAlpha(swish, 1)},
      {"SwiGLU", SinceOpset{28}, gated(withAlpha(swish, 1))},
      {"Mish", SinceOpset{18}, unary(mish)},
      {"Sigmoid", SinceOpset{6}, unary(sigmoid)},
      {"HardSigmoid", SinceOpset{6}, hardSigmoid},
      {"HardSwish", SinceOpset{14}, unary(hardSwish)},
      {"Softplus", SinceOpset{1}, unary(softplus)},
      {"Softsign", SinceOpset{1}, unary(softsign)},
      {"Shrink", SinceOpset{9}, shrink},

      {"Cast", SinceOpset{6}, [](Node &node) { return convert(node, node.dtype("to")); }},
      {"CastLike", SinceOpset{15}, [](Node &node) { return convert(node, node.input(1).dtype()); }},
      {"BitCast", SinceOpset{26}, reinterpret},
  };
}

} // namespace pliant::onnx
