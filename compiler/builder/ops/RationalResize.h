//===- RationalResize.h - Resizing by exact fractions ---------------------===//
// Unlike those of Resize.h, these positions are never rounded, and integers are
// interpolated exactly. Pictures are [batch, height, width, channel].
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// Element `i` of the result lies at `(i * denominator + offset) / numerator` in the input. The
/// result goes on until `border / numerator` past the input's last element.
struct RationalAxis {
  Size numerator, denominator, offset, border;
};

/// Both check that the fractions are positive. What lies beyond the input is its edge.
Tensor resizeToNearest(const Tensor &x, const RationalAxis &rows, const RationalAxis &columns);
/// An integer result, of `dtype`, is not divided by the two numerators.
Tensor resizeBilinearly(const Tensor &x, const RationalAxis &rows, const RationalAxis &columns,
                        DType dtype);

} // namespace pliant
