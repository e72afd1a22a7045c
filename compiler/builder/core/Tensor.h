//===- Tensor.h - Tensors as functions of their index ---------------------===//
// Nearly every operation is `generate`: a shape, and a formula for one element.
//
//   generate({m, n}, [&](const Index &i) {
//     return sumOver({k}, a.dtype(), [&](const Index &r) {
//       return a.at({i[0], r[0]}) * b.at({r[0], i[1]});
//     });
//   });
//
// Fusion, vectors, threads and tile kernels follow from the formula's structure,
// so write the plain one. Tensors cannot be made inside a formula.
//
// A small result whose inputs are known element by element is evaluated on the
// spot, so arithmetic on shapes leaves scalars and no kernel.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Scalar.h"
#include "compiler/ir/Weights.h"

namespace pliant {

using Shape = Sizes;
using Index = Sizes;
using Axes = llvm::SmallVector<int64_t, 4>;

inline constexpr int64_t kLargestRank = 32;

class Tensor {
public:
  Tensor() = default;
  Tensor(mlir::Value value, DType dtype) : ssa(value), type(dtype) {}

  mlir::Value value() const { return ssa; }
  DType dtype() const { return type; }
  /// False for an optional operand that was left out.
  bool exists() const { return static_cast<bool>(ssa); }

  int64_t rank() const;
  Shape shape() const;
  /// `axis` counted from 0, where a negative one counts from the end. An error if out of range.
  int64_t axis(int64_t axis) const;
  Size dim(int64_t axis) const;
  Size count() const { return product(shape()); }
  /// "f32[batch,384]".
  std::string str() const;

  /// One element. The caller makes sure that `index` is in bounds.
  Scalar at(llvm::ArrayRef<Size> index) const;
  /// Reads only if `guard` holds, and gives `otherwise` if not.
  Scalar atIf(Scalar guard, llvm::ArrayRef<Size> index, Scalar otherwise = 0) const;
  /// The element that broadcasting to `shape` puts at `index`; see `broadcastShapes`.
  Scalar atBroadcast(llvm::ArrayRef<Size> index, llvm::ArrayRef<Size> shape) const;

