//===- ComplexOps.cpp - Complex numbers and Fourier transforms ------------===//
// Complex tensors can be made, taken apart, rearranged, combined arithmetically,
// summed, multiplied as matrices and transformed.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Fourier.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace pliant::torch {

/// Whether `value` is, or is a list that holds, a complex tensor.
static bool holdsComplex(const Value &value) {
  return value.is<Array>() || (value.is<Values>() && llvm::any_of(value.items(), holdsComplex));
}

//===----------------------------------------------------------------------===//
// Ops of the table, on complex operands
//===----------------------------------------------------------------------===//

/// One part of each complex tensor in `value`. A real tensor beside them has zeros for its other.
static Value partOf(const Value &value, Tensor Array::*part) {
  if (value.is<Values>())
    return Value::listOf(
        llvm::map_to_vector(value.items(), [&](const Value &item) { return partOf(item, part); }));
  Array z = value.array();
  return (z.*part).exists() ? z.*part : zeros(z.shape(), z.real.dtype());
}

static Value fromParts(const Value &real, const Value &imaginary) {
  if (!real.is<Values>())
    return real.is<Tensor>() ? Array(real.tensor(), imaginary.tensor()) : real;
  Values items;
  for (auto [x, y] : llvm::zip_equal(real.items(), imaginary.items()))
    items.push_back(fromParts(x, y));
  return Value::listOf(items);
}

/// For an op that is linear in its first argument.
static Import partByPart(const Import &import) {
  return [=](Call &call) {
    auto on = [&](Tensor Array::*part) {
      Call onPart = call.on(partOf(call.value(0), part));
      return Value::listOf(import(onPart).values);
    };
    Value real = on(&Array::real);
    return fromParts(real, on(&Array::imaginary)).items();
  };
}

/// For an op that writes its second argument into its first.
static Import pairByPair(const Import &import) {
  return [=](Call &call) {
    auto on = [&](Tensor Array::*part) {
      Call onPart = call.on(partOf(call.value(0), part)).on(partOf(call.value(1), part), 1);
      return import(onPart).values.front().tensor();
    };
    Tensor real = on(&Array::real);
    return Array(real, call.value(0).is<Array>() ? on(&Array::imaginary) : Tensor());
  };
}

static Import multiplyComplex(const Import &import) {
  return [=](Call &call) {
    return bilinear(call.array(0), call.array(1), [&](const Tensor &a, const Tensor &b) {
      Call onParts = call.on(a).on(b, 1);
      return import(onParts).values.front().tensor();
    });
  };
}

/// `where(condition, a, b)`. A number is real.
static Import chooseComplex(const Import &import) {
  return [=](Call &call) {
    auto on = [&](Tensor Array::*part) {
      auto side = [&](size_t index) {
        if (!call.value(index).is<Scalar>())
          return partOf(call.value(index), part);
        return part == &Array::real ? call.value(index) : Value(Size(0));
      };
      Call onPart = call.on(side(1), 1).on(side(2), 2);
      return import(onPart).values.front().tensor();
    };
    Tensor real = on(&Array::real);
    return Array(real, on(&Array::imaginary));
  };
}

/// Applies `function` to the first `count` arguments, broadcast and promoted together.
static Import onNumbers(size_t count,
                        const std::function<Number(llvm::ArrayRef<Number>, Call &)> &function) {
  return [=](Call &call) {
    Values operands, realParts;
    for (const Value &operand : call.values().take_front(count)) {
      operands.push_back(operand);
      realParts.push_back(operand.is<Array>() ? operand.as<Array>()->real : operand);
    }
    if (operands.size() != count)
      invalid("it needs {0} operands", count);
    DType dtype = resultType(realParts);
    std::vector<Array> arrays;
    for (const Value &operand : operands)
      arrays.push_back(operand.is<Array>()
                           ? operand.array().each([&](const Tensor &x) { return cast(x, dtype); })
                           : asTensor(operand, dtype));
    Shape shape = broadcastShapes(llvm::map_to_vector(arrays, std::mem_fn(&Array::shape)));
    for (Array &z : arrays)
      z = z.each([&](const Tensor &x) { return broadcastTo(x, shape); });
    return Value(generateNumbers(shape, [&](const Index &i) {
      return function(llvm::map_to_vector(arrays, [&](const Array &z) { return z.at(i); }), call);
    }));
  };
}

static Import onNumber(Number (*function)(const Number &)) {
  return onNumbers(1, [=](llvm::ArrayRef<Number> z, Call &) { return function(z[0]); });
}

static Number reciprocal(const Number &z) { return Number(Scalar::integer(1, z.real.dtype())) / z; }

static Number scaled(const Number &z, Call &call) {
  return call.number(2).knownFloat() == 1.0 ? z : z * cast(call.number(2), z.real.dtype());
}

