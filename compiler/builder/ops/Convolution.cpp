//===- Convolution.cpp - Convolutions -------------------------------------===//
// The group is an axis of its own, on which both factors depend. That makes a
// grouped convolution a batch of matrix products.
//===----------------------------------------------------------------------===//
#include "compiler/builder/ops/Convolution.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Sampling.h"
#include "compiler/builder/ops/Slices.h"

namespace pliant {

/// `window` with the sizes of `weights`.
static Window windowOf(const Tensor &x, const Tensor &weights, llvm::ArrayRef<WindowAxis> window) {
  requireRank(x, std::ssize(window) + 2, "the input");
  requireRank(weights, x.rank(), "the weights");
  Window sized(window);
  for (auto [axis, size] : llvm::zip_equal(sized, after(weights.shape(), 2)))
    axis.size = size;
  return sized;
}

static Size perGroup(const Size &channels, const Size &groups) {
  check((groups >= 1) & (groups <= std::numeric_limits<int32_t>::max()), "cannot have {0} groups",
        {groups});
  return divideEvenly(channels, groups, "{0} channels do not divide into {1} groups");
}

static void requireChannels(const Tensor &x, const Size &expected) {
  requireEqual(x.dim(1), expected, "the input has {0} channels, but the weights expect {1}");
}

/// Drops the index of an axis of size 1, which shows that a formula does not depend on it.
static Size within(const Size &index, const Size &size) { return size == 1 ? 0 : index; }

/// `element` reads the input under one tap, given the window's [batch, channel, place...].
static Tensor convolveWith(const Tensor &x, const Tensor &weights, const Sliding &sliding,
                           const Size &groups, DType dtype,
                           llvm::function_ref<Scalar(const Index &, const Index &)> element) {
  Size inputs = weights.dim(1), outputs = perGroup(weights.dim(0), groups);
  requireChannels(x, inputs * groups);
  Shape places = after(sliding.shape(), 2);
  Tensor grouped = generate(joined({{x.dim(0), groups, outputs}, places}), [&](const Index &i) {
    Size group = within(i[1], groups), output = group * outputs + within(i[2], outputs);
    return sumOfProducts(after(weights.shape(), 1), x, weights, dtype, [&](const Index &k) {
      Size channel = group * inputs + within(k[0], inputs);
      Index tap;
      for (auto [position, size] : llvm::zip(after(k, 1), sliding.taps()))
        tap.push_back(within(position, size));
      return Factors{element(joined({{i[0], channel}, after(i, 3)}), tap),
                     weights.at(joined({output, k}))};
    });
  });
  return reshape(grouped, joined({{x.dim(0), weights.dim(0)}, places}));
}

/// `x` with zeros in the holes that `window` leaves between its elements. The window then has none.
static Tensor fillHoles(const Tensor &x, Window &window) {
  const Sizes none(x.rank(), 0);
  Sizes holes{0, 0};
  for (WindowAxis &axis : window)
    holes.push_back(std::exchange(axis.inputDilation, 1) - 1);
  return holes == none ? x : padInterior(x, none, none, holes, Scalar::integer(0, x.dtype()));
}

Tensor convolve(const Tensor &x, const Tensor &weights, llvm::ArrayRef<WindowAxis> window,
                const Size &groups, DType dtype) {
  Window sized = windowOf(x, weights, window);
  const Tensor input = isExported() ? fillHoles(x, sized) : x;
  Sliding sliding(input.shape(), sized);
  return convolveWith(input, weights, sliding, groups, dtype,
                      [&](const Index &place, const Index &tap) {
                        auto [index, valid] = sliding.source(place, tap);
                        return input.atIf(valid, index);
                      });
}

Tensor convolveDeformed(const Tensor &x, const Tensor &weights, const Tensor &offsets,
                        const Tensor &mask, llvm::ArrayRef<WindowAxis> window, int64_t groups,
                        int64_t offsetGroups, DType dtype) {
  Sliding sliding(x.shape(), windowOf(x, weights, window));
  Size sharing = perGroup(x.dim(1), offsetGroups), taps = product(sliding.taps());
  auto perPlace = [&](const Tensor &values, const Size &count, const std::string &what) {
    return atLeastF32(requireShape(values, replaced(sliding.shape(), 1, count), what));
  };
  Tensor moves = perPlace(offsets, taps * offsetGroups * window.size(), "the offsets");
  Tensor scales = mask.exists() ? perPlace(mask, taps * offsetGroups, "the mask") : mask;
  return convolveWith(
      x, weights, sliding, groups, dtype, [&](const Index &place, const Index &tap) {
        Size group = within(floorDiv(place[1], sharing), offsetGroups);
        Size entry = group * taps + flatten(tap, sliding.taps());
        Scalars coordinates;
        for (auto [axis, position] : llvm::enumerate(after(sliding.source(place, tap).index, 2))) {
          Scalar move = moves.at(replaced(place, 1, entry * window.size() + axis));
          coordinates.push_back(cast(position, move.dtype()) + move);
        }
        Scalar value = sampleLinear(x, firstOf(place, 2), coordinates);
        return scales.exists() ? value * scales.at(replaced(place, 1, entry)) : value;
      });
}

namespace {

/// One axis of a transposed convolution. With a stride of `s`, only every `s`th tap reaches a given
/// element of the result. So the elements are sorted into `s` phases, each with its own taps:
///
///   y[s q + phase] = sum over t of x[q - t] w[s t + phase]
///
/// Dilated taps fall into no such pattern, and make a single phase.
struct PhasedAxis {
  PhasedAxis(const WindowAxis &axis, const Size &inputLength)
      : phases(axis.dilation == 1 ? axis.stride : 1), low(axis.low) {
    length = requireSize((inputLength - 1) * axis.stride + axis.span() - axis.low - axis.high,
                         "the result would have a size of {0}");
    phase = {.size = ceilDiv(axis.size, phases),
             .stride = axis.dilation == 1 ? 1 : axis.stride,
             .dilation = axis.dilation,
             .low = floorDiv(low, phases)};
    steps = max(ceilDiv(length + mod(low, phases), phases), 0);
  }

