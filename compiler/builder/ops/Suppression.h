//===- Suppression.h - Keep the best of the boxes that overlap ------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

struct Suppression {
  Size mostPerClass;
  /// A box is dropped if its intersection over union with a better one is more than this.
  Scalar overlap;
  /// If it exists, only boxes that score more count.
  Scalar score;
  /// Boxes are a centre and two lengths, and not two opposite corners.
  bool centered = false;
};

/// Takes `boxes`, [batch, box, 4], and `scores`, [batch, class, box]. Returns i64 rows of batch,
/// class and box, with the best box of each class first.
Tensor nonMaxSuppression(const Tensor &boxes, const Tensor &scores, const Suppression &options);

} // namespace pliant