static Value convertTo(Call &call) {
  Array z = call.array(0);
  return call.has(1) ? cast(z, call.dtypeOrComplex(1)) : z;
}

static Import onMagnitudes(const Import &import) {
  return [=](Call &call) {
    Call real = call.on(onNumber(abs)(call).values.front());
    return import(real);
  };
}

/// The value that fills, which is argument 2, is real.
static Import fillComplex(const Import &import) {
  return [=](Call &call) {
    Call real = call.on(partOf(call.value(0), &Array::real));
    Call imaginary = call.on(partOf(call.value(0), &Array::imaginary)).on(Size(0), 2);
    Value filled = import(real).values.front();
    return fromParts(filled, import(imaginary).values.front());
  };
}

static Results onComplex(llvm::StringRef name, const Op &op, Call &call) {
  using Z = llvm::ArrayRef<Number>;
  Import import =
      llvm::StringSwitch<Import>(name.split('.').second.split('.').first)
          .Case("add", onNumbers(2, [](Z z, Call &use) { return z[0] + scaled(z[1], use); }))
          .Case("sub", onNumbers(2, [](Z z, Call &use) { return z[0] - scaled(z[1], use); }))
          .Case("mul", onNumbers(2, [](Z z, Call &) { return z[0] * z[1]; }))
          .Case("div", onNumbers(2, [](Z z, Call &) { return z[0] / z[1]; }))
          .Case("abs", onNumber(abs))
          .Case("exp", onNumber(exp))
          .Case("rsub", onNumbers(2, [](Z z, Call &use) { return z[1] - scaled(z[0], use); }))
          .Case("pow", onNumbers(2, [](Z z, Call &) { return pow(z[0], z[1]); }))
          .Case("eq", onNumbers(2, [](Z z, Call &) { return Number(equal(z[0], z[1])); }))
          .Case("ne", onNumbers(2, [](Z z, Call &) { return Number(~equal(z[0], z[1])); }))
          .Case("reciprocal", onNumbers(1, [](Z z, Call &) { return reciprocal(z[0]); }))
          .Case("sgn", onNumber(sign))
          .Case("sqrt", onNumber(sqrt))
          .Case("log", onNumber(log))
          .Case("sin", onNumber(sin))
          .Case("cos", onNumber(cos))
          .Case("tanh", onNumber(tanh))
          .Case("where", chooseComplex(op.import))
          .Cases({"matmul", "mm", "bmm", "mv", "dot"}, multiplyComplex(op.import))
          .Cases({"sum", "mean", "cumsum", "roll", "tril", "triu", "_neg_view", "resolve_conj",
                  "resolve_neg"},
                 partByPart(op.import))
          .Cases({"copy", "slice_scatter", "select_scatter"}, pairByPair(op.import))
          .Cases({"constant_pad_nd", "masked_fill"}, fillComplex(op.import))
          .Case("linalg_vector_norm", onMagnitudes(op.import))
          .Case("isnan", onNumbers(1, [](Z z, Call &) { return Number(~equal(z[0], z[0])); }))
          .Cases({"neg",
                  "clone",
                  "lift_fresh_copy",
                  "cat",
                  "stack",
                  "flip",
                  "repeat",
                  "index",
                  "index_select",
                  "gather",
                  "size",
                  "sym_size",
                  "dim",
                  "numel",
                  "sym_numel",
                  "_assert_tensor_metadata",
                  "reshape",
                  "flatten",
                  "contiguous",
                  "split",
                  "split_with_sizes",
                  "chunk",
                  "unbind"},
                 partByPart(op.import))
          .Default(op.aliasing == Aliasing::View ? partByPart(op.import) : op.import);
  return import(call);
}

/// For an op that makes a tensor of real numbers: which argument is its dtype.
static std::optional<size_t> createdDTypeAt(llvm::StringRef name) {
  return llvm::StringSwitch<std::optional<size_t>>(name.split('.').second.split('.').first)
      .Cases({"zeros", "ones", "empty", "zeros_like", "ones_like", "empty_like", "scalar_tensor"},
             1)
      .Cases({"new_zeros", "new_ones", "new_empty", "full", "full_like"}, 2)
      .Case("new_full", 3)
      .Default(std::nullopt);
}

static Array createComplex(const Op &op, Call &call, size_t dtypeAt) {
  DType dtype = call.has(dtypeAt) ? call.dtypeOrComplex(dtypeAt) : call.array(0).dtype();
  Call real = call.on(Size(codeOf(pliant::partOf(dtype))), dtypeAt);
  Call onPart = real.on(call.value(0).is<Array>() ? call.array(0).real : call.value(0));
  return cast(op.import(onPart).values.front().array(), dtype);
}

