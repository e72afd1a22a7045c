//===- Regions.h - Pool regions of an image to one size -------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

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
