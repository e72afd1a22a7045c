//===- ElementwiseOps.cpp - Arithmetic, comparisons and conversions -------===//
#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/mlir/Elementwise.h"
#include "compiler/import/mlir/FunctionOps.h"
#include "compiler/import/tosa/Dialect.h"

namespace pliant::text::tosa {

static Op row(const std::string &name, Formula formula, Reading reading = Reading::AsDeclared) {
  return elementwise("tosa." + name, std::move(formula), reading, Shapes::Broadcast);
}

static Elements maximum(const Node &node, Numbers x) {
  return ignoresNaN(node) ? maxNumber(x[0].real, x[1].real) : max(x[0].real, x[1].real);
}

static Elements minimum(const Node &node, Numbers x) {
  return ignoresNaN(node) ? minNumber(x[0].real, x[1].real) : min(x[0].real, x[1].real);
}

static Elements clampToRange(const Node &node, Numbers operands) {
  const Scalar x = operands[0].real;
  const auto bound = [&](llvm::StringRef name) {
    return cast(constantNumber(node, name).real, x.dtype());
  };
  const Scalar low = bound("min_val");
  return atMost(ignoresNaN(node) ? maxNumber(x, low) : atLeast(x, low), bound("max_val"));
}

static Elements shiftRight(const Node &node, Numbers x) {
  return node.flag("round") ? shiftRounding(x[0].real, x[1].real) : x[0].real >> x[1].real;
}

static Scalar reciprocal(Scalar x) { return 1 / x; }

/// Narrow integers give a wide product, and one of i32 may be shifted.
static Tensor multiply(const Node &node) {
  const DType dtype = node.resultDType();
  const Scalar shift = node.scalar(2);
  if (node.tensor(0).dtype() == DType::I32 && shift.knownInteger() != 0) {
    check(inBounds(shift.size(), 64), "the shift is {0}, but must be from 0 to 63", {shift.size()});
    return map([&](Scalar a, Scalar b) { return cast(scaleFixed(a, {b, shift}), dtype); },
               node.tensor(0), node.tensor(1));
  }
  check(equal(shift, 0), "the shift is {0}, but only a product of i32 may have one",
        {shift.size()});
  return cast(node.tensor(0), dtype) * cast(node.tensor(1), dtype);
}

static Tensor negate(const Node &node) {
  const Tensor negated = -centeredOperand(node, 0, 1);
  const Scalar zero = zeroPoint(node, 2);
  if (isFloat(negated.dtype()))
    return negated;
  return map([&](Scalar x) { return saturate(x + cast(zero, x.dtype()), node.resultDType()); },
             negated);
}

/// A float goes to the nearest integer. Later versions of MLIR have the attribute.
static Elements convertRounding(const Node &node, Numbers operands) {
  const Scalar x = readAs(operands[0].real,
                          node.flag("input_unsigned") ? Reading::Unsigned : Reading::AsDeclared);
  return cast(isInteger(node.resultDType()) ? roundEven(x) : x, node.resultDType());
}

/// The multiplier or the shift of a rescale, as a tensor that broadcasts to its input.
static Tensor scalePart(const Node &node, int64_t operand, const std::string &what) {
  if (node.flag("per_channel"))
    return requireShape(node.tensor(operand), {node.tensor(0).dim(-1)}, what);
  return full({}, node.scalar(operand));
}

/// The types have no sign, so two attributes say how to read the codes and their zero points.
static Tensor rescale(const Node &node) {
  const auto read = [&](Scalar code, llvm::StringRef unsignedIf) {
    return node.flag(unsignedIf) ? asUnsigned(code) : code;
  };
  const Scalar inputZero = read(node.scalar(3), "input_unsigned");
  const Scalar outputZero = read(node.scalar(4), "output_unsigned");
  const DType declared = node.resultDType();
  const DType stored = node.flag("output_unsigned") ? containerOf(declared) : declared;
  const DType differences = bitWidth(node.tensor(0).dtype()) < 32 ? DType::I32 : DType::I64;
  const auto convert = [&](Scalar code, Scalar multiplier, Scalar shift) {
    const Scalar x = cast(read(code, "input_unsigned"), differences) - cast(inputZero, differences);
    const Scalar scaled = scaleFixed(x, {multiplier, shift}, roundingsOf(node));
    return cast(saturate(scaled + cast(outputZero, DType::I64), stored), declared);
  };
  return map(convert, requireIntegers(node.tensor(0), "the input"),
             scalePart(node, 1, "the multiplier"), scalePart(node, 2, "the shift"));
}

static Elements applyScale(const Node &node, Numbers x) {
  return scaleFixed(x[0].real, {x[1].real, x[2].real}, roundingsOf(node));
}

static Tensor table(const Node &node) { return applyTable(node.tensor(0), node.tensor(1)); }

Ops elementwiseOps() {
  return {
      row("abs", real(abs)),
      row("add", real(operator+)),
      row("apply_scale", {3, applyScale}),
      row("arithmetic_right_shift", {2, shiftRight}),
      row("bitwise_and", real(operator&)),
      row("bitwise_not", real(operator~)),
      row("bitwise_or", real(operator|)),
      row("bitwise_xor", real(operator^)),
      row("cast", {1, convertRounding}, Reading::Raw),
      row("ceil", real(ceil)),
      row("clamp", {1, clampToRange}),
      row("clz", {1, countLeadingZeros}, Reading::Unsigned),
      row("cos", real(cos)),
      row("equal", real(equal)),
      row("erf", real(erf)),
      row("exp", real(exp)),
      row("floor", real(floor)),
      row("greater", real(operator>)),
      row("greater_equal", real(operator>=)),
      row("intdiv", real(operator/)),
      row("log", real(log)),
      row("logical_and", real(operator&)),
      row("logical_left_shift", real(operator<<), Reading::Unsigned),
      row("logical_not", real(operator~)),
      row("logical_or", real(operator|)),
      row("logical_right_shift", real(operator>>), Reading::Unsigned),
      row("logical_xor", real(operator^)),
      row("maximum", {2, maximum}),
      row("minimum", {2, minimum}),
      row("pow", real(pow)),
      row("reciprocal", real(reciprocal)),
      row("rsqrt", real(rsqrt)),
      row("select", {3, choose}),
      row("sigmoid", real(sigmoid)),
      row("sin", real(sin)),
      row("sub", real(static_cast<Scalar (*)(Scalar, Scalar)>(operator-))),
      row("tanh", real(tanh)),
      {"tosa.mul", multiply},
      {"tosa.negate", negate},
      {"tosa.rescale", rescale},
      {"tosa.table", table},
  };
}

} // namespace pliant::text::tosa
