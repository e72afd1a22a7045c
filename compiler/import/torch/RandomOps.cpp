//===- RandomOps.cpp - Random numbers and dropout -------------------------===//
// The distributions are PyTorch's, and the streams are not. Generators are left
// aside.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Random.h"
#include "compiler/builder/ops/Sorting.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"

namespace pliant::torch {

using Distribution = Tensor (*)(llvm::ArrayRef<Size>, DType, Scalar key);

/// `rand(size, dtype)` and `rand_like(self, dtype)`.
static Import standard(Distribution draw) {
  return [=](Call &call) {
    const auto *self = call.value(0).as<Tensor>();
    return draw(self ? self->shape() : call.shape(0),
                call.dtype(1, self ? self->dtype() : DType::F32), freshKey());
  };
}

/// `uniform(self, from, to)`, `normal(self, mean, std)`, and the same with a shape for `self` and a
/// dtype last.
static Import stretched(Distribution draw) {
  return [=](Call &call) {
    const auto *self = call.value(0).as<Tensor>();
    DType dtype = self ? self->dtype() : call.dtype(3);
    Scalar offset = asFactor(call.number(1), dtype), scale = asFactor(call.number(2), dtype);
    return draw(self ? self->shape() : call.shape(0), dtype, freshKey()) *
               (draw == randomUniform ? scale - offset : scale) +
           offset;
  };
}

static Tensor fractions(const Shape &shape) { return randomUniform(shape, DType::F64, freshKey()); }

static Tensor integers(const Size &low, const Size &high, const Shape &shape, DType dtype) {
  check(low < Scalar(high), "there is no integer from {0} up to {1}", {low, high});
  Tensor steps = cast(fractions(shape) * cast(high - low, DType::F64), DType::I64);
  return cast(min(steps + Scalar(low), Scalar(high - 1)), dtype);
}

/// `randint([low,] high, size, dtype)`.
static Import integersOfSize(size_t highAt) {
  return [=](Call &call) {
    return integers(highAt > 0 ? call.size(0) : 0, call.size(highAt), call.shape(highAt + 1),
                    call.dtype(highAt + 2, DType::I64));
  };
}

/// `randint_like(self, [low,] high, dtype)`.
static Import integersLike(size_t highAt) {
  return [=](Call &call) {
    return integers(highAt > 1 ? call.size(1) : 0, call.size(highAt), call.tensor(0).shape(),
                    call.dtype(highAt + 1, call.tensor(0).dtype()));
  };
}

static Tensor permutation(Call &call) {
  Tensor order = sort(fractions(call.shape(0)), 0, Extremum::Smallest).positions;
  return cast(order, call.dtype(1, DType::I64));
}

static Tensor bernoulli(Call &call) {
  Tensor x = call.tensor(0);
  return castLike(fractions(x.shape()) < asTensor(call.value(call.has(1)), DType::F64), x);
}

/// Without replacement, the classes race with exponential times, and the first ones are drawn.
static Tensor multinomial(Call &call) {
  Tensor weights = requireFloats(requireMinRank(call.tensor(0), 1, "the weights"), "the weights");
  if (!call.flag(2)) {
    Tensor speeds = cast(weights, DType::F64) / -log(fractions(weights.shape()));
    return topK(speeds, -1, call.size(1), Extremum::Largest).positions;
  }
  Shape rows = firstOf(weights.shape(), weights.rank() - 1);
  Tensor logits = reshape(log(atLeastF32(weights)), {product(rows), weights.dim(-1)});
  Size count = call.count(1);
  return reshape(randomCategories(logits, count, freshKey()), joined({rows, count}));
}

static Tensors dropout(Call &call) {
  return dropout(call.tensor(0), call.has(2) && !call.flag(2) ? 0 : call.real(1));
}

Ops randomOps() {
  return {
      {"rand rand_like", standard(randomUniform)},
      {"randn randn_like", standard(randomNormal)},
      {"uniform prims.uniform", stretched(randomUniform)},
      {"normal_functional prims.normal", stretched(randomNormal)},
      {"randint", integersOfSize(0)},
      {"randint.low", integersOfSize(1)},
      {"randint_like", integersLike(1)},
      {"randint_like.low_dtype", integersLike(2)},
      {"randperm", permutation},
      {"bernoulli bernoulli.p bernoulli.Tensor", bernoulli},
      {"multinomial", multinomial},
      {"native_dropout", dropout},
      {"dropout", dropout, Aliasing::Unknown},
  };
}

} // namespace pliant::torch
