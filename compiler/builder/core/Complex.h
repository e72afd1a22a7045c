//===- Complex.h - Numbers that may be complex ----------------------------===//
// A complex tensor is a pair of real ones, so no pass knows of complex numbers
// and both parts vectorize like anything else. They are interleaved only where
// they enter and leave a function.
//
// Every operation here also takes real numbers, and is then that of Scalar.h.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

struct Number {
  Number(Scalar real, Scalar imaginary = {}) : real(real), imaginary(imaginary) {}
  /// From one part or two.
  static Number of(llvm::ArrayRef<Scalar> parts);

  bool isComplex() const { return imaginary.exists(); }
  DType dtype() const;
  Scalars parts() const { return isComplex() ? Scalars{real, imaginary} : Scalars{real}; }

  Scalar real, imaginary;
};

/// A tensor of numbers.
struct Array {
  Array(const Tensor &real, const Tensor &imaginary = {}) : real(real), imaginary(imaginary) {}
  static Array of(llvm::ArrayRef<Tensor> parts);

  bool isComplex() const { return imaginary.exists(); }
  DType dtype() const;
  Tensors parts() const { return isComplex() ? Tensors{real, imaginary} : Tensors{real}; }
  int64_t rank() const { return real.rank(); }
  Shape shape() const { return real.shape(); }
  Size dim(int64_t axis) const { return real.dim(axis); }
  std::string str() const;

  Number at(llvm::ArrayRef<Size> index) const;
  Number atIf(Scalar guard, llvm::ArrayRef<Size> index, const Number &otherwise) const;
  /// Applies a linear `operation`, such as a view, to each part.
  Array each(llvm::function_ref<Tensor(const Tensor &)> operation) const;
  /// The same on pairs of parts. `other` is complex if this is.
  Array eachWith(const Array &other,
                 llvm::function_ref<Tensor(const Tensor &, const Tensor &)> operation) const;

  Tensor real, imaginary;
};

Array generateNumbers(llvm::ArrayRef<Size> shape,
                      llvm::function_ref<Number(const Index &)> element);
Array full(llvm::ArrayRef<Size> shape, const Number &value);

/// Between a complex tensor and its form in memory, a real one with a last axis of 2.
Tensor interleave(const Array &z);
Array deinterleave(const Tensor &pairs);

/// That of Bits.h, where a complex number is its two parts in turn.
Array repack(const Array &x, llvm::ArrayRef<Size> shape, DType dtype);

/// Extends a `product` that is linear in each operand, such as a convolution.
Array bilinear(const Array &a, const Array &b,
               llvm::function_ref<Tensor(const Tensor &, const Tensor &)> product);

/// A cast to a real dtype drops the imaginary part.
Number cast(const Number &x, DType dtype);
Array cast(const Array &x, DType dtype);
Number zeroOf(DType dtype);
Number select(Scalar condition, const Number &ifTrue, const Number &ifFalse);

/// Complex numbers are ordered by their real parts, and then by their imaginary ones.
Scalar equal(const Number &a, const Number &b);
Scalar operator<(const Number &a, const Number &b);
Number min(const Number &a, const Number &b);
Number max(const Number &a, const Number &b);

// One operand of these may be real and the other complex.
Number operator+(const Number &a, const Number &b);
Number operator-(const Number &a, const Number &b);
Number operator*(const Number &a, const Number &b);
Number operator/(const Number &a, const Number &b);
Number operator-(const Number &x);
Number conjugate(const Number &x);

/// `abs(x + iy)`, for two floats of one dtype. It overflows only if the result does.
Scalar hypot(Scalar x, Scalar y);

// Branch cuts are those of C99. Functions of c64 are computed in c128.
Number abs(const Number &x);
Number sign(const Number &x);
Number sqrt(const Number &x);
Number rsqrt(const Number &x);
Number cbrt(const Number &x);
Number pow(const Number &base, const Number &exponent);
Number exp(const Number &x);
Number expm1(const Number &x);
Number log(const Number &x);
Number log1p(const Number &x);
Number sigmoid(const Number &x);
Number sin(const Number &x);
Number cos(const Number &x);
Number tan(const Number &x);
Number sinh(const Number &x);
Number cosh(const Number &x);
Number tanh(const Number &x);
Number asin(const Number &x);
Number acos(const Number &x);
Number atan(const Number &x);
Number atan2(const Number &y, const Number &x);
Number asinh(const Number &x);
Number acosh(const Number &x);
Number atanh(const Number &x);

} // namespace pliant
