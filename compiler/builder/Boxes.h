//===- Boxes.h - Operations on the boxes of object detection --------------===//
#pragma once

#include "compiler/builder/Tensor.h"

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

/// The parts of an image, [batch, channel, height, width], to be pooled to one size.
struct Regions {
  /// [region, 4]: left, top, right and bottom.
  Tensor boxes;
  /// [region]: the integer position in the batch.
  Tensor images;
  /// From the boxes' units to the image's.
  double scale;
  int64_t height, width;
};

struct RoiAlignOptions {
  /// Samples for each bin and axis; 0 stands for one for each element of the image.
  int64_t samples = 0;
  bool halfPixel = true;
  /// Takes the largest weighted element in place of the average.
  bool largest = false;
};

/// Both give [region, channel, height, width].
Tensor roiAlign(const Tensor &x, const Regions &regions, const RoiAlignOptions &options);
Tensor roiMaxPool(const Tensor &x, const Regions &regions);

} // namespace pliant
