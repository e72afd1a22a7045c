//===- ArithOps.cpp - The arith, math, index, complex and affine ops ------===//
// Their integers are signless, and each op says how to read them. What they
// leave undefined, such as a division by zero, is as Scalar.h defines it.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/Special.h"
#include "compiler/import/mlir/Affine.h"
#include "compiler/import/mlir/Elementwise.h"
#include "compiler/import/mlir/FunctionOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Index/IR/IndexAttrs.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

namespace pliant::text::upstream {

using enum Reading;

/// What is known not to be negative stays a size, whichever way it is read.
static Formula onUnsigned(Scalar (*function)(Scalar, Scalar)) {
  return {2, [=](const Node &, Numbers x) {
            const auto isSize = [](Scalar a) {
              return a.dtype() == DType::I64 && provablyAtMost(0, a.size());
            };
            const Scalar a = realOf(x[0]), b = realOf(x[1]);
            return isSize(a) && isSize(b) ? function(a, b)
                                          : function(readAs(a, Unsigned), readAs(b, Unsigned));
          }};
}

static Scalar divideUp(Scalar a, Scalar b) {
  if (a.dtype() == DType::I64 && provablyAtMost(0, a.size()) && provablyLess(0, b.size()) &&
      !a.size().mayWrap())
    return ceilDiv(a.size(), b.size());
  return floorDiv(a, b) + cast(notEqual(a % b, 0), a.dtype());
}

/// `predicate` is "eq", "ne", or "lt", "le", "gt" or "ge" after a letter for the sign.
static Scalar compareIntegers(const Node &node, llvm::StringRef predicate, Numbers x) {
  if (predicate == "eq" || predicate == "ne")
    return equal(widened(x[0].real), widened(x[1].real)) ^ (predicate == "ne");
  const bool swapped = predicate[1] == 'g';
  const std::array operands{x[swapped], x[!swapped]};
  const auto compare = predicate[2] == 't' ? +[](Scalar a, Scalar b) { return a < b; }
                                           : +[](Scalar a, Scalar b) { return a <= b; };
  if (predicate[0] == 'u')
    return onUnsigned(compare).compute(node, operands).parts.front();
  return compare(readAs(operands[0].real, Signed), readAs(operands[1].real, Signed));
}

static Elements cmpi(const Node &node, Numbers x) {
  return compareIntegers(node,
                         stringifyEnum(mlir::cast<mlir::arith::CmpIOp>(node.op).getPredicate()), x);
}

static Elements indexCmp(const Node &node, Numbers x) {
  auto predicate = mlir::cast<mlir::index::IndexCmpPredicateAttr>(node.attribute("pred"));
  return compareIntegers(node, stringifyEnum(predicate.getValue()), x);
}

static Elements cmpf(const Node &node, Numbers x) {
  using enum mlir::arith::CmpFPredicate;
  const Scalar a = x[0].real, b = x[1].real, ordered = ~isNaN(a) & ~isNaN(b);
  // clang-format off
  switch (mlir::cast<mlir::arith::CmpFOp>(node.op).getPredicate()) {
  case OEQ: return equal(a, b);           case UNE: return ~equal(a, b);
  case OGT: return a > b;                 case ULE: return ~(a > b);
  case OGE: return a >= b;                case ULT: return ~(a >= b);
  case OLT: return a < b;                 case UGE: return ~(a < b);
  case OLE: return a <= b;                case UGT: return ~(a <= b);
  case ONE: return (a < b) | (a > b);     case UEQ: return ~((a < b) | (a > b));
  case ORD: return ordered;               case UNO: return ~ordered;
  case AlwaysTrue: return Scalar(true);   case AlwaysFalse: return Scalar(false);
  }
  // clang-format on
  llvm_unreachable("unknown predicate");
}

/// The row converts an integer to the result's type.
static Elements resize(const Node &, Numbers x) { return x[0]; }
static Elements floatToUnsigned(const Node &node, Numbers x) {
  return cast(x[0].real, bitWidth(node.resultDType()) < 32 ? DType::I32 : DType::U64);
}

static Elements truncateFloat(const Node &node, Numbers x) {
  const auto rounding = mlir::cast<mlir::arith::TruncFOp>(node.op).getRoundingmode();
  if (rounding && *rounding != mlir::arith::RoundingMode::to_nearest_even)
    unsupported("the rounding mode {0} is not supported", stringifyEnum(*rounding));
  return convert(node, x);
}

static Elements bitcast(const Node &node, Numbers x) {
  return fromBits(bitsOf(x[0].real), node.resultDType());
}

static Formula scaling(bool multiplies) {
  return {2, [=](const Node &node, Numbers x) {
            const Scalar value = cast(x[0].real, DType::F64);
            const Scalar scale = cast(cast(x[1].real, DType::F8E8M0FNU), DType::F64);
            return cast(multiplies ? value * scale : value / scale, node.resultDType());
          }};
}

static Elements multiplyExtended(const Node &node, Numbers x) {
  const Scalar a = x[0].real, b = x[1].real;
  return Scalars{a * b, multiplyHigh(a, b, bitWidth(node.resultDType()))};
}

static Elements addExtended(const Node &node, Numbers x) {
  const Scalar sum = bitsOf(fromBits(x[0].real + x[1].real, node.resultDType()));
  return Scalars{sum, sum < x[0].real};
}

static Elements countTrailingZeros(const Node &node, Numbers x) {
  return min(popCount(~x[0].real & (x[0].real - 1)), bitWidth(node.resultDType()));
}

/// `function` in f64, so that the factor between two bases costs no accuracy.
static Formula inF64(Scalar (*function)(Scalar)) {
  return {1, [=](const Node &, Numbers x) {
            return cast(function(cast(x[0].real, DType::F64)), x[0].dtype());
          }};
}

static Elements integerPower(const Node &, Numbers x) {
  const Scalar exponent = x[1].real, magnitude = cast(exponent, x[0].real.dtype());
  if (x[0].isComplex())
    return pow(x[0], magnitude);
  // A large exponent loses its parity as a float.
  const Scalar power = pow(abs(x[0].real), magnitude);
  return exponent.knownInteger()
             ? pow(x[0].real, magnitude)
             : select(equal(exponent & 1, 1), copySign(power, x[0].real), power);
}

static Elements isNormal(const Node &node, Numbers x) {
  auto type = mlir::cast<mlir::FloatType>(mlir::getElementTypeOrSelf(node.operand(0)));
  const double least =
      llvm::APFloat::getSmallestNormalized(type.getFloatSemantics()).convertToDouble();
  return isFinite(x[0].real) & (abs(x[0].real) >= least);
}

//===----------------------------------------------------------------------===//
// Affine ops
//===----------------------------------------------------------------------===//

static Op affineOp(const char *name, Size (*combine)(const Size &, const Size &)) {
  return {name, {}, [=](const Node &node) {
            const Sizes results =
                evaluate(mlir::cast<mlir::AffineMapAttr>(node.attribute("map")).getValue(),
                         node.sizes(node.operands()));
            return std::accumulate(results.begin() + 1, results.end(), results.front(), combine);
          }};
}

/// The sizes of all axes but the first, which bounds nothing and may be left out.
static Sizes innerBasis(const Node &node, mlir::ValueRange dynamic, int64_t rank) {
  const Sizes given = node.sizes(dynamic);
  const Size *next = given.begin();
  Sizes basis{0};
  for (const int64_t size : node.integers("static_basis"))
    basis.push_back(mlir::ShapedType::isDynamic(size) ? *next++ : size);
  return after(basis, std::ssize(basis) - rank);
}

static Elements delinearize(const Node &node) {
  const Index index =
      unflatten(node.size(0), innerBasis(node, node.operands(1), node.op->getNumResults()));
  return Scalars(index.begin(), index.end());
}

static Elements linearize(const Node &node) {
  const int64_t rank = node.integers("operandSegmentSizes").front();
  return flatten(node.sizes(node.operands(0, rank)), innerBasis(node, node.operands(rank), rank));
}

//===----------------------------------------------------------------------===//
// The table
//===----------------------------------------------------------------------===//

static void addIntegerOps(Ops &ops) {
  const auto add = [&](const std::string &arith, const std::string &index, const Formula &formula,
                       Reading reading) {
    ops.push_back(elementwise("arith." + arith, formula, reading));
    if (!index.empty())
      ops.push_back(elementwise("index." + index, formula, reading));
  };
  add("addi", "add", real(operator+), Signed);
  add("subi", "sub", real([](Scalar a, Scalar b) { return a - b; }), Signed);
  add("muli", "mul", real(operator*), Signed);
  add("divsi", "divs", real(operator/), Signed);
  add("divui", "divu", onUnsigned(operator/), Raw);
  add("ceildivsi", "ceildivs", real(divideUp), Signed);
  add("ceildivui", "ceildivu", onUnsigned(divideUp), Raw);
  add("floordivsi", "floordivs", real(floorDiv), Signed);
  add("remsi", "rems", real(operator%), Signed);
  add("remui", "remu", onUnsigned(operator%), Raw);
  add("maxsi", "maxs", real(max), Signed);
  add("maxui", "maxu", onUnsigned(max), Raw);
  add("minsi", "mins", real(min), Signed);
  add("minui", "minu", onUnsigned(min), Raw);
  add("andi", "and", real(operator&), AsDeclared);
  add("ori", "or", real(operator|), AsDeclared);
  add("xori", "xor", real(operator^), AsDeclared);
  add("shli", "shl", real(operator<<), Unsigned);
  add("shrsi", "shrs", real(operator>>), Signed);
  add("shrui", "shru", real(operator>>), Unsigned);
  add("index_cast", "casts", {1, resize}, Signed);
  add("index_castui", "castu", {1, resize}, Unsigned);
  add("extsi", "", {1, resize}, Signed);
  add("extui", "", {1, resize}, Unsigned);
  add("trunci", "", {1, resize}, Signed);
  add("sitofp", "", {1, convert}, Signed);
  add("uitofp", "", {1, convert}, Unsigned);
  add("addui_extended", "", {2, addExtended}, Unsigned);
  add("mulsi_extended", "", {2, multiplyExtended}, Signed);
  add("mului_extended", "", {2, multiplyExtended}, Unsigned);
  add("cmpi", "", {2, cmpi}, Raw);
  add("bitcast", "", {1, bitcast}, Raw);
  add("select", "", {3, choose}, Raw);
  ops.push_back(elementwise("index.cmp", {2, indexCmp}, Raw));
  ops.push_back(elementwise("tensor.bitcast", {1, bitcast}, Raw));
  ops.push_back(elementwise("math.ctlz", {1, countLeadingZeros}, Unsigned));
  ops.push_back(elementwise("math.ctpop", real(popCount), Unsigned));
  ops.push_back(elementwise("math.cttz", {1, countTrailingZeros}, Unsigned));
}

using Rows = std::vector<std::pair<const char *, Formula>>;

static Rows floatRows() {
  return {
      {"addf", real(operator+)},
      {"subf", real([](Scalar a, Scalar b) { return a - b; })},
      {"mulf", real(operator*)},
      {"divf", real(operator/)},
      {"remf", real(operator%)},
      {"negf", real([](Scalar x) { return -x; })},
      {"maximumf", real(max)},
      {"minimumf", real(min)},
      {"maxnumf", real(maxNumber)},
      {"minnumf", real(minNumber)},
      {"cmpf", {2, cmpf}},
      {"extf", {1, convert}},
      {"truncf", {1, truncateFloat}},
      {"fptosi", {1, convert}},
      {"fptoui", {1, floatToUnsigned}},
      {"scaling_extf", scaling(true)},
      {"scaling_truncf", scaling(false)},
  };
}

/// The math and complex dialects both have these.
static Rows functionRows() {
  return {
      {"atan2", complex(atan2)}, {"cos", complex(cos)},   {"exp", complex(exp)},
      {"expm1", complex(expm1)}, {"log", complex(log)},   {"log1p", complex(log1p)},
      {"rsqrt", complex(rsqrt)}, {"sin", complex(sin)},   {"sqrt", complex(sqrt)},
      {"tan", complex(tan)},     {"tanh", complex(tanh)},
  };
}

static Rows mathRows() {
  return {
      {"absf", real(abs)},
      {"absi", real(abs)},
      {"acos", real(acos)},
      {"acosh", real(acosh)},
      {"asin", real(asin)},
      {"asinh", real(asinh)},
      {"atan", real(atan)},
      {"atanh", real(atanh)},
      {"cbrt", real(cbrt)},
      {"ceil", real(ceil)},
      {"clampf",
       {3, [](const Node &, Numbers x) { return clamp(x[0].real, x[1].real, x[2].real); }}},
      {"copysign", real(copySign)},
      {"cosh", real(cosh)},
      {"erf", real(erf)},
      {"erfc", real(erfc)},
      {"exp2", inF64([](Scalar x) { return pow(2.0, x); })},
      {"floor", real(floor)},
      {"fma", {3, [](const Node &, Numbers x) { return fma(x[0].real, x[1].real, x[2].real); }}},
      {"fpowi", {2, integerPower}},
      {"ipowi", real(pow)},
      {"isfinite", real(isFinite)},
      {"isinf", real(isInf)},
      {"isnan", real(isNaN)},
      {"isnormal", {1, isNormal}},
      {"log10", real(log10)},
      {"log2", real(log2)},
      {"powf", real(pow)},
      {"round", real(roundAway)},
      {"roundeven", real(roundEven)},
      {"sincos",
       {1, [](const Node &, Numbers x) { return Scalars{sin(x[0].real), cos(x[0].real)}; }}},
      {"sinh", real(sinh)},
      {"trunc", real(trunc)},
  };
}

static Rows complexRows() {
  using Z = const Number &;
  return {
      {"abs", complex(abs)},
      {"add", complex(operator+)},
      {"angle", complex([](Z z) -> Number { return atan2(z.imaginary, z.real); })},
      {"conj", complex(conjugate)},
      {"create", complex([](Z a, Z b) { return Number(a.real, b.real); })},
      {"div", complex(operator/)},
      {"eq", complex([](Z a, Z b) -> Number { return equal(a, b); })},
      {"im", complex([](Z z) -> Number { return z.imaginary; })},
      {"mul", complex(operator*)},
      {"neg", complex([](Z z) { return -z; })},
      {"neq", complex([](Z a, Z b) -> Number { return ~equal(a, b); })},
      {"pow", complex(pow)},
      {"powi", {2, integerPower}},
      {"re", complex([](Z z) -> Number { return z.real; })},
      {"sign", complex(sign)},
      {"sub", complex([](Z a, Z b) { return a - b; })},
  };
}

Ops arithOps() {
  Ops ops = {constantOp("arith.constant"),
             constantOp("complex.constant"),
             constantOp("index.bool.constant"),
             constantOp("index.constant"),
             affineOp("affine.apply", min),
             affineOp("affine.max", max),
             affineOp("affine.min", min),
             {"affine.delinearize_index", {}, delinearize},
             {"affine.linearize_index", {}, linearize}};
  addIntegerOps(ops);
  const auto add = [&](const std::string &dialect, const Rows &rows) {
    for (const auto &[name, formula] : rows)
      ops.push_back(elementwise(dialect + "." + name, formula));
  };
  add("arith", floatRows());
  add("math", mathRows());
  add("math", functionRows());
  add("complex", complexRows());
  add("complex", functionRows());
  return ops;
}

} // namespace pliant::text::upstream
