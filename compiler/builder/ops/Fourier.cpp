//===- Fourier.cpp - The discrete Fourier transform -----------------------===//
// A length with small prime factors goes straight to the butterflies. Any other is
// Bluestein's convolution, of a length that has them. All work is along the last axis.
//===----------------------------------------------------------------------===//
#include "compiler/builder/ops/Fourier.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Butterflies.h"

namespace pliant {

static DType dtypeFor(const Array &x) { return atLeastF32(x.real.dtype()); }
static Shape rowsOf(const Array &x) { return erased(x.real.shape(), x.real.rank() - 1); }

/// The element of `x` at `position` in `row`, or 0 past its end or unless `valid`.
static Number at(const Array &x, llvm::ArrayRef<Size> row, const Size &position,
                 Scalar valid = true) {
  auto part = [&](const Tensor &values) {
    const Scalar exists = valid & (position < x.dim(-1));
    return cast(values.exists() ? values.atIf(exists, joined({row, position})) : 0.0, dtypeFor(x));
  };
  return {part(x.real), part(x.imaginary)};
}

static Number asItIs(const Index &, const Size &bin, RowReader frequency) { return frequency(bin); }

static Array byButterflies(const Array &x, const Size &length, const Size &bins) {
  auto signal = [&](const Index &row, const Size &i) { return at(x, row, i, i < length); };
  // A transform of no elements is that of one zero.
  return transformRows(rowsOf(x), max(length, 1), bins, dtypeFor(x), signal, asItIs);
}

/// The first frequencies of a real signal of an even length. Its odd elements stand in as the
/// imaginary parts of the even ones, and the symmetry of each half's transform tells them apart.
static Array byHalves(const Tensor &x, const Size &length) {
  const Size half = floorDiv(length, 2);
  const DType dtype = dtypeFor(x);
  const Array roots =
      generateNumbers({half + 1}, [&](const Index &i) { return turned(i[0], length, dtype); });
  auto pair = [&](const Index &row, const Size &i) {
    const Scalar even = at(x, row, 2 * i).real;
    return Number(even, at(x, row, 2 * i + 1).real);
  };
  auto separate = [&](const Index &, const Size &bin, RowReader frequency) {
    const Number first = frequency(0);
    const Number own = select(bin < half, frequency(bin), first);
    const Number mirrored = conjugate(select(bin > 0, frequency(half - bin), first));
    const Number even = own + mirrored, odd = (own - mirrored) * roots.at({bin});
    return Number((even.real + odd.imaginary) * 0.5, (even.imaginary - odd.real) * 0.5);
  };
  return transformRows(rowsOf(x), half, half + 1, dtype, pair, separate);
}

/// As `2 k t = k^2 + t^2 - (k - t)^2`, the transform is a convolution between two chirps.
static Array byConvolution(const Array &x, const Size &length, const Size &bins) {
  const DType dtype = dtypeFor(x);
  const Scalar bits = 64 - leadingZeros(max(length + bins - 2, 0));
  const Size padded =
      requireSize((Scalar(Size(1)) << bits).size(), "a transform cannot have length {0}");
  const Array chirp = generateNumbers({length}, [&](const Index &i) {
    return turned(mod(i[0] * i[0], 2 * length), 2 * length, dtype);
  });
  const Array filter =
      byButterflies(generateNumbers({padded},
                                    [&](const Index &i) {
                                      return conjugate(at(
                                          chirp, {}, selectSize(i[0] < bins, i[0], padded - i[0])));
                                    }),
                    padded, padded);

  const Array filtered = transformRows(
      rowsOf(x), padded, padded, dtype,
      [&](const Index &row, const Size &i) {
        const Number element = at(x, row, i, i < length);
        return element * at(chirp, {}, i);
      },
      [&](const Index &, const Size &bin, RowReader frequency) {
        const Number element = frequency(bin);
        return conjugate(element * filter.at({bin}));
      });
  const Scalar scale = 1 / cast(padded, dtype);
  return transformRows(
      rowsOf(x), padded, bins, dtype,
      [&](const Index &row, const Size &i) { return filtered.at(joined({row, i})); },
      [&](const Index &, const Size &bin, RowReader frequency) {
        const Number element = conjugate(frequency(bin));
        return element * chirp.at({bin}) * scale;
      });
}

/// The first `bins` frequencies.
static Array forward(const Array &x, const Size &length, const Size &bins) {
  const Shape shape = joined({rowsOf(x), bins});
  auto smooth = [&] {
    const bool isOneSided = !x.isComplex() && bins == floorDiv(length, 2) + 1;
    return branch(
        isOneSided ? equal(mod(length, 2), 0) & (length > 0) : Scalar(false),
        [&] { return byHalves(x.real, length).parts(); },
        [&] { return byButterflies(x, length, bins).parts(); });
  };
  const Array y = Array::of(
      branch(isSmooth(length), smooth, [&] { return byConvolution(x, length, bins).parts(); }));
  return y.each([&](const Tensor &part) { return requireShape(part, shape, "the frequencies"); });
}

/// Conjugating before and after turns the transform around.
static Array backward(const Array &x, const Size &length) {
  Array y = forward({x.real, x.imaginary.exists() ? -x.imaginary : Tensor()}, length, length);
  Scalar count = cast(length, dtypeFor(x));
  return {y.real / count, -y.imaginary / count};
}

static Array withAxisLast(const Array &x, int64_t axis) {
  Tensor real = moveAxis(requireFloats(x.real, "the signal"), axis, -1);
  if (!x.imaginary.exists())
    return {real, {}};
  return {real,
          moveAxis(requireShape(x.imaginary, x.real.shape(), "the imaginary part"), axis, -1)};
}

static Array restored(const Array &y, const Tensor &original, int64_t axis) {
  DType dtype = atLeastF32(original.dtype());
  return {moveAxis(cast(y.real, dtype), -1, axis), moveAxis(cast(y.imaginary, dtype), -1, axis)};
}

/// Beyond this, the squares in a chirp would overflow.
static Size requireLength(const Size &length) {
  constexpr int64_t kLongest = std::numeric_limits<int32_t>::max();
  check(inBounds(length, kLongest), "a transform cannot have length {0}", {length});
  return requireSize(length, "a transform cannot have length {0}");
}

Array fourier(const Array &x, int64_t axis, const Size &length, Direction direction) {
  Array signal = withAxisLast(x, axis);
  Size n = requireLength(length);
  return restored(direction == Direction::Forward ? forward(signal, n, n) : backward(signal, n),
                  x.real, axis);
}

Array realFourier(const Tensor &x, int64_t axis, const Size &length) {
  Size n = requireLength(length);
  return restored(forward(withAxisLast({x, {}}, axis), n, floorDiv(n, 2) + 1), x, axis);
}

Tensor inverseRealFourier(const Array &x, int64_t axis, const Size &length) {
  Array half = withAxisLast(x, axis);
  Size n = requireLength(length);
  Array whole = generateNumbers(joined({rowsOf(half), n}), [&](llvm::ArrayRef<Size> i) {
    Size bin = min(i.back(), n - i.back());
    Number value = at(half, i.drop_back(), bin);
    return Number{value.real, select(2 * i.back() > n, -value.imaginary, value.imaginary)};
  });
  return restored(backward(whole, n), x.real, axis).real;
}

} // namespace pliant
