//===- Scalar.cpp - Arithmetic on single values ---------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Rounding.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>

namespace pliant {

namespace arith = mlir::arith;
namespace math = mlir::math;

llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<Scalar> scalars) {
  return llvm::map_to_vector(scalars, [](const Scalar &scalar) { return scalar.value(); });
}

Scalars scalarsLike(mlir::ValueRange values, llvm::ArrayRef<Scalar> like) {
  Scalars scalars;
  for (auto [value, model] : llvm::zip_equal(values, like))
    scalars.emplace_back(value, model.dtype());
  return scalars;
}

static void requireArithmetic(Scalar x) {
  if (isNarrow(x.dtype()))
    unsupported("arithmetic on {0} is not supported", nameOf(x.dtype()));
}

static void requireBits(Scalar x) {
  if (isFloat(x.dtype()))
    invalid("the operand must be an integer or a bool, but it is {0}", nameOf(x.dtype()));
}

template <typename Op>
static Scalar unary(Scalar x) {
  requireArithmetic(x);
  return {Builder::current().compute<Op>(x.value()), x.dtype()};
}

template <typename Op>
static Scalar binary(Scalar a, Scalar b) {
  unify(a, b);
  requireArithmetic(a);
  return {Builder::current().compute<Op>(a.value(), b.value()), a.dtype()};
}

/// Picks the op for the operands' kind of dtype.
template <typename OnFloat, typename OnSigned, typename OnUnsigned = OnSigned,
          typename OnBool = OnUnsigned>
static Scalar byKind(Scalar a, Scalar b) {
  unify(a, b);
  if (isFloat(a.dtype()))
    return binary<OnFloat>(a, b);
  if (a.dtype() == DType::Bool)
    return binary<OnBool>(a, b);
  return isSigned(a.dtype()) ? binary<OnSigned>(a, b) : binary<OnUnsigned>(a, b);
}

template <typename Op>
static Scalar onFloat(Scalar x) {
  requireFloat(x);
  return unary<Op>(x);
}

template <typename Op>
static Scalar onBits(Scalar a, Scalar b) {
  unify(a, b);
  requireBits(a);
  return binary<Op>(a, b);
}

template <typename Op>
static Scalar rounded(Scalar x) {
  return isFloat(x.dtype()) ? unary<Op>(forDecision(x)) : x;
}