  Size stepOf(const Size &element) const { return floorDiv(element + mod(low, phases), phases); }
  Size phaseOf(const Size &element) const { return mod(element + mod(low, phases), phases); }

  Size phases, low, length, steps;
  /// The window whose transpose gives one phase.
  WindowAxis phase;
};

} // namespace

/// A transposed convolution as other back ends know it: a plain one, with the window flipped, over
/// an input whose elements are a stride apart. The result has these `lengths`.
static Tensor convolveFlipped(const Tensor &x, const Tensor &weights, Window window,
                              llvm::ArrayRef<Size> lengths, const Size &groups, DType dtype) {
  for (WindowAxis &axis : window)
    axis.inputDilation = std::exchange(axis.stride, 1);
  const Tensor spaced = fillHoles(x, window);
  for (auto [axis, size, length] : llvm::zip_equal(window, after(spaced.shape(), 2), lengths)) {
    axis.high = length + axis.low - size;
    axis.low = axis.span() - 1 - axis.low;
  }
  const Size inputs = perGroup(weights.dim(0), groups), outputs = weights.dim(1);
  const Shape taps = after(weights.shape(), 2);
  const Tensor flipped = reverse(weights, axesFrom(2, weights));
  const Tensor swapped =
      moveAxis(reshape(flipped, joined({{groups, inputs, outputs}, taps})), 2, 1);
  return convolve(spaced, reshape(swapped, joined({{groups * outputs, inputs}, taps})), window,
                  groups, dtype);
}

Tensor convolveTransposed(const Tensor &x, const Tensor &weights, llvm::ArrayRef<WindowAxis> window,
                          const Size &groups, DType dtype) {
  Window sized = windowOf(x, weights, window);
  Sliding checked(x.shape(), sized);
  requireChannels(x, weights.dim(0));
  Size inputs = perGroup(weights.dim(0), groups), outputs = weights.dim(1);

  std::vector<PhasedAxis> axes;
  Shape lengths, steps, phases, terms{inputs};
  for (auto [given, inputLength] : llvm::zip_equal(sized, after(x.shape(), 2))) {
    const PhasedAxis &axis = axes.emplace_back(given, inputLength);
    lengths.push_back(axis.length);
    steps.push_back(axis.steps);
    phases.push_back(axis.phases);
    terms.push_back(axis.phase.size);
  }
  if (isExported())
    return convolveFlipped(x, weights, sized, lengths, groups, dtype);

  Shape shape = joined({{x.dim(0), groups}, steps, phases, outputs});
  Tensor phased = generate(shape, [&](const Index &i) {
    return sumOfProducts(terms, x, weights, dtype, [&](const Index &k) {
      Size channel = within(i[1], groups) * inputs + k[0];
      Index element{i[0], channel}, weight{channel, i.back()};
      Scalar hasElement = true, hasWeight = true;
      for (auto [number, axis] : llvm::enumerate(axes)) {
        const Size &tap = k[1 + number];
        Size phase = within(i[2 + axes.size() + number], axis.phases);
        auto [at, valid] = axis.phase.placeOver(i[2 + number], tap, x.shape()[2 + number]);
        element.push_back(at);
        weight.push_back(tap * axis.phases + phase);
        hasElement = hasElement & valid;
        hasWeight = hasWeight & (weight.back() < sized[number].size);
      }
      // A missing tap is not a weight of 0, which would pass an infinity or a NaN on.
      return Factors{x.atIf(hasElement & hasWeight, element), weights.atIf(hasWeight, weight)};
    });
  });

  return generate(joined({{x.dim(0), outputs * groups}, lengths}), [&](const Index &i) {
    Size group = within(floorDiv(i[1], outputs), groups);
    Index step, phase;
    for (auto [axis, element] : llvm::zip_equal(axes, after(i, 2))) {
      step.push_back(axis.stepOf(element));
      phase.push_back(axis.phaseOf(element));
    }
    return phased.at(joined({{i[0], group}, step, phase, i[1] - group * outputs}));
  });
}

} // namespace pliant
