//===- Random.cpp - Random numbers ----------------------------------------===//
#include "compiler/builder/ops/Random.h"

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/Reductions.h"

#include <cmath>
#include <numbers>

namespace pliant {

static Scalar bitsOf(uint64_t value) {
  return Scalar::integer(static_cast<int64_t>(value), DType::U64);
}

/// Number `position` of the SplitMix64 sequence that starts from `key`.
static Scalar splitMix(Scalar key, Scalar position) {
  Scalar z = key + (cast(position, DType::U64) + 1) * bitsOf(0x9e3779b97f4a7c15);
  z = (z ^ (z >> 30)) * bitsOf(0xbf58476d1ce4e5b9);
  z = (z ^ (z >> 27)) * bitsOf(0x94d049bb133111eb);
  return z ^ (z >> 31);
}

static Scalar nonce(bool repeatable) {
  Builder &builder = Builder::current();
  return {builder.create<ir::NonceOp>(builder.ops.getI64Type(), repeatable), DType::U64};
}

Scalar freshKey() { return nonce(/*repeatable=*/false); }
Scalar keyFromSeed(uint64_t seed) { return splitMix(bitsOf(seed), nonce(/*repeatable=*/true)); }

/// As many of the top bits as `dtype` holds exactly, as a fraction.
static Scalar fractionOf(Scalar bits, DType dtype) {
  static const std::map<DType, int> kPrecisions{
      {DType::BF16, 8}, {DType::F16, 11}, {DType::F32, 24}, {DType::F64, 53}};
  if (!kPrecisions.contains(dtype))
    invalid("cannot draw random numbers of type {0}", nameOf(dtype));
  int precision = kPrecisions.at(dtype);
  Scalar top = cast(bits >> (64 - precision), dtype == DType::F64 ? DType::I64 : DType::I32);
  return cast(top, dtype) * std::ldexp(1.0, -precision);
}

Tensor randomUniform(llvm::ArrayRef<Size> shape, DType dtype, Scalar key) {
  return generate(
      shape, [&](const Index &i) { return fractionOf(splitMix(key, flatten(i, shape)), dtype); });
}

/// Box and Muller's transform.
Tensor randomNormal(llvm::ArrayRef<Size> shape, DType dtype, Scalar key) {
  return generate(shape, [&](const Index &i) {
    auto uniform = [&](int which) {
      return fractionOf(splitMix(key, 2 * flatten(i, shape) + which), atLeastF32(dtype));
    };
    Scalar radius = sqrt(-2 * log(1 - uniform(0)));
    return cast(radius * cos(2 * std::numbers::pi * uniform(1)), dtype);
  });
}

/// With Gumbel noise added, each class is the largest as often as its probability says.
Tensor randomCategories(const Tensor &logits, const Size &count, Scalar key) {
  requireFloats(requireRank(logits, 2, "the input"), "the input");
  Shape shape{logits.dim(0), requireSize(count, "cannot draw {0} samples"), logits.dim(1)};
  Tensor uniform = randomUniform(shape, DType::F64, key);
  Tensor noisy = generate(shape, [&](const Index &i) {
    Scalar noise = -log(-log(uniform.at(i)));
    return cast(logits.at({i[0], i[2]}), DType::F64) + noise;
  });
  return argExtremum(noisy, 2, Extremum::Largest, Tie::First, DropDims);
}

Tensors dropout(const Tensor &x, Scalar ratio, llvm::function_ref<Scalar()> key) {
  if (ratio.knownFloat() == 0.0)
    return {x, full(x.shape(), true)};
  DType wide = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  Tensor kept = randomUniform(x.shape(), wide, key()) >= cast(ratio, wide);
  Scalar scale = cast(select(ratio < 1, 1 / (1 - ratio), 0), wide);
  return {castLike(cast(x, wide) * cast(kept, wide) * scale, x), kept};
}

} // namespace pliant
