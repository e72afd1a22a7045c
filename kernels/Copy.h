//===- Copy.h - Widen a matrix into rows of sums --------------------------===//
#pragma once

#include "kernels/Matrix.h"

namespace pliant::kernels {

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
void copyEntries(const Matrix<T> &source, int64_t rows, int64_t columns, Rows<Sum> destination) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += kLanes<Sum>) {
      T entries[kLanes<Sum>] = {};
      for (int64_t lane = 0; lane < min(kLanes<Sum>, columns - j); ++lane)
        entries[lane] = *source.from(i, j + lane).data;
      store(destination[i] + j, load<Sum>(entries));
    }
  }
}

/// Copies the top left of `source`, and pads each row with zeros to a whole number of vectors.
template <typename Sum, typename T>
[[gnu::noinline]] void copy(const Matrix<T> &source, int64_t rows, int64_t columns,
                            Rows<Sum> destination) {
  if (source.columnStride == 1)
    copyRows<Sum, T>({source.data, source.rowStride}, rows, columns, destination);
  else if (source.rowStride == 1)
    copyColumns<Sum, T>({source.data, source.columnStride}, rows, columns, destination);
  else
    copyEntries(source, rows, columns, destination);
}

/// Fills `rows` of `destination`, whose stride is whole vectors and at most a panel.
template <typename Sum, typename T>
[[gnu::noinline]] void copyPacked(Panel<T> source, int64_t rows, Rows<Sum> destination) {
  for (int64_t i = 0; i < rows; ++i) {
    const T *row = source.data + i * kStripWidth<Sum>;
#pragma unroll
    for (int j = 0; j < kPanelVectors; ++j)
      if (j * kLanes<Sum> < destination.stride)
        store(destination[i] + j * kLanes<Sum>,
              load<Sum>(row + packedOffset<Sum>(j, source.stripStride())));
  }
}

} // namespace pliant::kernels