  /// The only element, at any rank. Checks that there is just one.
  Scalar item() const;
  /// All elements, of which there must be a small and static number; their values may be dynamic.
  Scalars elements() const;
  /// The same for integers, such as a target shape.
  Sizes sizes() const;

private:
  mlir::Value ssa;
  DType type = DType::F32;
};

using Tensors = llvm::SmallVector<Tensor, 4>;

//===----------------------------------------------------------------------===//
// Formulas
//===----------------------------------------------------------------------===//

/// No size in `shape` may be negative. `element` may be called several times, so it must have no
/// other effect.
Tensor generate(llvm::ArrayRef<Size> shape, llvm::function_ref<Scalar(const Index &)> element);
Tensors generateAll(llvm::ArrayRef<Size> shape,
                    llvm::function_ref<Scalars(const Index &)> elements);

/// Inside a formula: starts from `initial`, and applies `step` at each index of `extents` in
/// row-major order. A step `sum + f(index)`, or the like with *, min, max, &, | or ^, may be
/// reordered. Extents may depend on the element's index, and on data; a negative one counts as 0.
Scalar foldOver(llvm::ArrayRef<Size> extents, Scalar initial,
                llvm::function_ref<Scalar(const Index &, Scalar)> step);
Scalars foldAllOver(llvm::ArrayRef<Size> extents, const Scalars &initial,
                    llvm::function_ref<Scalars(const Index &, const Scalars &)> step);
Scalar sumOver(llvm::ArrayRef<Size> extents, DType dtype,
               llvm::function_ref<Scalar(const Index &)> term);

/// Whether `0 <= index < size`.
Scalar inBounds(const Size &index, const Size &size);

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

/// `data` is dense, row-major and little-endian, with a whole byte for a bool or a narrow type.
Tensor constant(DType dtype, llvm::ArrayRef<int64_t> shape, Weight data);
/// The vector of `elements`, which share `dtype` or are literals.
Tensor vectorOf(llvm::ArrayRef<Scalar> elements, DType dtype);
/// An i64 vector.
Tensor vectorOf(llvm::ArrayRef<Size> sizes);
Tensor full(llvm::ArrayRef<Size> shape, Scalar value);
Tensor zeros(llvm::ArrayRef<Size> shape, DType dtype);
/// Each element is its index along `axis`.
Tensor iota(llvm::ArrayRef<Size> shape, int64_t axis, DType dtype);
/// Hides the elements from the optimizer, and with `hiddenAxes` those sizes too.
Tensor opaque(const Tensor &x, llvm::ArrayRef<int64_t> hiddenAxes = {});

//===----------------------------------------------------------------------===//
// Elementwise operations
//===----------------------------------------------------------------------===//

/// NumPy's rule. What cannot be proved is checked, and decided, at run time.
Shape broadcastShapes(llvm::ArrayRef<Shape> shapes);

/// Applies `function` to the elements of `operands`, broadcast together.
Tensor mapAll(llvm::ArrayRef<Tensor> operands,
              llvm::function_ref<Scalar(const Scalars &)> function);

namespace detail {
inline void addShape(llvm::SmallVectorImpl<Shape> &all, const Tensor &x) {
  all.push_back(x.shape());
}
inline void addShape(llvm::SmallVectorImpl<Shape> &, const Scalar &) {}
inline Scalar elementOf(const Tensor &x, const Index &i, const Shape &shape) {
  return x.atBroadcast(i, shape);
}
inline Scalar elementOf(const Scalar &x, const Index &, const Shape &) { return x; }
} // namespace detail

template <typename... Operands>
concept SomeTensor =
    (std::is_same_v<Operands, Tensor> || ...) &&
    ((std::is_same_v<Operands, Tensor> || std::is_convertible_v<Operands, Scalar>) && ...);

/// The same with one parameter for each operand, which may also be a scalar:
///   map([](Scalar x, Scalar slope) { return select(x < 0, x * slope, x); }, input, 0.01)
template <typename Function, typename... Operands>
  requires SomeTensor<Operands...>
Tensor map(Function function, const Operands &...operands) {
  llvm::SmallVector<Shape, 3> shapes;
  (detail::addShape(shapes, operands), ...);
  Shape shape = broadcastShapes(shapes);
  return generate(shape, [&](const Index &i) -> Scalar {
    // Braces fix the order of evaluation, and with it the generated code.
    return std::apply(function, std::array{detail::elementOf(operands, i, shape)...});
  });
}

#define PLIANT_LIFT(name)                                                                          \
  template <typename... Operands>                                                                  \
    requires SomeTensor<Operands...>                                                               \
  Tensor name(const Operands &...operands) {                                                       \
    return map([](auto... x) { return name(x...); }, operands...);                                 \
  }
#define PLIANT_LIFT_OPERATOR(symbol)                                                               \
  template <typename A, typename B>                                                                \
    requires SomeTensor<A, B>                                                                      \
  Tensor operator symbol(const A &a, const B &b) {                                                 \
    return map([](Scalar x, Scalar y) { return x symbol y; }, a, b);                               \
  }
// Any other function of Scalar.h lifts in place: map([](Scalar v) { return asinh(v); }, x).
// clang-format off
PLIANT_LIFT_OPERATOR(+) PLIANT_LIFT_OPERATOR(-) PLIANT_LIFT_OPERATOR(*) PLIANT_LIFT_OPERATOR(/)
PLIANT_LIFT_OPERATOR(<) PLIANT_LIFT_OPERATOR(<=) PLIANT_LIFT_OPERATOR(>) PLIANT_LIFT_OPERATOR(>=)
PLIANT_LIFT_OPERATOR(&) PLIANT_LIFT_OPERATOR(|)
PLIANT_LIFT(select) PLIANT_LIFT(equal) PLIANT_LIFT(notEqual) PLIANT_LIFT(min) PLIANT_LIFT(max)
PLIANT_LIFT(clamp) PLIANT_LIFT(abs) PLIANT_LIFT(sqrt) PLIANT_LIFT(rsqrt) PLIANT_LIFT(exp)
PLIANT_LIFT(log) PLIANT_LIFT(tanh) PLIANT_LIFT(sigmoid)
// clang-format on
#undef PLIANT_LIFT
#undef PLIANT_LIFT_OPERATOR

                        Tensor operator-(const Tensor &x);
Tensor cast(const Tensor &x, DType dtype);
/// Widens smaller floats, so that a formula's intermediate tensors are not rounded to them.
Tensor atLeastF32(const Tensor &x);

} // namespace pliant