Results importCall(llvm::StringRef name, const Op &op, Call &call) {
  if (std::optional<size_t> at = createdDTypeAt(name))
    if (call.value(0).is<Array>() || (call.has(*at) && isComplex(call.dtypeOrComplex(*at))))
      return createComplex(op, call, *at);
  if (llvm::is_contained(
          {"aten._to_copy", "aten.to.dtype", "aten.to.dtype_layout", "prims.convert_element_type"},
          name))
    if (holdsComplex(call.value(0)) || (call.has(1) && isComplex(call.dtypeOrComplex(1))))
      return convertTo(call);
  if (op.aliasing == Aliasing::Items || llvm::none_of(call.values(), holdsComplex))
    return op.import(call);
  return onComplex(name, op, call);
}

//===----------------------------------------------------------------------===//
// Fourier transforms
//===----------------------------------------------------------------------===//

/// Argument 2 says whether a transform of `count` points is divided by 1, by its root or by
/// itself. The builder's inverse has divided already.
static Value normalized(const Array &x, Call &call, const Size &count, Direction direction) {
  auto exponent = call.choice<double>(2, {{"none", 0}, {"by_root_n", -0.5}, {"by_n", -1}});
  exponent += direction == Direction::Inverse;
  Scalar factor = cast(pow(cast(count, DType::F64), exponent), x.real.dtype());
  return x.each([&](const Tensor &part) { return exponent == 0 ? part : part * factor; });
}

static Array transformAll(Array x, llvm::ArrayRef<int64_t> axes, Direction direction) {
  for (int64_t axis : axes)
    x = fourier(x, axis, x.real.dim(axis), direction);
  return x;
}

static Size pointsOf(const Tensor &x, llvm::ArrayRef<int64_t> axes) {
  if (axes.empty())
    invalid("a transform needs an axis");
  return product(llvm::map_to_vector(axes, [&](int64_t axis) { return x.dim(axis); }));
}

static Value complexToComplex(Call &call) {
  auto [real, imaginary] = call.array(0);
  Axes axes = call.integers(1);
  Direction direction = call.flag(3) ? Direction::Forward : Direction::Inverse;
  Size count = axes.empty() ? 1 : pointsOf(real, axes);
  return normalized(transformAll({real, imaginary}, axes, direction), call, count, direction);
}

static Value realToComplex(Call &call) {
  Tensor x = call.tensor(0);
  Axes axes = call.integers(1);
  Size count = pointsOf(x, axes);
  Array half{x};
  if (call.flag(3)) {
    int64_t last = axes.pop_back_val();
    half = realFourier(x, last, x.dim(last));
  }
  return normalized(transformAll(half, axes, Direction::Forward), call, count, Direction::Forward);
}

static Value complexToReal(Call &call) {
  auto [real, imaginary] = call.array(0);
  Axes axes = call.integers(1);
  pointsOf(real, axes);
  Array half =
      transformAll({real, imaginary}, llvm::ArrayRef(axes).drop_back(), Direction::Inverse);
  Tensor x = inverseRealFourier(half, axes.back(), call.count(3));
  return normalized({x}, call, pointsOf(x, axes), Direction::Inverse);
}

Ops complexOps() {
  auto pair = [](const Tensor &real, const Tensor &imaginary) {
    Shape shape = broadcastShapes({real.shape(), imaginary.shape()});
    return Value(Array(broadcastTo(real, shape), broadcastTo(castLike(imaginary, real), shape)));
  };
  return {
      {"view_as_complex",
       [](Call &call) {
         Tensor x = requireFloats(call.tensor(0), "the input");
         requireEqual(x.dim(-1), 2, "the last size must be 2, but is {0}");
         return Value(deinterleave(x));
       }},
      {"view_as_real",
       [](Call &call) {
         return interleave({partOf(call.value(0), &Array::real).tensor(),
                            partOf(call.value(0), &Array::imaginary).tensor()});
       }},
      {"complex", [=](Call &call) { return pair(call.tensor(0), call.tensor(1)); }},
      {"polar",
       [=](Call &call) {
         Tensor radius = call.tensor(0), angle = call.tensor(1);
         return pair(radius * map([](Scalar x) { return cos(x); }, angle),
                     radius * map([](Scalar x) { return sin(x); }, angle));
       }},
      {"real", [](Call &call) { return partOf(call.value(0), &Array::real); }},
      {"imag", [](Call &call) { return partOf(call.value(0), &Array::imaginary); }},
      {"_conj _conj_physical", onNumber(conjugate)},
      {"angle", onNumbers(1,
                          [](llvm::ArrayRef<Number> z, Call &) {
                            Scalar real = cast(z[0].real, floatFor(z[0].real.dtype()));
                            return Number(z[0].isComplex() ? atan2(z[0].imaginary, real)
                                                           : atan2(0, real + 0));
                          })},
      {"_fft_c2c", complexToComplex},
      {"_fft_r2c", realToComplex},
      {"_fft_c2r", complexToReal},
  };
}

} // namespace pliant::torch
