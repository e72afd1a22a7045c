//===- Resize.h - The same picture at another size ------------------------===//
#pragma once

#include "compiler/builder/ops/Interpolation.h"

namespace pliant {

/// Where element `i` of the result lies in the input. The names are those of ONNX's Resize.
enum class Alignment : uint8_t {
  /// `(i + 0.5) / scale - 0.5`, which is PyTorch's `align_corners=False`.
  HalfPixel,
  /// The same, centred if the size was rounded.
  HalfPixelSymmetric,
  /// The same, but 0 if the result has one element.
  PytorchHalfPixel,
  /// `(i + 0.5) / scale`.
  Centers,
  Corners,
  /// `i / scale`.
  Asymmetric,
  /// Corners, within a region of the input.
  Crop,
};

enum class Rounding : uint8_t { HalfDown, HalfUp, Floor, Ceil, CeilIfShrinking };

struct ResizeOptions {
  Interpolation interpolation = Interpolation::Nearest;
  Alignment alignment = Alignment::HalfPixel;
  /// For `Nearest`.
  Rounding rounding = Rounding::HalfDown;
  /// Widens the filter when an axis shrinks.
  bool antialias = false;
  /// Taps beyond the input are left out and the rest weigh more. Otherwise they read the edge.
  bool excludeOutside = false;
  double cubicCoefficient = -0.75;
  /// For `Crop`: what lies outside the input.
  double extrapolation = 0;
};

struct ResizedAxis {
  int64_t axis;
  Size size;
  /// A float. If it does not exist, the ratio of the sizes.
  Scalar scale = {};
  /// For `Crop`: floats, where 0 is the first element and 1 the last.
  Scalar start = 0.0, end = 1.0;
};

Tensor resize(const Tensor &x, llvm::ArrayRef<ResizedAxis> axes, const ResizeOptions &options);

/// Along each of `axes`, which are counted from 0, the elements at the positions of an i64 vector.
/// The caller makes sure that those are in bounds.
Tensor copyPositions(const Tensor &x, llvm::ArrayRef<int64_t> axes, llvm::ArrayRef<Tensor> sources);

} // namespace pliant