Scalar select(Scalar condition, Scalar ifTrue, Scalar ifFalse) {
  unify(ifTrue, ifFalse);
  condition = requireDType(condition, DType::Bool);
  if (std::optional<int64_t> known = condition.knownInteger())
    return {(*known ? ifTrue : ifFalse).value(), ifTrue.dtype()};
  return {Builder::current().compute<arith::SelectOp>(condition.value(), ifTrue.value(),
                                                      ifFalse.value()),
          ifTrue.dtype()};
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// The reference computes the elements of a tensor as they are written, even if they are i64.
static bool usesSizeAlgebra(Scalar x) {
  const Builder &builder = Builder::current();
  return x.dtype() == DType::I64 && !(builder.program.isReference && builder.inKernel());
}

/// Arithmetic on i64 wraps around. Where it cannot, `nsw` lets the size algebra follow it.
template <typename Op>
static Scalar onI64(Scalar a, Scalar b, Size (*function)(const Size &, const Size &)) {
  Builder &builder = Builder::current();
  const Size left = a.size(), right = b.size();
  const bool fits = !left.mayWrap() && !right.mayWrap() && builder.fits(function(left, right));
  using enum arith::IntegerOverflowFlags;
  return {builder.compute<Op>(a.value(), b.value(), fits ? nsw : none), DType::I64};
}

static bool areI64(Scalar &a, Scalar &b) {
  unify(a, b);
  return usesSizeAlgebra(a);
}

Scalar operator+(Scalar a, Scalar b) {
  if (areI64(a, b))
    return onI64<arith::AddIOp>(a, b, operator+);
  return byKind<arith::AddFOp, arith::AddIOp, arith::AddIOp, arith::OrIOp>(a, b);
}
Scalar operator-(Scalar a, Scalar b) {
  if (areI64(a, b))
    return onI64<arith::SubIOp>(a, b, operator-);
  return byKind<arith::SubFOp, arith::SubIOp>(a, b);
}
Scalar operator*(Scalar a, Scalar b) {
  if (areI64(a, b))
    return onI64<arith::MulIOp>(a, b, operator*);
  return byKind<arith::MulFOp, arith::MulIOp, arith::MulIOp, arith::AndIOp>(a, b);
}
Scalar operator-(Scalar x) { return isFloat(x.dtype()) ? unary<arith::NegFOp>(x) : 0 - x; }

/// Whether dividing `a` by `b` is a matter for the size algebra, in which all roundings agree.
static bool dividesSizes(Scalar a, Scalar b) {
  return usesSizeAlgebra(a) && provablyAtMost(0, a.size()) && provablyAtMost(0, b.size()) &&
         !a.size().mayWrap();
}

/// `b`, or 1 where the machine's division would trap.
static Scalar safeDivisor(Scalar a, Scalar b) {
  Scalar traps = equal(b, 0);
  if (isSigned(a.dtype()))
    traps = traps | (equal(a, Scalar::lowest(a.dtype())) & equal(b, -1));
  return select(traps, 1, b);
}

Scalar operator/(Scalar a, Scalar b) {
  unify(a, b);
  if (isFloat(a.dtype()))
    return binary<arith::DivFOp>(a, b);
  Scalar quotient =
      dividesSizes(a, b)
          ? Scalar(floorDiv(a.size(), b.size()))
          : byKind<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(a, safeDivisor(a, b));
  return select(equal(b, 0), -1, quotient);
}

Scalar operator%(Scalar a, Scalar b) {
  unify(a, b);
  if (isFloat(a.dtype()))
    return binary<arith::RemFOp>(a, b);
  if (dividesSizes(a, b))
    return mod(a.size(), b.size());
  return select(equal(b, 0), a,
                byKind<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(a, safeDivisor(a, b)));
}

/// Whether truncating rounded the quotient up.
static Scalar roundedUp(Scalar remainder, Scalar b) {
  return notEqual(remainder, 0) & ((remainder < 0) ^ (b < 0));
}

Scalar floorDiv(Scalar a, Scalar b) {
  unify(a, b);
  if (isUnsigned(a.dtype()) || dividesSizes(a, b))
    return a / b;
  Scalar remainder = a % b;
  if (!isFloat(a.dtype()))
    return a / b - cast(roundedUp(remainder, b), a.dtype());
  // floor(a / b) is wrong where the division rounds up to a whole number.
  Scalar quotient = roundEven((a - remainder) / b) - cast(roundedUp(remainder, b), a.dtype());
  return select(equal(b, 0), a / b, quotient);
}

Scalar mod(Scalar a, Scalar b) {
  unify(a, b);
  Scalar remainder = a % b;
  if (isUnsigned(a.dtype()) || dividesSizes(a, b))
    return remainder;
  return select(roundedUp(remainder, b), remainder + b, remainder);
}

Scalar abs(Scalar x) {
  if (isFloat(x.dtype()))
    return unary<math::AbsFOp>(x);
  return isSigned(x.dtype()) ? max(x, -x) : x;
}

Scalar sign(Scalar x) { return select(x > 0, 1, isUnsigned(x.dtype()) ? x : select(x < 0, -1, x)); }

Scalar min(Scalar a, Scalar b) {
  return byKind<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp, arith::AndIOp>(a, b);
}
Scalar max(Scalar a, Scalar b) {
  return byKind<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp, arith::OrIOp>(a, b);
}
Scalar minNumber(Scalar a, Scalar b) {
  return byKind<arith::MinNumFOp, arith::MinSIOp, arith::MinUIOp, arith::AndIOp>(a, b);
}
Scalar maxNumber(Scalar a, Scalar b) {
  return byKind<arith::MaxNumFOp, arith::MaxSIOp, arith::MaxUIOp, arith::OrIOp>(a, b);
}

static bool isKnownNumber(Scalar x) {
  return isFloat(x.dtype()) && !std::isnan(x.knownFloat().value_or(NAN));
}

// On x86, such a select is one instruction, where `min` and `max` take up to three.
Scalar atLeast(Scalar x, Scalar low) {
  unify(x, low);
  return isKnownNumber(low) ? select(x < low, low, x) : max(x, low);
}
Scalar atMost(Scalar x, Scalar high) {
  unify(x, high);
  return isKnownNumber(high) ? select(x > high, high, x) : min(x, high);
}
Scalar clamp(Scalar x, Scalar low, Scalar high) { return atMost(atLeast(x, low), high); }

//===----------------------------------------------------------------------===//
// Comparisons
//===----------------------------------------------------------------------===//

namespace {
enum class Relation : uint8_t { Equal, Less, AtMost };
}

static std::optional<bool> decide(Relation relation, const Size &a, const Size &b) {
  if (provablyLess(b, a))
    return false;
  if (provablyLess(a, b))
    return relation != Relation::Equal;
  if (relation == Relation::Less)
    return provablyAtMost(b, a) ? std::optional(false) : std::nullopt;
  if (relation == Relation::AtMost ? provablyAtMost(a, b) : a == b)
    return true;
  return std::nullopt;
}

static Scalar compare(Relation relation, Scalar a, Scalar b) {
  using Float = arith::CmpFPredicate;
  using Integer = arith::CmpIPredicate;
  static constexpr std::array kOnFloats{Float::OEQ, Float::OLT, Float::OLE};
  static constexpr std::array kOnSigned{Integer::eq, Integer::slt, Integer::sle};
  static constexpr std::array kOnUnsigned{Integer::eq, Integer::ult, Integer::ule};

  unify(a, b);
  requireArithmetic(a);
  if (usesSizeAlgebra(a))
    if (std::optional<bool> known = decide(relation, a.size(), b.size()))
      return Scalar::integer(*known, DType::Bool);
  Builder &builder = Builder::current();
  auto which = static_cast<size_t>(relation);
  if (isFloat(a.dtype())) {
    a = forDecision(a);
    b = forDecision(b);
    return {builder.compute<arith::CmpFOp>(kOnFloats[which], a.value(), b.value()), DType::Bool};
  }
  Integer predicate = (isSigned(a.dtype()) ? kOnSigned : kOnUnsigned)[which];
  return {builder.compute<arith::CmpIOp>(predicate, a.value(), b.value()), DType::Bool};
}

Scalar equal(Scalar a, Scalar b) { return compare(Relation::Equal, a, b); }
Scalar notEqual(Scalar a, Scalar b) { return ~equal(a, b); }
Scalar operator<(Scalar a, Scalar b) { return compare(Relation::Less, a, b); }
Scalar operator<=(Scalar a, Scalar b) { return compare(Relation::AtMost, a, b); }
Scalar operator>(Scalar a, Scalar b) { return b < a; }
Scalar operator>=(Scalar a, Scalar b) { return b <= a; }

Scalar isNaN(Scalar x) { return notEqual(x, x); }
Scalar isInf(Scalar x) {
  return isFloat(x.dtype()) ? equal(abs(x), HUGE_VAL) : Scalar::integer(0, DType::Bool);
}
Scalar isFinite(Scalar x) {
  return isFloat(x.dtype()) ? abs(x) < HUGE_VAL : Scalar::integer(1, DType::Bool);
}

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

Scalar operator&(Scalar a, Scalar b) { return onBits<arith::AndIOp>(a, b); }
Scalar operator|(Scalar a, Scalar b) { return onBits<arith::OrIOp>(a, b); }
Scalar operator^(Scalar a, Scalar b) { return onBits<arith::XOrIOp>(a, b); }
Scalar operator~(Scalar x) { return x ^ -1; }

static Scalar isValidShift(Scalar count) {
  return (count >= 0) & (count < bitWidth(count.dtype()));
}

Scalar operator<<(Scalar x, Scalar count) {
  unify(x, count);
  Scalar valid = isValidShift(count);
  return select(valid, onBits<arith::ShLIOp>(x, select(valid, count, 0)), 0);
}

Scalar operator>>(Scalar x, Scalar count) {
  unify(x, count);
  Scalar valid = isValidShift(count);
  if (isSigned(x.dtype()))
    return onBits<arith::ShRSIOp>(x, select(valid, count, bitWidth(x.dtype()) - 1));
  return select(valid, onBits<arith::ShRUIOp>(x, select(valid, count, 0)), 0);
}

Scalar popCount(Scalar x) {
  requireBits(x);
  return unary<math::CtPopOp>(x);
}

Scalar leadingZeros(Scalar x) {
  requireBits(x);
  return unary<math::CountLeadingZerosOp>(x);
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

Scalar floor(Scalar x) { return rounded<math::FloorOp>(x); }
Scalar ceil(Scalar x) { return rounded<math::CeilOp>(x); }
Scalar trunc(Scalar x) { return rounded<math::TruncOp>(x); }
Scalar roundEven(Scalar x) { return rounded<math::RoundEvenOp>(x); }
Scalar roundAway(Scalar x) { return rounded<math::RoundOp>(x); }

static Scalar integerPower(Scalar base, Scalar exponent) {
  Scalar power = Scalar::integer(1, base.dtype()), square = base;
  for (int bit = 0; bit < bitWidth(base.dtype()); ++bit) {
    power = select(equal((exponent >> bit) & 1, 1), power * square, power);
    square = square * square;
    if ((exponent >> (bit + 1)).knownInteger() == 0)
      break;
  }
  return select((exponent < 0) & notEqual(abs(base), 1), 0, power);
}

Scalar pow(Scalar base, Scalar exponent) {
  unify(base, exponent);
  if (!isFloat(base.dtype()))
    return integerPower(base, exponent);
  std::optional<double> known = exponent.knownFloat();
  if (known == 1.0)
    return base;
  if (known == -1.0)
    return 1 / base;
  if (known == 2.0)
    return base * base;
  if (known == 3.0)
    return base * base * base;
  if (known == 0.5)
    return select(isInf(base), HUGE_VAL, abs(sqrt(base)));
  return binary<math::PowFOp>(base, exponent);
}

Scalar fma(Scalar a, Scalar b, Scalar c) {
  unify(a, b);
  requireFloat(a);
  c = requireDType(c, a.dtype());
  return {Builder::current().compute<math::FmaOp>(a.value(), b.value(), c.value()), a.dtype()};
}

Scalar sqrt(Scalar x) { return onFloat<math::SqrtOp>(x); }
Scalar rsqrt(Scalar x) { return 1 / sqrt(x); }
Scalar cbrt(Scalar x) { return onFloat<math::CbrtOp>(x); }
Scalar exp(Scalar x) { return onFloat<math::ExpOp>(x); }
Scalar expm1(Scalar x) { return onFloat<math::ExpM1Op>(x); }
Scalar log(Scalar x) { return onFloat<math::LogOp>(x); }
Scalar log1p(Scalar x) { return onFloat<math::Log1pOp>(x); }
Scalar erf(Scalar x) { return onFloat<math::ErfOp>(x); }
Scalar erfc(Scalar x) { return onFloat<math::ErfcOp>(x); }
Scalar sigmoid(Scalar x) { return 1 / (1 + exp(-x)); }
Scalar sin(Scalar x) { return onFloat<math::SinOp>(x); }
Scalar cos(Scalar x) { return onFloat<math::CosOp>(x); }
Scalar tan(Scalar x) { return onFloat<math::TanOp>(x); }
Scalar asin(Scalar x) { return onFloat<math::AsinOp>(x); }
Scalar acos(Scalar x) { return onFloat<math::AcosOp>(x); }
Scalar atan(Scalar x) { return onFloat<math::AtanOp>(x); }
Scalar sinh(Scalar x) { return onFloat<math::SinhOp>(x); }
Scalar cosh(Scalar x) { return onFloat<math::CoshOp>(x); }
Scalar tanh(Scalar x) { return onFloat<math::TanhOp>(x); }
Scalar asinh(Scalar x) { return onFloat<math::AsinhOp>(x); }
Scalar acosh(Scalar x) { return onFloat<math::AcoshOp>(x); }
Scalar atanh(Scalar x) { return onFloat<math::AtanhOp>(x); }

Scalar atan2(Scalar y, Scalar x) {
  unify(y, x);
  requireFloat(y);
  return binary<math::Atan2Op>(y, x);
}

Scalar copySign(Scalar magnitude, Scalar sign) {
  unify(magnitude, sign);
  requireFloat(magnitude);
  return binary<math::CopySignOp>(magnitude, sign);
}

} // namespace pliant
