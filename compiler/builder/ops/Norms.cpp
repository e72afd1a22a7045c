//===- Norms.cpp - Normalizations and norms -------------------------------===//
#include "compiler/builder/ops/Norms.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"

namespace pliant {

Moments moments(const Tensor &x, llvm::ArrayRef<int64_t> axes) {
  Tensor wide = atLeastF32(requireFloats(x, "the input"));
  Tensor center = mean(wide, axes, KeepDims);
  Tensor centered = wide - center;
  return {center, mean(centered * centered, axes, KeepDims)};
}

Tensor standardize(const Tensor &x, const Moments &moments, double epsilon) {
  Tensor centered = atLeastF32(x) - moments.mean;
  return centered * rsqrt(moments.variance + epsilon);
}

Tensor standardizeBackward(const Tensor &gradient, const Tensor &unit,
                           llvm::ArrayRef<int64_t> axes) {
  Tensor centered = gradient - mean(gradient, axes, KeepDims);
  return centered - unit * mean(gradient * unit, axes, KeepDims);
}

Tensor standardizeGroups(const Tensor &x, int64_t groups, double epsilon) {
  Size channels = requireMinRank(x, 2, "the input").dim(1);
  if (groups < 1)
    invalid("cannot have {0} groups", groups);
  Size members = divideEvenly(channels, groups, "{0} channels do not divide into {1} groups");
  Shape shape = joined({{x.dim(0), groups, members}, after(x.shape(), 2)});
  Tensor grouped = reshape(x, shape);
  return reshape(standardize(grouped, moments(grouped, axesFrom(2, grouped)), epsilon), x.shape());
}

Tensor rmsNormalize(const Tensor &x, llvm::ArrayRef<int64_t> axes, double epsilon) {
  Tensor wide = atLeastF32(requireFloats(x, "the input"));
  return wide * rsqrt(mean(wide * wide, axes, KeepDims) + epsilon);
}

Tensor perChannel(const Tensor &values, const Tensor &x, const std::string &what) {
  Tensor vector = castLike(requireShape(values, {x.dim(1)}, what), x);
  return generate(replaced(Shape(x.rank(), 1), 1, x.dim(1)),
                  [&](const Index &i) { return vector.at({i[1]}); });
}

Scalar absPower(Scalar x, double p) {
  if (p == 2)
    return x * x;
  return p == 1 ? abs(x) : pow(abs(x), p);
}

Scalar root(Scalar x, double p) {
  if (p == 2)
    return sqrt(x);
  return p == 1 ? x : pow(x, 1 / p);
}

/// Integers are worked on as f64.
static Tensor asWideFloats(const Tensor &x) {
  return isFloat(x.dtype()) ? atLeastF32(x) : cast(x, DType::F64);
}

Tensor lpNorm(const Tensor &x, double p, llvm::ArrayRef<int64_t> axes, ReducedAxes keep) {
  if (p == 1)
    return sum(abs(x), axes, keep);
  Tensor total = sum(map([&](Scalar v) { return absPower(v, p); }, asWideFloats(x)), axes, keep);
  return castLike(map([&](Scalar v) { return root(v, p); }, total), x);
}

Tensor logSumExp(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep) {
  Tensor wide = asWideFloats(x);
  Tensor shift =
      map([](Scalar top) { return select(isFinite(top), top, 0); }, largest(wide, axes, KeepDims));
  Tensor result = castLike(log(sum(exp(wide - shift), axes, KeepDims)) + shift, x);
  return keep == KeepDims ? result : squeeze(result, axes);
}

} // namespace pliant
