//===- Complex.cpp - Numbers that may be complex --------------------------===//
// The inverse functions follow Kahan, "Branch cuts for complex elementary
// functions".
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Complex.h"
#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"

#include <cmath>

namespace pliant {

static DType complexOf(DType part) { return part == DType::F32 ? DType::C64 : DType::C128; }

Number Number::of(llvm::ArrayRef<Scalar> parts) {
  return {parts[0], parts.size() > 1 ? parts[1] : Scalar()};
}

DType Number::dtype() const { return isComplex() ? complexOf(real.dtype()) : real.dtype(); }

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

Array Array::of(llvm::ArrayRef<Tensor> parts) {
  return {parts[0], parts.size() > 1 ? parts[1] : Tensor()};
}

DType Array::dtype() const { return isComplex() ? complexOf(real.dtype()) : real.dtype(); }

std::string Array::str() const { return std::string(nameOf(dtype())) + pliant::str(shape()); }

Number Array::at(llvm::ArrayRef<Size> index) const {
  return {real.at(index), isComplex() ? imaginary.at(index) : Scalar()};
}

Number Array::atIf(Scalar guard, llvm::ArrayRef<Size> index, const Number &otherwise) const {
  if (otherwise.isComplex() != isComplex())
    invalid("found {0} where {1} is needed", nameOf(otherwise.dtype()), nameOf(dtype()));
  return {real.atIf(guard, index, otherwise.real),
          isComplex() ? imaginary.atIf(guard, index, otherwise.imaginary) : Scalar()};
}

Array Array::each(llvm::function_ref<Tensor(const Tensor &)> operation) const {
  return {operation(real), isComplex() ? operation(imaginary) : Tensor()};
}

Array Array::eachWith(const Array &other,
                      llvm::function_ref<Tensor(const Tensor &, const Tensor &)> operation) const {
  return {operation(real, other.real),
          isComplex() ? operation(imaginary, other.imaginary) : Tensor()};
}

Array generateNumbers(llvm::ArrayRef<Size> shape,
                      llvm::function_ref<Number(const Index &)> element) {
  return Array::of(generateAll(shape, [&](const Index &i) { return element(i).parts(); }));
}

Array full(llvm::ArrayRef<Size> shape, const Number &value) {
  return {full(shape, value.real), value.isComplex() ? full(shape, value.imaginary) : Tensor()};
}

Tensor interleave(const Array &z) {
  return generate(joined({z.shape(), Size(2)}), [&](llvm::ArrayRef<Size> i) {
    const Number element = z.at(i.drop_back());
    return select(equal(i.back(), 0), element.real, element.imaginary);
  });
}

Array deinterleave(const Tensor &pairs) { return {pick(pairs, -1, 0), pick(pairs, -1, 1)}; }

Array repack(const Array &x, llvm::ArrayRef<Size> shape, DType dtype) {
  const Tensor bits = x.isComplex() ? interleave(x) : x.real;
  if (isComplex(dtype))
    return deinterleave(repack(bits, joined({shape, Size(2)}), partOf(dtype)));
  return repack(bits, shape, dtype);
}

Array bilinear(const Array &a, const Array &b,
               llvm::function_ref<Tensor(const Tensor &, const Tensor &)> product) {
  if (!a.isComplex())
    return b.each([&](const Tensor &part) { return product(a.real, part); });
  const Array first = a.each([&](const Tensor &part) { return product(part, b.real); });
  if (!b.isComplex())
    return first;
  const Array second = a.each([&](const Tensor &part) { return product(part, b.imaginary); });
  return {first.real - second.imaginary, first.imaginary + second.real};
}

Array cast(const Array &x, DType dtype) {
  if (x.dtype() == dtype)
    return x;
  return generateNumbers(x.shape(), [&](const Index &i) { return cast(x.at(i), dtype); });
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

static Scalar imaginaryOf(const Number &x) {
  return x.isComplex() ? x.imaginary : Scalar::integer(0, x.real.dtype());
}

static bool bothReal(const Number &a, const Number &b) { return !a.isComplex() && !b.isComplex(); }

Number cast(const Number &x, DType dtype) {
  return {cast(x.real, partOf(dtype)),
          isComplex(dtype) ? cast(imaginaryOf(x), partOf(dtype)) : Scalar()};
}

Number zeroOf(DType dtype) { return cast(Number(Scalar::integer(0, partOf(dtype))), dtype); }

Number select(Scalar condition, const Number &ifTrue, const Number &ifFalse) {
  return {select(condition, ifTrue.real, ifFalse.real),
          bothReal(ifTrue, ifFalse) ? Scalar()
                                    : select(condition, imaginaryOf(ifTrue), imaginaryOf(ifFalse))};
}

Scalar equal(const Number &a, const Number &b) {
  const Scalar same = equal(a.real, b.real);
  return bothReal(a, b) ? same : same & equal(imaginaryOf(a), imaginaryOf(b));
}

Scalar operator<(const Number &a, const Number &b) {
  const Scalar less = a.real < b.real;
  return bothReal(a, b) ? less : less | (equal(a.real, b.real) & (imaginaryOf(a) < imaginaryOf(b)));
}

Number min(const Number &a, const Number &b) {
  return bothReal(a, b) ? min(a.real, b.real) : select(a < b, a, b);
}

Number max(const Number &a, const Number &b) {
  return bothReal(a, b) ? max(a.real, b.real) : select(b < a, a, b);
}

Number operator+(const Number &a, const Number &b) {
  return {a.real + b.real, bothReal(a, b) ? Scalar() : imaginaryOf(a) + imaginaryOf(b)};
}

Number operator-(const Number &a, const Number &b) {
  return {a.real - b.real, bothReal(a, b) ? Scalar() : imaginaryOf(a) - imaginaryOf(b)};
}

Number operator-(const Number &x) { return {-x.real, x.isComplex() ? -x.imaginary : Scalar()}; }

Number conjugate(const Number &x) { return {x.real, x.isComplex() ? -x.imaginary : Scalar()}; }

Number operator*(const Number &a, const Number &b) {
  if (!b.isComplex())
    return {a.real * b.real, a.isComplex() ? a.imaginary * b.real : Scalar()};
  if (!a.isComplex())
    return b * a;
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

/// A power of two that brings the squares of both parts of an f64 pair into range.
static Scalar scaleFor(Scalar x, Scalar y) {
  const Scalar larger = max(abs(x), abs(y));
  return select(larger > 0x1p500, 0x1p-600, select(larger < 0x1p-500, 0x1p600, 1.0));
}

Number operator/(const Number &a, const Number &b) {
  if (!b.isComplex())
    return {a.real / b.real, a.isComplex() ? a.imaginary / b.real : Scalar()};
  const Number dividend = cast(a, DType::C128), divisor = cast(b, DType::C128);
  const Scalar scale = scaleFor(divisor.real, divisor.imaginary);
  const Number scaled = divisor * scale;
  const Scalar norm = scaled.real * scaled.real + scaled.imaginary * scaled.imaginary;
  Number quotient = dividend * conjugate(scaled) / norm * scale;
  quotient = select(equal(norm, 0), dividend / divisor.real, quotient);
  const Scalar vanishes = isInf(norm) & isFinite(dividend.real) & isFinite(dividend.imaginary);
  return cast(select(vanishes, zeroOf(DType::C128), quotient), b.dtype());
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

/// `onParts` gets the two parts as f64.
static Number apply(const Number &z, Scalar (*onReal)(Scalar),
                    llvm::function_ref<Number(Scalar, Scalar)> onParts) {
  if (!z.isComplex())
    return onReal(z.real);
  const Number wide = cast(z, DType::C128);
  return cast(onParts(wide.real, wide.imaginary), z.dtype());
}

Scalar hypot(Scalar x, Scalar y) {
  const Scalar wideX = cast(x, DType::F64), wideY = cast(y, DType::F64);
  const Scalar scale = scaleFor(wideX, wideY), a = wideX * scale, b = wideY * scale;
  return cast(select(isInf(x) | isInf(y), HUGE_VAL, sqrt(a * a + b * b) / scale), x.dtype());
}

/// A product in which a zero `factor` wins over an overflow.
static Scalar scaled(Scalar large, Scalar factor) {
  return select(equal(factor, 0) & isInf(large), copySign(1.0, large), large) * factor;
}

static Number timesI(const Number &z) { return {-z.imaginary, z.real}; }
static Number overI(const Number &z) { return {z.imaginary, -z.real}; }
static Number oneLike(const Number &z) { return Scalar::integer(1, z.real.dtype()); }

Number abs(const Number &z) { return z.isComplex() ? hypot(z.real, z.imaginary) : abs(z.real); }

Number sign(const Number &z) {
  return apply(z, sign, [](Scalar x, Scalar y) {
    const Scalar length = hypot(x, y);
    return Number(x, y) / select(equal(length, 0), 1, length);
  });
}

Number sqrt(const Number &z) {
  return apply(z, sqrt, [](Scalar x, Scalar y) {
    const Scalar larger = sqrt(abs(x) * 0.5 + hypot(x, y) * 0.5);
    Scalar smaller = select(equal(larger, 0), 0, abs(y) / larger * 0.5);
    smaller = select(isInf(y), HUGE_VAL, smaller);
    return Number(select(x < 0, smaller, larger), copySign(select(x < 0, larger, smaller), y));
  });
}

Number rsqrt(const Number &z) {
  return apply(z, rsqrt, [](Scalar x, Scalar y) { return oneLike(x) / sqrt(Number(x, y)); });
}

Number cbrt(const Number &z) {
  return apply(z, cbrt, [](Scalar x, Scalar y) {
    const Scalar angle = atan2(y, x) / 3;
    return Number(cos(angle), sin(angle)) * cbrt(hypot(x, y));
  });
}

Number exp(const Number &z) {
  return apply(z, exp,
               [](Scalar x, Scalar y) { return Number(exp(x) * cos(y), scaled(exp(x), sin(y))); });
}

Number expm1(const Number &z) {
  return apply(z, expm1, [](Scalar x, Scalar y) {
    const Scalar half = sin(y * 0.5);
    return Number(expm1(x) * cos(y) - 2 * half * half, scaled(exp(x), sin(y)));
  });
}

Number log(const Number &z) {
  return apply(z, log, [](Scalar x, Scalar y) {
    // Near the unit circle, `length * length - 1` needs the digits that rounding the squares drops.
    const Scalar a = max(abs(x), abs(y)), b = min(abs(x), abs(y)), length = hypot(x, y);
    const Scalar square = fma(a, a, 0.0);
    const Scalar excess = fma(b, b, square - 1) + fma(a, a, -square);
    const Scalar nearOne = (length > 0.75) & (length < 1.4);
    return Number(select(nearOne, log1p(excess) * 0.5, log(length)), atan2(y, x));
  });
}

Number log1p(const Number &z) {
  return apply(z, log1p, [](Scalar x, Scalar y) {
    const Number shifted = log(Number(1 + x, y));
    const Scalar small = (abs(x) < 0.5) & (abs(y) < 1);
    return Number(select(small, log1p(fma(x, x, fma(y, y, 2 * x))) * 0.5, shifted.real),
                  shifted.imaginary);
  });
}

Number pow(const Number &base, const Number &exponent) {
  if (bothReal(base, exponent))
    return pow(base.real, exponent.real);
  const Number z = cast(base, DType::C128), w = cast(exponent, DType::C128);
  const Number zero = zeroOf(DType::C128);
  Number power = select(equal(z, zero) & (w.real > 0), zero, exp(w * log(z)));
  power = select(equal(w, zero), oneLike(z), power);
  return cast(power, complexOf(base.real.dtype()));
}

Number sigmoid(const Number &z) {
  return apply(z, sigmoid,
               [](Scalar x, Scalar y) { return oneLike(x) / (oneLike(x) + exp(Number(-x, -y))); });
}

Number sinh(const Number &z) {
  return apply(z, sinh, [](Scalar x, Scalar y) {
    return Number(sinh(x) * cos(y), scaled(cosh(x), sin(y)));
  });
}

Number cosh(const Number &z) {
  return apply(z, cosh, [](Scalar x, Scalar y) {
    return Number(cosh(x) * cos(y), scaled(sinh(x), sin(y)));
  });
}

Number tanh(const Number &z) {
  return apply(z, tanh, [](Scalar x, Scalar y) {
    // Beyond this, the real part is 1 and the imaginary part all but 0.
    const Scalar bounded = clamp(x, -350.0, 350.0);
    const Scalar s = sinh(bounded), c = cos(y);
    return Number(s * cosh(bounded), sin(y) * c) / (s * s + c * c);
  });
}

Number sin(const Number &z) { return z.isComplex() ? overI(sinh(timesI(z))) : sin(z.real); }
Number cos(const Number &z) { return z.isComplex() ? cosh(timesI(z)) : cos(z.real); }
Number tan(const Number &z) { return z.isComplex() ? overI(tanh(timesI(z))) : tan(z.real); }

Number asin(const Number &z) {
  return apply(z, asin, [](Scalar x, Scalar y) {
    const Number minus = sqrt(Number(1 - x, -y)), plus = sqrt(Number(1 + x, y));
    return Number(atan2(x, (minus * plus).real), asinh((conjugate(minus) * plus).imaginary));
  });
}

Number acos(const Number &z) {
  return apply(z, acos, [](Scalar x, Scalar y) {
    const Number minus = sqrt(Number(1 - x, -y)), plus = sqrt(Number(1 + x, y));
    return Number(2 * atan2(minus.real, plus.real), asinh((conjugate(plus) * minus).imaginary));
  });
}

Number acosh(const Number &z) {
  return apply(z, acosh, [](Scalar x, Scalar y) {
    const Number minus = sqrt(Number(x - 1, y)), plus = sqrt(Number(x + 1, y));
    return Number(asinh((conjugate(minus) * plus).real), 2 * atan2(minus.imaginary, plus.real));
  });
}

Number atanh(const Number &z) {
  return apply(z, atanh, [](Scalar x, Scalar y) {
    const Scalar a = abs(x), gap = 1 - a;
    return Number(copySign(log1p(4 * a / (gap * gap + y * y)) * 0.25, x),
                  atan2(2 * y, gap * (1 + a) - y * y) * 0.5);
  });
}

Number asinh(const Number &z) { return z.isComplex() ? timesI(asin(overI(z))) : asinh(z.real); }
Number atan(const Number &z) { return z.isComplex() ? overI(atanh(timesI(z))) : atan(z.real); }

Number atan2(const Number &y, const Number &x) {
  if (bothReal(y, x))
    return atan2(y.real, x.real);
  const Number a = cast(x, DType::C128), b = cast(y, DType::C128);
  return cast(overI(log((a + timesI(b)) / sqrt(a * a + b * b))), complexOf(y.real.dtype()));
}

} // namespace pliant
