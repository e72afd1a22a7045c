//===- Copy.h - Widen a strided matrix into rows of sums ------------------===//
#pragma once

#include "kernels/Vector.h"

namespace pliant::kernels {

/// A matrix in memory. Strides count elements.
struct Matrix {
  const void *data;
  Element element;
  int64_t rowStride, columnStride;

  /// The part whose first entry is (row, column).
  [[nodiscard]] Matrix from(int64_t row, int64_t column) const {
    int64_t offset = (row * rowStride + column * columnStride) * bytesOf(element);
    return {static_cast<const char *>(data) + offset, element, rowStride, columnStride};
  }
  [[nodiscard]] Matrix transposed() const { return {data, element, columnStride, rowStride}; }
};

/// Rows of sums, each contiguous.
template <typename Sum>
struct Rows {
  Sum *data;
  int64_t stride;

  Sum *operator[](int64_t row) const { return data + row * stride; }
  [[nodiscard]] Rows from(int64_t row, int64_t column) const {
    return {(*this)[row] + column, stride};
  }
  [[nodiscard]] Matrix matrix() const {
    return {data, __is_same(Sum, float) ? Element::F32 : Element::F64, stride, 1};
  }
};

template <typename Sum, typename T>
void copyRows(Rows<const T> source, int64_t rows, int64_t columns, Rows<Sum> destination) {
  int64_t whole = roundDown(columns, kLanes<Sum>);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < whole; j += kLanes<Sum>)
      store(destination[i] + j, load<Sum>(source[i] + j));
    if (whole < columns)
      store(destination[i] + whole, loadFirst<Sum>(source[i] + whole, columns - whole));
  }
}

/// Transposes a square in registers, by trading its corners at every scale.
template <typename Sum, int Group = kLanes<Sum> / 2>
[[gnu::always_inline]] inline void transpose(Vector<Sum> *square) {
#pragma unroll
  for (int i = 0; i < kLanes<Sum>; ++i)
    if ((i & Group) == 0)
      tradeLanes<Group>(square[i], square[i + Group]);
  if constexpr (Group > 1)
    transpose<Sum, Group / 2>(square);
}

/// Copies at most one square, whose columns are the rows of `source`.
template <typename Sum, typename T>
[[gnu::always_inline]] inline void copySquare(Rows<const T> source, int64_t rows, int64_t columns,
                                              Rows<Sum> destination) {
  Vector<Sum> square[kLanes<Sum>] = {};
#pragma unroll
  for (int j = 0; j < kLanes<Sum>; ++j)
    if (j < columns)
      square[j] = rows == kLanes<Sum> ? load<Sum>(source[j]) : loadFirst<Sum>(source[j], rows);
  transpose<Sum>(square);
#pragma unroll
  for (int i = 0; i < kLanes<Sum>; ++i)
    if (i < rows)
      store(destination[i], square[i]);
}

template <typename Sum, typename T>
void copyColumns(Rows<const T> source, int64_t rows, int64_t columns, Rows<Sum> destination) {
  constexpr int64_t kSide = kLanes<Sum>;
  for (int64_t j = 0; j < columns; j += kSide) {
    int64_t i = 0;
    for (; j + kSide <= columns && i + kSide <= rows; i += kSide)
      copySquare(source.from(j, i), kSide, kSide, destination.from(i, j));
    for (; i < rows; i += kSide)
      copySquare(source.from(j, i), min(kSide, rows - i), columns - j, destination.from(i, j));
  }
}

template <typename Sum, typename T>
void copyEntries(const Matrix &source, int64_t rows, int64_t columns, Rows<Sum> destination) {
  const auto *data = static_cast<const T *>(source.data);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += kLanes<Sum>) {
      T entries[kLanes<Sum>] = {};
      for (int64_t lane = 0; lane < min(kLanes<Sum>, columns - j); ++lane)
        entries[lane] = data[i * source.rowStride + (j + lane) * source.columnStride];
      store(destination[i] + j, load<Sum>(entries));
    }
  }
}

/// Copies the top left of `source`, and pads each row with zeros to a whole number of vectors.
template <typename Sum>
[[gnu::noinline]] void copy(const Matrix &source, int64_t rows, int64_t columns,
                            Rows<Sum> destination) {
  withStoredType<Sum>(source.element, [&]<typename T> {
    const auto *data = static_cast<const T *>(source.data);
    if (source.columnStride == 1)
      copyRows<Sum, T>({data, source.rowStride}, rows, columns, destination);
    else if (source.rowStride == 1)
      copyColumns<Sum, T>({data, source.columnStride}, rows, columns, destination);
    else
      copyEntries<Sum, T>(source, rows, columns, destination);
  });
}

} // namespace pliant::kernels
