//===- SignalOps.cpp - Fourier transforms, windows and filter banks -------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Fourier.h"
#include "compiler/builder/ops/RunTimeAxes.h"
#include "compiler/import/onnx/OpTable.h"

#include <numbers>

namespace pliant::onnx {

/// The last axis holds a real number, or a real and an imaginary part.
static Array partsOf(const Tensor &x) {
  Size parts = x.dim(-1);
  check(equal(parts, 1) | equal(parts, 2), "the last size must be 1 or 2, but is {0}", {parts});
  Tensor real = pick(x, -1, 0);
  if (parts == 1)
    return {real, {}};
  return {real, generate(real.shape(),
                         [&](const Index &i) { return x.atIf(parts > 1, joined({i, Size(1)})); })};
}

static Tensor transform(const Tensor &x, int64_t axis, const Size &length, Direction direction,
                        bool oneSided) {
  Array signal = partsOf(x);
  check(length > 0, "a transform cannot have length {0}", {length});
  if (oneSided && direction == Direction::Inverse)
    return castLike(unsqueeze(inverseRealFourier(signal, axis, length), {-1}), x);
  if (oneSided)
    check(equal(x.dim(-1), 1), "a one-sided transform needs a real signal");
  Array y =
      oneSided ? realFourier(signal.real, axis, length) : fourier(signal, axis, length, direction);
  return castLike(stack({y.real, y.imaginary}, -1), x);
}

static Tensor dft(Node &node) {
  Direction direction = node.flag("inverse") ? Direction::Inverse : Direction::Forward;
  bool oneSided = node.flag("onesided");
  Size axis = node.has(2) ? node.size(2) : node.attr("axis", node.opset() >= 20 ? -2 : 1);
  auto along = [&](const Tensor &x, int64_t known) {
    Size length =
        oneSided && direction == Direction::Inverse ? 2 * (x.dim(known) - 1) : x.dim(known);
    return transform(x, known, node.has(1) ? node.count(1) : length, direction, oneSided);
  };
  return alongAxis(node.input(0, MinRank{2}), axis, along, /*untouched=*/1);
}

static Tensor stft(Node &node) {
  // PyTorch exports a real signal without its last axis.
  Tensor given = node.input(0);
  Tensor x =
      atLeastF32(requireRank(given.rank() == 2 ? unsqueeze(given, {2}) : given, 3, "the signal"));
  Size step = node.count(1), length = node.has(2) ? node.input(2, Rank{1}).dim(0) : x.dim(1);
  if (node.has(3))
    length = node.count(3);
  check(step > 0, "the step between frames cannot be {0}", {step});
  check(length <= x.dim(1), "a frame has {0} samples, but the signal only {1}", {length, x.dim(1)});
  Tensor window = node.has(2) ? castLike(requireShape(node.input(2), {length}, "the window"), x)
                              : full({length}, Scalar::integer(1, x.dtype()));
  Size count = max(floorDiv(x.dim(1) - length, step) + 1, 0);
  Tensor frames = generate({x.dim(0), count, window.dim(0), x.dim(2)}, [&](const Index &i) {
    Scalar sample = x.at({i[0], i[1] * step + i[2], i[3]});
    return sample * window.at({i[2]});
  });
  return castLike(
      transform(frames, 2, window.dim(0), Direction::Forward, node.flag("onesided", true)), given);
}

/// `terms[0] + terms[1] cos(x) + terms[2] cos(2 x) + ...` over one period, in f32 as the
/// specification's own functions are.
static Tensor cosineWindow(Node &node, const Floats &terms) {
  Size size = node.count(0);
  DType dtype = node.dtype("output_datatype", DType::F32);
  Scalar increment =
      2 * std::numbers::pi / cast(node.flag("periodic", true) ? size : size - 1, DType::F32);
  return generate({size}, [&](const Index &i) {
    Scalar angle = cast(i[0], DType::F32) * increment, total = terms[0];
    for (size_t harmonic = 1; harmonic < terms.size(); ++harmonic)
      total = total + terms[harmonic] * cos(angle * harmonic);
    return cast(total, dtype);
  });
}

static Tensor hammingWindow(Node &node) {
  if (node.opset() < 29)
    return cosineWindow(node, {25.0 / 46, -21.0 / 46});
  return cosineWindow(node, {node.attr("alpha", 0.54), -node.attr("beta", 0.46)});
}

/// Triangles between frequency bins that are evenly spaced on the mel scale.
static Tensor melWeightMatrix(Node &node) {
  constexpr double kMelCorner = 700;
  Size bands = node.count(0), length = node.count(1);
  auto real = [&](size_t input) { return cast(node.input(input).item(), DType::F64); };
  Scalar rate = real(2), lowest = log1p(real(3) / kMelCorner),
         highest = log1p(real(4) / kMelCorner);
  Tensor edges = generate({bands + 2}, [&](const Index &i) {
    Scalar step = (highest - lowest) / cast(bands + 2, DType::F64);
    Scalar hertz = kMelCorner * expm1(lowest + cast(i[0], DType::F64) * step);
    return floor(hertz * cast(length + 1, DType::F64) / rate);
  });
  DType dtype = node.dtype("output_datatype", DType::F32);
  return generate({floorDiv(length, 2) + 1, bands}, [&](const Index &i) {
    Scalar bin = cast(i[0], DType::F64);
    Scalar left = edges.at({i[1]}), peak = edges.at({i[1] + 1}), right = edges.at({i[1] + 2});
    Scalar foot = select(bin < peak, left, right);
    Scalar slope = select((bin > left) & (bin < right), (bin - foot) / (peak - foot), 0);
    return cast(select(equal(bin, peak), 1, slope), dtype);
  });
}

Ops signalOps() {
  return {
      {"DFT", SinceOpset{17}, dft},
      {"STFT", SinceOpset{17}, stft},
      {"HannWindow", SinceOpset{17}, [](Node &node) { return cosineWindow(node, {0.5, -0.5}); }},
      {"HammingWindow", SinceOpset{17}, hammingWindow},
      {"BlackmanWindow", SinceOpset{17},
       [](Node &node) { return cosineWindow(node, {0.42, -0.5, 0.08}); }},
      {"MelWeightMatrix", SinceOpset{17}, melWeightMatrix},
  };
}

} // namespace pliant::onnx
