//===- CalibrationOps.cpp - Scales and zero points that fit a tensor ------===//
// Each step is a tensor of its own, so that 16-bit floats are rounded where
// eager PyTorch rounds them.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"
#include "compiler/import/torch/QuantizationOps.h"

#include <cmath>

namespace pliant::torch {

using enum DType;

namespace {

/// The range of codes, which must be known now.
struct Bounds {
  Bounds(double lowest, double highest) : lowest(lowest), highest(highest) {}
  explicit Bounds(const CodeRange &range) : Bounds(known(range.lowest), known(range.highest)) {}

  static double known(Scalar bound) {
    if (std::optional<double> value = bound.knownFloat())
      return *value;
    unsupported("quant_min and quant_max must be known at compile time");
  }

  double lowest, highest;
};

enum class Mapping : uint8_t { Asymmetric, Symmetric, SymmetricWithoutClipping };

} // namespace

static Tensor rounded(const Tensor &x) {
  return map([](Scalar element) { return roundEven(element); }, x);
}

static Tensor scaleFor(const Interval &values, const Bounds &codes, Mapping mapping) {
  const double steps = codes.highest - codes.lowest;
  switch (mapping) {
  case Mapping::Asymmetric:
    return (values.high - values.low) / steps;
  case Mapping::Symmetric:
    return max(-values.low, values.high) / (steps / 2);
  case Mapping::SymmetricWithoutClipping:
    const Tensor below = values.low / codes.lowest, above = values.high / codes.highest;
    return select(below > above, below, above);
  }
  llvm_unreachable("unknown mapping");
}

/// The zero point that gives the low end of `values` the lowest code.
static Tensor zeroFor(const Interval &values, const Tensor &scale, const Bounds &codes) {
  return clamp(codes.lowest - rounded(castLike(values.low, scale) / scale), codes.lowest,
               codes.highest);
}

static Tensor inputOf(const Call &call) { return requireFloats(call.tensor(0), "the input"); }

/// `(input, quant_min, quant_max, eps, dtype)`
static Import perTensor(Mapping mapping) {
  return [=](Call &call) {
    const Tensor x = inputOf(call);
    const CodeRange range = codeRangeOf(call, 4, 1);
    const Bounds codes(range);
    const Interval values = intervalsOfBlocks(x, x.shape());
    const Tensor scale = max(cast(scaleFor(values, codes, mapping), F32), call.real(3));
    const Tensor zero = mapping == Mapping::Asymmetric ? zeroFor(values, scale, codes)
                                                       : full({}, range.dtype == U8 ? 128 : 0);
    return Tensors{reshape(cast(scale, F64), {1}), reshape(cast(zero, I64), {1})};
  };
}

static Interval intervalsOfTokens(const Call &call) {
  const Tensor x = requireMinRank(inputOf(call), 1, "the input");
  return intervalsOfBlocks(x, replaced(Sizes(x.rank(), 1), x.rank() - 1, x.dim(-1)));
}

static Tensors perTokenSymmetric(Call &call) {
  constexpr double kLeastMagnitude = 1e-5;
  if (call.dtype(1) != I8)
    invalid("the codes must be i8, but are {0}", nameOf(call.dtype(1)));
  const Interval values = intervalsOfTokens(call);
  Tensor magnitude = max(-values.low, values.high);
  if (magnitude.dtype() == F16)
    magnitude = cast(magnitude, F32);
  const Tensor scale = max(magnitude, kLeastMagnitude) / INT8_MAX;
  return {scale, zeros(scale.shape(), scale.dtype())};
}

/// The zero point comes from the end of the interval that gives the smaller error.
static Tensors perTokenAsymmetric(Call &call) {
  const Bounds codes(INT8_MIN, INT8_MAX);
  const Interval values = intervalsOfTokens(call);
  const Tensor scale =
      max(scaleFor(values, codes, Mapping::Asymmetric), std::numeric_limits<float>::epsilon());
  const Tensor low = values.low / scale, high = values.high / scale;
  const Tensor zero = select((codes.lowest + low) + (codes.highest + high) > 0, codes.lowest - low,
                             codes.highest - high);
  return {cast(scale, F64), cast(rounded(clamp(zero, codes.lowest, codes.highest)), I64)};
}

static double smallestNormal(DType dtype) {
  if (dtype == F64)
    return std::numeric_limits<double>::min();
  return dtype == F16 ? 0x1p-14 : std::numeric_limits<float>::min();
}

/// `(input, mapping_type, block_size, target_dtype, quant_min, quant_max, eps, scale_dtype,
/// zero_point_dtype, keepdim)`
static Tensors perBlock(Call &call) {
  const Tensor x = inputOf(call);
  const auto mapping =
      call.choice<Mapping>(1, {{"ASYMMETRIC", Mapping::Asymmetric},
                               {"SYMMETRIC", Mapping::Symmetric},
                               {"SYMMETRIC_NO_CLIPPING_ERR", Mapping::SymmetricWithoutClipping}});
  Sizes block = call.sizes(2);
  // Where every block is one element, torchao names no axis to reduce, and so reduces all.
  if (llvm::all_of(block, [](const Size &length) { return length == 1; }))
    block = x.shape();
  const Bounds codes(codeRangeOf(call, 3, 4));
  const Interval values = intervalsOfBlocks(x, block);
  const Tensor scale =
      max(scaleFor(values, codes, mapping), call.has(6) ? call.real(6) : smallestNormal(x.dtype()));

  const bool isAsymmetric = mapping == Mapping::Asymmetric;
  const double middle = std::trunc((codes.lowest + codes.highest + 1) / 2);
  const Tensor zero = isAsymmetric ? zeroFor(values, scale, codes)
                                   : full(scale.shape(), Scalar::floating(middle, x.dtype()));
  Axes whole;
  for (int64_t axis = 0; axis < x.rank() && !call.flag(9); ++axis)
    if (block[axis] == x.dim(axis) && block[axis] != 1)
      whole.push_back(axis);
  return {squeeze(cast(scale, call.dtype(7, x.dtype())), whole),
          squeeze(convert(zero, call.dtype(8, isAsymmetric ? I32 : x.dtype())), whole)};
}

Ops calibrationOps() {
  return {
      {"quantized_decomposed.choose_qparams.tensor", perTensor(Mapping::Asymmetric)},
      {"quantized_decomposed.choose_qparams_symmetric.tensor", perTensor(Mapping::Symmetric)},
      {"quantized_decomposed.choose_qparams_per_token", perTokenSymmetric},
      {"quantized_decomposed.choose_qparams_per_token_asymmetric "
       "quantized_decomposed._choose_qparams_per_token_asymmetric_impl",
       perTokenAsymmetric},
      {"torchao.choose_qparams_affine", perBlock},
  };
}

} // namespace pliant::torch
