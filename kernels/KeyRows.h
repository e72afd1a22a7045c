//===- KeyRows.h - Keys or values, however they are stored ----------------===//
#pragma once

#include "kernels/Attention.h"
#include "kernels/CacheTiles.h"
#include "kernels/Copy.h"

namespace pliant::kernels {

/// Some rows or keys: [begin, end).
struct Interval {
  int64_t begin, end;

  [[nodiscard]] int64_t size() const { return end - begin; }
  [[nodiscard]] bool isEmpty() const { return end <= begin; }
  [[nodiscard]] Interval within(Interval other) const {
    return {max(begin, other.begin), min(end, other.end)};
  }
};

/// The keys or the values of one of the batch, with a row for each key.
class KeyRows {
public:
  KeyRows(const Attention &problem, const Factor &factor, Encoding encoding, int64_t width,
          int64_t batch)
      : problem(problem), factor(factor), encoding(encoding), width(width), batch(batch),
        data(factor.compute ? nullptr : factor.locate(problem.environment, batch)) {}

  /// Calls `use` with a matrix that starts at the first of `keys`.
  void read(Interval keys, Rows<F32> staged, auto use) const {
    if (factor.compute) {
      const Block block{batch, keys.begin, keys.size(), 0, width, staged.data, staged.stride};
      if (width > 0)
        factor.compute(problem.environment, &block);
      use(staged.matrix());
    } else if (encoding == Encoding::F16) {
      use(stored<F16>(keys.begin));
    } else if (encoding == Encoding::BF16) {
      use(stored<BF16>(keys.begin));
    } else {
      use(stored<F32>(keys.begin));
    }
  }

  /// The same with contiguous rows.
  void readRows(Interval keys, Rows<F32> staged, auto use) const {
    read(keys, staged, [&]<typename T>(const Matrix<T> &matrix) {
      if (matrix.columnStride == 1)
        return use(Rows<const T>{matrix.data, matrix.rowStride});
      copy(matrix, keys.size(), width, staged);
      use(Rows<const F32>{staged.data, staged.stride});
    });
  }

  /// For prefetching. If `key` does not exist or is not read in place, each row is `idle`.
  [[nodiscard]] Rows<const char> bytesFrom(int64_t key, const void *idle) const {
    if (factor.compute || factor.columnStride != 1 || key >= problem.keys)
      return {static_cast<const char *>(idle), 0};
    const int64_t stride = factor.rowStride * bytesOf(encoding);
    return {static_cast<const char *>(data) + key * stride, stride};
  }

private:
  template <typename T>
  [[nodiscard]] Matrix<T> stored(int64_t key) const {
    return Matrix<T>{static_cast<const T *>(data), factor.rowStride, factor.columnStride}.from(key,
                                                                                               0);
  }

  const Attention &problem;
  const Factor &factor;
  Encoding encoding;
  int64_t width, batch;
  const void *data;
};

} // namespace pliant::kernels
