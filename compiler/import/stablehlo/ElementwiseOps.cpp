//===- ElementwiseOps.cpp - StableHLO's and CHLO's elementwise ops --------===//

#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Special.h"
#include "compiler/import/mlir/Elementwise.h"
#include "compiler/import/mlir/FunctionOps.h"

namespace pliant::text::hlo {

static Elements compare(const Node &node, Numbers x) {
  const bool isTotal = node.word("compare_type", "") == "TOTALORDER";
  const auto key = [&](const Number &n) { return isTotal ? totalOrderKey(realOf(n)) : n; };
  const Number a = key(x[0]), b = key(x[1]);
  const auto atMost = [](const Number &p, const Number &q) {
    return p.isComplex() || q.isComplex() ? (p < q) | equal(p, q) : p.real <= q.real;
  };
  const llvm::StringRef direction = node.word("comparison_direction");
  if (direction == "EQ" || direction == "NE")
    return direction == "EQ" ? equal(a, b) : ~equal(a, b);
  if (direction == "LT" || direction == "GT")
    return direction == "LT" ? a < b : b < a;
  if (direction == "LE" || direction == "GE")
    return direction == "LE" ? atMost(a, b) : atMost(b, a);
  invalid("'{0}' is not a direction of comparison", direction);
}

static Elements clamp(const Node &, Numbers x) { return min(max(x[1], x[0]), x[2]); }
static Elements makeComplex(const Node &, Numbers x) { return Number(realOf(x[0]), realOf(x[1])); }
static Number realPart(const Number &z) { return z.real; }
static Number imaginaryPart(const Number &z) {
  return z.isComplex() ? z.imaginary : zeroOf(z.dtype());
}
static Number square(const Number &z) { return z * z; }

static Elements multiplyHigh(const Node &node, Numbers x) {
  return multiplyHigh(realOf(x[0]), realOf(x[1]), bitWidth(node.resultDType()));
}

static Elements reducePrecision(const Node &node, Numbers x) {
  return reducePrecision(realOf(x[0]), node.integer("exponent_bits"),
                         node.integer("mantissa_bits"));
}

static Scalar isPositiveInfinity(Scalar x) { return isInf(x) & (x > 0); }
static Scalar isNegativeInfinity(Scalar x) { return isInf(x) & (x < 0); }

static Results bitcastTensor(const Node &node) {
  const Array x = node.array(0);
  const DType dtype = node.resultDType();
  const int from = bitWidth(x.dtype()), to = bitWidth(dtype);
  Shape shape = x.shape();
  if (from > to)
    shape.push_back(from / to);
  else if (from < to)
    shape = firstOf(shape, requireMinRank(x.real, 1, "the operand").rank() - 1);
  return repack(x, shape, dtype);
}

static Elements bitcastElement(const Node &node) {
  const Scalar x = node.scalar(0);
  if (bitWidth(x.dtype()) != bitWidth(node.resultDType()) || isComplex(node.resultDType()))
    unsupported("in a body, a bitcast must be between real types of one width");
  return fromBits(bitsOf(x), node.resultDType());
}

static Elements likeElement(const Node &node) { return constantNumber(node, "value"); }

static Results constantLike(const Node &node) {
  return full(node.array(0).shape(), constantNumber(node, "value"));
}

namespace {

struct Row {
  const char *name;
  Formula formula;
  Reading reading = Reading::AsDeclared;
};

} // namespace

/// Each of these is also `chlo.broadcast_<name>`.
static std::vector<Row> binaryRows() {
  return {
      {"add", complex(operator+)},
      {"subtract", complex([](const Number &a, const Number &b) { return a - b; })},
      {"multiply", complex(operator*)},
      {"divide", complex(operator/)},
      {"remainder", real(operator%)},
      {"power", complex(pow)},
      {"atan2", complex(atan2)},
      {"maximum", complex(max)},
      {"minimum", complex(min)},
      {"and", real(operator&)},
      {"or", real(operator|)},
      {"xor", real(operator^)},
      {"shift_left", real(operator<<), Reading::Unsigned},
      {"shift_right_logical", real(operator>>), Reading::Unsigned},
      {"shift_right_arithmetic", real(operator>>), Reading::Signed},
      {"compare", {2, compare}},
      {"complex", {2, makeComplex}},
      {"select", {3, choose}},
  };
}

static std::vector<Row> otherRows() {
  return {
      {"abs", complex(abs)},
      {"cbrt", complex(cbrt)},
      {"ceil", real(ceil)},
      {"clamp", {3, clamp}},
      {"convert", {1, convert}},
      {"cosine", complex(cos)},
      {"count_leading_zeros", {1, countLeadingZeros}, Reading::Unsigned},
      {"exponential", complex(exp)},
      {"exponential_minus_one", complex(expm1)},
      {"floor", real(floor)},
      {"imag", complex(imaginaryPart)},
      {"is_finite", real(isFinite)},
      {"log", complex(log)},
      {"log_plus_one", complex(log1p)},
      {"logistic", complex(sigmoid)},
      {"negate", complex([](const Number &x) { return -x; })},
      {"not", real(operator~)},
      {"popcnt", real(popCount), Reading::Unsigned},
      {"real", complex(realPart)},
      {"reduce_precision", {1, reducePrecision}},
      {"round_nearest_afz", real(roundAway)},
      {"round_nearest_even", real(roundEven)},
      {"rsqrt", complex(rsqrt)},
      {"sign", complex(sign)},
      {"sine", complex(sin)},
      {"sqrt", complex(sqrt)},
      {"tan", complex(tan)},
      {"tanh", complex(tanh)},
  };
}

static std::vector<Row> chloRows() {
  return {
      {"acos", complex(acos)},
      {"acosh", complex(acosh)},
      {"asin", complex(asin)},
      {"asinh", complex(asinh)},
      {"atan", complex(atan)},
      {"atanh", complex(atanh)},
      {"bessel_i1e", real(besselI1e)},
      {"conj", complex(conjugate)},
      {"cosh", complex(cosh)},
      {"digamma", real(digamma)},
      {"erf", real(erf)},
      {"erf_inv", real(inverseErf)},
      {"erfc", real(erfc)},
      {"is_inf", real(isInf)},
      {"is_neg_inf", real(isNegativeInfinity)},
      {"is_pos_inf", real(isPositiveInfinity)},
      {"lgamma", real(logGamma)},
      {"mulhi", {2, multiplyHigh}},
      {"sinh", complex(sinh)},
      {"square", complex(square)},
      {"tan", complex(tan)},
  };
}

Ops elementwiseOps() {
  Ops ops = {{"stablehlo.bitcast_convert", bitcastTensor, bitcastElement},
             {"chlo.constant_like", constantLike, likeElement},
             constantOp("stablehlo.constant"),
             constantOp("chlo.constant")};
  const auto add = [&](const std::string &prefix, const std::vector<Row> &rows, Shapes shapes) {
    for (const Row &row : rows)
      ops.push_back(elementwise(prefix + row.name, row.formula, row.reading, shapes));
  };
  const std::vector<Row> chloBinaryRows = {{"next_after", real(nextAfter), Reading::Raw},
                                           {"polygamma", real(polygamma)},
                                           {"zeta", real(zeta)}};
  add("stablehlo.", binaryRows(), Shapes::Equal);
  add("stablehlo.", otherRows(), Shapes::Equal);
  add("chlo.", chloRows(), Shapes::Equal);
  add("chlo.", chloBinaryRows, Shapes::Equal);
  add("chlo.broadcast_", binaryRows(), Shapes::Broadcast);
  add("chlo.broadcast_", chloBinaryRows, Shapes::Broadcast);
  return ops;
}

} // namespace pliant::text::hlo
