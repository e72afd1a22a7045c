//===- Butterflies.h - The fast Fourier transform of each row -------------===//
#pragma once

#include "compiler/builder/core/Complex.h"

namespace pliant {

/// `exp(-2 pi i step / steps)` in `dtype`. Exact at right angles, so a real signal's mean stays
/// real.
Number turned(const Size &step, const Size &steps, DType dtype);

/// Whether all prime factors of `length` are small enough for `transformRows` to be fast.
Scalar isSmooth(const Size &length);

/// Gives the element at a position of a row.
using RowReader = llvm::function_ref<Number(const Size &position)>;

/// For each index of `rows`, transforms the `length` complex numbers that `signal` gives. `result`
/// then makes each of `bins` numbers from those frequencies. It may read one past their end, and
/// gets anything there. All numbers have parts of `dtype`.
Array transformRows(
    llvm::ArrayRef<Size> rows, const Size &length, const Size &bins, DType dtype,
    llvm::function_ref<Number(const Index &row, const Size &position)> signal,
    llvm::function_ref<Number(const Index &row, const Size &bin, RowReader)> result);

} // namespace pliant
