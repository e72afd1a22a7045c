//===- Scalar.h - Arithmetic on single values -----------------------------===//
// Every elementwise operation is written here, once, and Tensor.h lifts it.
// Inside `generate` a scalar is one element; outside, it lives on the host.
// Constants fold, and so do comparisons that the size algebra can decide.
//
// Operands have one dtype, or it is an error, and a C++ literal takes the dtype
// of its partner. No operation traps or has undefined behaviour.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/sizes/Size.h"
#include "compiler/support/Error.h"
#include "runtime/abi/DType.h"

#include "mlir/IR/Value.h"

namespace pliant {

class Scalar {
public:
  Scalar() = default;
  /// `value` has the type `computeType(dtype)`: f32 for both 16-bit floats, which are rounded only
  /// by `cast` and when stored.
  Scalar(mlir::Value value, DType dtype) : ssa(value), type(dtype) {}
  /// An i64.
  Scalar(const Size &size);
  /// Literals. Alone they are bool, i64 and f64.
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Scalar(Number literal) {
    if constexpr (std::is_floating_point_v<Number>)
      *this = floating(literal, DType::F64);
    else
      *this = integer(static_cast<int64_t>(literal),
                      std::is_same_v<Number, bool> ? DType::Bool : DType::I64);
    literalOnly = true;
  }

  /// Constants of any real dtype.
  static Scalar integer(int64_t value, DType dtype);
  static Scalar floating(double value, DType dtype);
  /// For floats, the infinities.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  mlir::Value value() const { return ssa; }
  DType dtype() const { return type; }
  bool isLiteral() const { return literalOnly; }
  /// Whether this holds anything; not whether it is true.
  bool exists() const { return static_cast<bool>(ssa); }

  /// The value, if it is known now. A bool is 0 or 1.
  std::optional<int64_t> knownInteger() const;
  std::optional<double> knownFloat() const;
  /// An integer as a symbolic size or index. It may be negative: see `requireSize`.
  Size size() const;

private:
  mlir::Value ssa;
  DType type = DType::F32;
  bool literalOnly = false;
};

using Scalars = llvm::SmallVector<Scalar, 4>;

/// Rounds to nearest even between floats. Float to integer truncates and saturates, and NaN gives
/// 0. Integers wrap. To bool is `x != 0`.
Scalar cast(Scalar x, DType dtype);
/// The same bits, as a dtype of the same width.
Scalar bitcast(Scalar x, DType dtype);
Scalar select(Scalar condition, Scalar ifTrue, Scalar ifFalse);

// On bools, + and max are "or"; * and min are "and".
Scalar operator+(Scalar a, Scalar b);
Scalar operator-(Scalar a, Scalar b);
Scalar operator*(Scalar a, Scalar b);
/// Integers truncate. As in StableHLO's interpreter, x / 0 is all ones and MIN / -1 is MIN.
Scalar operator/(Scalar a, Scalar b);
/// Has the sign of `a`, like C's fmod. For integers, x % 0 is x.
Scalar operator%(Scalar a, Scalar b);
Scalar operator-(Scalar x);
/// As in Python.
Scalar floorDiv(Scalar a, Scalar b);
Scalar mod(Scalar a, Scalar b);
Scalar abs(Scalar x);
/// Keeps NaN and the sign of zero.
Scalar sign(Scalar x);
/// Both give NaN if either operand is.
Scalar min(Scalar a, Scalar b);
Scalar max(Scalar a, Scalar b);
/// Both ignore a NaN operand, and are quicker.
Scalar minNumber(Scalar a, Scalar b);
Scalar maxNumber(Scalar a, Scalar b);
/// As `max` and `min`, but a zero `x` may keep its sign. With a constant bound they are quicker.
Scalar atLeast(Scalar x, Scalar low);
Scalar atMost(Scalar x, Scalar high);
/// `high` wins over `low`.
Scalar clamp(Scalar x, Scalar low, Scalar high);

Scalar equal(Scalar a, Scalar b);
Scalar notEqual(Scalar a, Scalar b);
Scalar operator<(Scalar a, Scalar b);
Scalar operator<=(Scalar a, Scalar b);
Scalar operator>(Scalar a, Scalar b);
Scalar operator>=(Scalar a, Scalar b);
Scalar isNaN(Scalar x);
Scalar isInf(Scalar x);
Scalar isFinite(Scalar x);

// Logical on bools, bitwise on integers.
Scalar operator&(Scalar a, Scalar b);
Scalar operator|(Scalar a, Scalar b);
Scalar operator^(Scalar a, Scalar b);
Scalar operator~(Scalar x);
/// Shifting by the width or more shifts everything out. `>>` fills as the dtype's sign says.
Scalar operator<<(Scalar x, Scalar count);
Scalar operator>>(Scalar x, Scalar count);
Scalar popCount(Scalar x);
Scalar leadingZeros(Scalar x);

// These leave integers as they are.
Scalar floor(Scalar x);
Scalar ceil(Scalar x);
Scalar trunc(Scalar x);
Scalar roundEven(Scalar x);
Scalar roundAway(Scalar x);

/// Also on integers, where a negative exponent gives the truncated reciprocal.
Scalar pow(Scalar base, Scalar exponent);
/// `a * b + c`, rounded once.
Scalar fma(Scalar a, Scalar b, Scalar c);
Scalar sqrt(Scalar x);
Scalar rsqrt(Scalar x);
Scalar cbrt(Scalar x);
Scalar exp(Scalar x);
Scalar expm1(Scalar x);
Scalar log(Scalar x);
Scalar log1p(Scalar x);
Scalar erf(Scalar x);
Scalar erfc(Scalar x);
Scalar sigmoid(Scalar x);
Scalar sin(Scalar x);
Scalar cos(Scalar x);
Scalar tan(Scalar x);
Scalar asin(Scalar x);
Scalar acos(Scalar x);
Scalar atan(Scalar x);
Scalar atan2(Scalar y, Scalar x);
Scalar sinh(Scalar x);
Scalar cosh(Scalar x);
Scalar tanh(Scalar x);
Scalar asinh(Scalar x);
Scalar acosh(Scalar x);
Scalar atanh(Scalar x);
Scalar copySign(Scalar magnitude, Scalar sign);

/// Fails unless `condition` holds: now if it is known to be false, or else when the model runs.
/// {0} to {9} in `message` stand for `values`. A model's own text goes through `verbatim`.
/// Inside a kernel, the failure is reported when the kernel ends, so the code after it must be
/// harmless: guard its loads, as `Tensor::atIf` does.
void check(Scalar condition, const std::string &message, llvm::ArrayRef<Size> values = {});
std::string verbatim(llvm::StringRef text);

/// Checks that `a` and `b`, which are {0} and {1} in `message`, are equal, and returns the simpler.
/// For the rest of the current region, the algebra knows it.
Size requireEqual(const Size &a, const Size &b, const std::string &message);
/// Checks that `size`, which is {0} in `message`, is not negative, and returns it as known to be
/// so.
Size requireSize(const Size &size, const std::string &message);

/// Hides a value from the optimizer.
Size opaque(const Size &size);

} // namespace pliant
