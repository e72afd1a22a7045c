//===- NormOps.cpp - Normalizations ---------------------------------------===//
// The "native" forms also return the mean and the reciprocal of the deviation.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/import/torch/OpTable.h"

namespace pliant::torch {

/// The last axes of the input, which must have the sizes of argument 1.
static Axes trailingAxes(Call &call) {
  Sizes sizes = call.sizes(1);
  Tensor x = requireMinRank(call.tensor(0), std::ssize(sizes), "the input");
  int64_t first = x.rank() - std::ssize(sizes);
  requireShape(x, joined({firstOf(x.shape(), first), sizes}), "the input");
  return axesFrom(first, x);
}

static Tensor trailing(Call &call, size_t index, const Tensor &y) {
  return castLike(requireShape(call.tensor(index), call.sizes(1), "a parameter"), y);
}

/// Scales and shifts `y` by the optional arguments from `first` on, and rounds it once.
static Tensor perChannelAffine(Tensor y, Call &call, size_t first) {
  if (call.has(first))
    y = y * perChannel(call.tensor(first), y, "the weight");
  if (call.has(first + 1))
    y = y + perChannel(call.tensor(first + 1), y, "the bias");
  return castLike(y, call.tensor(0));
}

static Tensors layerNorm(Call &call) {
  Tensor x = call.tensor(0);
  Moments stats = moments(x, trailingAxes(call));
  Tensor y = standardize(x, stats, call.real(4));
  if (call.has(2))
    y = y * trailing(call, 2, y);
  if (call.has(3))
    y = y + trailing(call, 3, y);
  return {castLike(y, x), castLike(stats.mean, x),
          castLike(rsqrt(stats.variance + call.real(4)), x)};
}

static Tensor rmsNorm(Call &call) {
  Tensor x = call.tensor(0);
  double machineEpsilon = x.dtype() == DType::F64 ? std::numeric_limits<double>::epsilon()
                                                  : std::numeric_limits<float>::epsilon();
  Tensor y = rmsNormalize(x, trailingAxes(call), call.has(3) ? call.real(3) : machineEpsilon);
  return castLike(call.has(2) ? y * trailing(call, 2, y) : y, x);
}

static Tensor groupNorm(Call &call) {
  return perChannelAffine(standardizeGroups(call.tensor(0), call.integer(1), call.real(4)), call,
                          2);
}

/// `(input, weight, bias, N, C, HxW, group, eps)`
static Tensors nativeGroupNorm(Call &call) {
  Tensor x = call.tensor(0), y = standardizeGroups(x, call.integer(6), call.real(7));
  Size members = floorDiv(x.dim(1), call.size(6)) * product(after(x.shape(), 2));
  auto [center, variance] = moments(reshape(x, {x.dim(0), call.size(6), members}), {2});
  return {perChannelAffine(y, call, 1), castLike(squeeze(center, {2}), x),
          castLike(squeeze(rsqrt(variance + call.real(7)), {2}), x)};
}

/// By the statistics that arguments 3 and 4 hold.
static Tensors normalizeByRunning(Call &call, double epsilon) {
  Tensor x = atLeastF32(requireMinRank(call.tensor(0), 2, "the input"));
  Moments running{perChannel(call.tensor(3), x, "the running mean"),
                  perChannel(call.tensor(4), x, "the running variance")};
  Tensor nothing = zeros({0}, call.tensor(0).dtype());
  return {perChannelAffine(standardize(x, running, epsilon), call, 1), nothing, nothing};
}

/// By the batch's own statistics. The last result is the unbiased variance.
static Tensors normalizeByBatch(Call &call, double epsilon) {
  Tensor x = requireMinRank(call.tensor(0), 2, "the input");
  Axes axes = axesFrom(1, x);
  axes.front() = 0;
  Moments stats = moments(x, axes);
  Scalar count = cast(product(erased(x.shape(), 1)), stats.mean.dtype());
  auto perChannelOf = [&](const Tensor &kept) { return castLike(squeeze(kept, axes), x); };
  return {perChannelAffine(standardize(x, stats, epsilon), call, 1), perChannelOf(stats.mean),
          perChannelOf(rsqrt(stats.variance + epsilon)),
          perChannelOf(stats.variance * (count / (count - 1)))};
}

/// `(input, weight, bias, running_mean, running_var, training, momentum, eps)`. The last two
/// results are the new running statistics.
static Tensors functionalBatchNorm(Call &call) {
  Tensors results = (call.flag(5) ? normalizeByBatch : normalizeByRunning)(call, call.real(7));
  auto updated = [&](size_t index, size_t observed) {
    Tensor old = call.tensor(index);
    return call.flag(5) ? old + (castLike(results[observed], old) - old) * call.real(6) : old;
  };
  return {results[0], results[1], results[2], updated(3, 1), updated(4, 3)};
}

static Tensors batchNorm(Call &call) {
  if (call.flag(5) && call.has(3))
    unsupported("in training, this op writes to its running statistics; call eval() on the model");
  return (call.flag(5) ? normalizeByBatch : normalizeByRunning)(call, call.real(7));
}

Ops normOps() {
  return {
      {"layer_norm native_layer_norm", layerNorm},
      {"rms_norm", rmsNorm},
      {"group_norm", groupNorm},
      {"native_group_norm", nativeGroupNorm},
      {"batch_norm native_batch_norm _native_batch_norm_legit", batchNorm},
      {"_native_batch_norm_legit_functional", functionalBatchNorm},
      {"_native_batch_norm_legit_no_training",
       [](Call &call) { return normalizeByRunning(call, call.real(6)); }},
      {"_native_batch_norm_legit.no_stats",
       [](Call &call) { return normalizeByBatch(call, call.real(5)); }},
  };
}

} // namespace pliant::torch
