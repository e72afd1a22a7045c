//===- Fourier.h - The discrete Fourier transform -------------------------===//
#pragma once

#include "compiler/builder/core/Complex.h"

namespace pliant {

enum class Direction : uint8_t { Forward, Inverse };

/// Transforms `axis`, cut or padded with zeros to `length`, in time `length * log(length)` at any
/// length. The inverse divides by the length. Results have the dtype of `atLeastF32`.
Array fourier(const Array &x, int64_t axis, const Size &length, Direction direction);
/// The first `length / 2 + 1` frequencies of a real signal.
Array realFourier(const Tensor &x, int64_t axis, const Size &length);
/// The real signal of `length` that has these first frequencies.
Tensor inverseRealFourier(const Array &x, int64_t axis, const Size &length);

} // namespace pliant
