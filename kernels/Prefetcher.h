//===- Prefetcher.h - Fetch the next panel while multiplying this one -----===//
// A panel is read from memory once and then used by every tile of rows. Left to
// the hardware, the first tile would wait for memory and the others leave it
// idle. So all tiles request the next panel, a few lines at each step.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Copy.h"

namespace pliant::kernels {

class Prefetcher {
public:
  /// Fetches nothing.
  Prefetcher() = default;

  /// Fetches the top left of `matrix`, if its rows or its columns are contiguous.
  Prefetcher(const Matrix &matrix, int64_t rows, int64_t columns) {
    bool byRows = matrix.columnStride == 1;
    if (!byRows && matrix.rowStride != 1)
      return;
    int64_t runs = byRows ? rows : columns;
    runBytes = (byRows ? columns : rows) * bytesOf(matrix.element);
    runStride = (byRows ? matrix.rowStride : matrix.columnStride) * bytesOf(matrix.element);
    if (runStride == runBytes) {
      runBytes *= runs;
      runs = 1;
    }
    run = static_cast<const char *>(matrix.data);
    // A run that starts within a line ends in one more.
    runBytes += static_cast<int64_t>(reinterpret_cast<uintptr_t>(run) % kLineBytes);
    linesLeft = runs * ceilDiv(runBytes, kLineBytes);
  }

  void spreadOver(int64_t steps) { linesPerStep = ceilDiv(linesLeft, steps); }

  void step() {
    if (linesLeft <= 0)
      return;
    linesLeft -= linesPerStep;
#pragma nounroll
    for (int64_t line = 0; line < linesPerStep; ++line) {
      prefetch(run + offset);
      offset += kLineBytes;
      if (offset >= runBytes) {
        run += runStride;
        offset = 0;
      }
    }
  }

private:
  /// A run is a contiguous row or column.
  const char *run = nullptr;
  int64_t offset = 0, runBytes = 0, runStride = 0;
  int64_t linesLeft = 0, linesPerStep = 0;
};

} // namespace pliant::kernels
