//===- Prefetcher.h - Fetch the next panel while multiplying this one -----===//
// A panel is read from memory once and then used by every tile of rows. Left to
// the hardware, the first tile would wait for memory and the others leave it
// idle. So all tiles request the next panel, a few lines at each step.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Matrix.h"

namespace pliant::kernels {

/// A new one fetches nothing. It is aimed in place, since to copy one just after filling it stalls
/// the processor's loads.
class Prefetcher {
public:
  /// Fetches the top left of `matrix`, if its rows or its columns are contiguous.
  template <typename T>
  void aimAt(const Matrix<T> &matrix, int64_t rows, int64_t columns) {
    bool byRows = matrix.columnStride == 1;
    if (!byRows && matrix.rowStride != 1)
      return;
    range = reinterpret_cast<const char *>(matrix.data);
    rangesLeft = byRows ? rows : columns;
    rangeBytes = (byRows ? columns : rows) * kBytes<T>;
    rangeStride = (byRows ? matrix.rowStride : matrix.columnStride) * kBytes<T>;
  }

  /// Fetches `rows` of the first `strips` of a packed panel, one strip after another.
  template <typename T>
  void aimAtStrips(const Panel<T> &panel, int64_t rows, int64_t strips) {
    aimAt(panel, rows, /*columns=*/panel.rowStride);
    if constexpr (kPanelStrips > 1)
      later = {range, panel.stripStride() * kBytes<T>, strips - 1};
  }

  /// Sets the pace, for so many calls of `step`.
  void spreadOver(int64_t steps) {
    if (rangesLeft == 0)
      return;
    if (hasLaterStrips())
      steps = max(steps / (later.count + 1), 1);
    if (rangeStride == rangeBytes) {
      // It is all one range, which can be cut up anyhow.
      int64_t bytes = rangesLeft * rangeBytes;
      rangeStride = rangeBytes = roundUp(ceilDiv(bytes, steps), kPairBytes);
      rangesLeft = ceilDiv(bytes, rangeBytes);
    } else {
      // A range that starts within a line ends in one more.
      rangeBytes += static_cast<int64_t>(reinterpret_cast<uintptr_t>(range) % kLineBytes);
    }
    rangesPerStep = ceilDiv(rangesLeft, steps);
    if (hasLaterStrips())
      later.ranges = rangesLeft;
  }

  /// Each instruction here competes with the multiply-adds.
  void step() {
    if (rangesLeft <= 0 && !startNextStrip())
      return;
    rangesLeft -= rangesPerStep;
    int64_t ranges = rangesPerStep;
#pragma nounroll
    do {
      const char *line = range, *end = range + rangeBytes;
#pragma nounroll
      do {
        prefetch(line);
        prefetch(line + kLineBytes);
      } while ((line += kPairBytes) < end);
      range += rangeStride;
    } while (--ranges > 0);
  }

private:
  static constexpr int64_t kPairBytes = 2 * kLineBytes;

  [[nodiscard]] bool hasLaterStrips() const { return kPanelStrips > 1 && later.count > 0; }

  bool startNextStrip() {
    if (!hasLaterStrips())
      return false;
    --later.count;
    range = later.last += later.stride;
    rangesLeft = later.ranges;
    return true;
  }

  /// The strips that are yet to be started, after the one at `last`.
  struct LaterStrips {
    const char *last;
    int64_t stride, count, ranges;
  };

  /// A range is contiguous memory: a row, a column, or a share of adjacent ones.
  const char *range = nullptr;
  int64_t rangeBytes = 0, rangeStride = 0, rangesLeft = 0, rangesPerStep = 0;
  LaterStrips later = {};
};

} // namespace pliant::kernels
