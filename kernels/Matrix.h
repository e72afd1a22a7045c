//===- Matrix.h - Views of matrices in memory -----------------------------===//
// Strides count entries.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Vector.h"

namespace pliant::kernels {

template <typename T>
struct Matrix {
  const T *data;
  int64_t rowStride, columnStride;

  /// The part whose first entry is (row, column).
  [[nodiscard]] Matrix from(int64_t row, int64_t column) const {
    return {data + row * rowStride + column * columnStride, rowStride, columnStride};
  }
  [[nodiscard]] Matrix transposed() const { return {data, columnStride, rowStride}; }
};

/// A matrix whose rows are contiguous.
template <typename T>
struct Rows {
  T *data;
  int64_t stride;

  T *operator[](int64_t row) const { return data + row * stride; }
  [[nodiscard]] Rows from(int64_t row, int64_t column) const {
    return {(*this)[row] + column, stride};
  }
  [[nodiscard]] Matrix<T> matrix() const { return {data, stride, 1}; }
};

/// The rows of one tile, as it moves along them. An x86 address reaches three rows from a pointer,
/// so two pointers serve the tile, where the compiler would keep an offset for each row.
template <typename T>
class NearRows {
public:
  explicit NearRows(Rows<const T> rows)
      : upper(rows[0]), lower(rows[kReach]), stride(rows.stride * kBytes<T>) {}

  [[gnu::always_inline]] const T *operator[](int row) const {
    static_assert(kOuterRows <= 2 * kReach);
    const auto *bytes = reinterpret_cast<const char *>(row < kReach ? upper : lower);
    return reinterpret_cast<const T *>(bytes + row % kReach * stride);
  }

  [[gnu::always_inline]] void advance(int64_t columns) {
    hideOrigin(upper += columns);
    hideOrigin(lower += columns);
  }

private:
  static constexpr int kReach = 3;
  const T *upper, *lower;
  /// In bytes.
  int64_t stride;
};

/// The columns of B that some tiles read, from one row down. If B is packed, the matrix is the
/// first of the panel's strips.
template <typename T>
struct Panel : Matrix<T> {
  /// If B is packed: the rows of a whole strip, and those from here to its end.
  int64_t stripRows = 0, rowsLeft = 0;

  [[nodiscard]] bool isPacked() const { return stripRows > 0; }
  [[nodiscard]] int64_t stripStride() const { return stripRows * this->rowStride; }
  [[nodiscard]] Panel below(int64_t rows) const {
    return {this->from(rows, 0), stripRows, rowsLeft - rows};
  }
};

/// How far vector number `vector` of a packed row is from its first.
template <typename Sum>
constexpr int64_t packedOffset(int64_t vector, int64_t stripStride) {
  return vector / kStripVectors * stripStride + vector % kStripVectors * kLanes<Sum>;
}

} // namespace pliant::kernels
