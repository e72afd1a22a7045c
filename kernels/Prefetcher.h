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
    run = static_cast<const char *>(matrix.data);
    runsLeft = byRows ? rows : columns;
    runBytes = (byRows ? columns : rows) * bytesOf(matrix.element);
    runStride = (byRows ? matrix.rowStride : matrix.columnStride) * bytesOf(matrix.element);
  }

  void spreadOver(int64_t steps) {
    if (runsLeft == 0)
      return;
    if (runStride == runBytes) {
      // It is all one run, which can be cut up anyhow.
      int64_t bytes = runsLeft * runBytes;
      runStride = runBytes = roundUp(ceilDiv(bytes, steps), kPairBytes);
      runsLeft = ceilDiv(bytes, runBytes);
    } else {
      // A run that starts within a line ends in one more.
      runBytes += static_cast<int64_t>(reinterpret_cast<uintptr_t>(run) % kLineBytes);
    }
    runsPerStep = ceilDiv(runsLeft, steps);
  }

  /// Each instruction here competes with the multiply-adds.
  void step() {
    if (runsLeft <= 0)
      return;
    runsLeft -= runsPerStep;
    int64_t runs = runsPerStep;
#pragma nounroll
    do {
      const char *line = run, *end = run + runBytes;
#pragma nounroll
      do {
        prefetch(line);
        prefetch(line + kLineBytes);
      } while ((line += kPairBytes) < end);
      run += runStride;
    } while (--runs > 0);
  }

private:
  static constexpr int64_t kPairBytes = 2 * kLineBytes;

  /// A run is a contiguous row or column.
  const char *run = nullptr;
  int64_t runBytes = 0, runStride = 0, runsLeft = 0, runsPerStep = 0;
};

} // namespace pliant::kernels
