//===- Fourier.cpp - The discrete Fourier transform -----------------------===//
// A short transform is a matrix product. A long one is Stockham's radix-2 FFT,
// if its length is a static power of two, and otherwise Bluestein's convolution
// of such a length. All work is in f64, along the last axis.
//===----------------------------------------------------------------------===//
#include "compiler/builder/ops/Fourier.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"

#include <numbers>

namespace pliant {

/// Up to here, the matrix stays within the caches, and the tile kernels make up for the extra work.
static constexpr int64_t kLongestProduct = 512;

/// The element of `x` at `position` in the row of `index`, or 0 unless `valid`.
static Number at(const Array &x, llvm::ArrayRef<Size> index, const Size &position,
                 Scalar valid = true) {
  Index source = joined({index.take_back(x.real.rank()).drop_back(), position});
  auto part = [&](const Tensor &values) {
    return cast(values.exists() ? values.atIf(valid, source) : 0.0, DType::F64);
  };
  return {part(x.real), part(x.imaginary)};
}

static Shape rowsOf(const Array &x) { return erased(x.real.shape(), x.real.rank() - 1); }

static Array tabulate(llvm::ArrayRef<Size> rows, const Size &length,
                      llvm::function_ref<Number(const Index &)> element) {
  return generateNumbers(joined({rows, length}), element);
}

/// `cos(2 pi step / (4 quarter))`. Exact at right angles, so a real signal's mean stays real.
static Scalar cosine(const Size &step, const Size &quarter) {
  Scalar angle = cast(step, DType::F64) * (std::numbers::pi / 2) / cast(quarter, DType::F64);
  return select(equal(mod(step, 2 * quarter), quarter), 0, cos(angle));
}

/// `exp(-2 pi i step / steps)`.
static Number turned(const Size &step, const Size &steps) {
  return {cosine(4 * step, steps), cosine(4 * step + steps, steps)};
}

/// Going from one part of a number to the other is a quarter turn, so one table of cosines makes
/// the whole real matrix.
static Array byProduct(const Array &x, const Size &length, const Size &bins) {
  Size terms = min(x.real.dim(-1), length), turn = 4 * length;
  int64_t parts = x.imaginary.exists() ? 2 : 1;
  Tensor cosines = generate({turn}, [&](const Index &i) { return cosine(i[0], length); });
  Tensor signal = generate(joined({rowsOf(x), {parts, terms}}), [&](llvm::ArrayRef<Size> i) {
    Number value = at(x, i.drop_back(), i.back());
    return parts == 1 ? value.real
                      : select(equal(i.drop_back().back(), 0), value.real, value.imaginary);
  });
  Tensor result = generate(joined({rowsOf(x), {2, bins}}), [&](llvm::ArrayRef<Size> i) {
    return sumOver({parts, terms}, DType::F64, [&](const Index &k) {
      Size angle = 4 * i.back() * k[1] + (i.drop_back().back() - k[0]) * length;
      Scalar element = signal.at(joined({i.drop_back(2), k}));
      return element * cosines.at({mod(angle, turn)});
    });
  });
  return {pick(result, -2, 0), pick(result, -2, 1)};
}

/// For a power of two. Each pass joins pairs of transforms of length `half`.
static Array byHalving(const Array &x) {
  Size length = x.real.dim(-1), passes = max((63 - leadingZeros(length)).size(), 0);
  Array roots = tabulate({}, length, [&](const Index &i) { return turned(i[0], length); });
  Tensors last =
      iterate(passes, {x.real, x.imaginary}, {}, [&](const Size &pass, const Tensors &parts) {
        Array before{parts[0], parts[1]};
        Scalar half = Scalar(Size(1)) << pass;
        Array joined = tabulate(rowsOf(x), length, [&](const Index &i) {
          Scalar phase = Scalar(i.back()) & (2 * half - 1);
          Size even = (((i.back() - phase) >> 1) + (phase & (half - 1))).size();
          Number root = at(roots, i, (phase << (passes - 1 - pass)).size());
          Number odd = root * at(before, i, even + floorDiv(length, 2));
          return at(before, i, even) + odd;
        });
        return Tensors{joined.real, joined.imaginary};
      });
  return {last[0], last[1]};
}

/// As `2 k t = k^2 + t^2 - (k - t)^2`, the transform is a convolution between two chirps.
static Array byConvolution(const Array &x, const Size &length, const Size &bins) {
  Scalar bits = 64 - leadingZeros(max(2 * length - 2, 0));
  Size padded = requireSize((Scalar(Size(1)) << bits).size(), "a transform cannot have length {0}");
  Array chirp = tabulate(
      {}, length, [&](const Index &i) { return turned(mod(i[0] * i[0], 2 * length), 2 * length); });
  Array signal = byHalving(tabulate(rowsOf(x), padded, [&](const Index &i) {
    Scalar valid = i.back() < min(x.real.dim(-1), length);
    Number element = at(x, i, i.back(), valid);
    return element * at(chirp, i, i.back(), valid);
  }));
  Array filter = byHalving(tabulate({}, padded, [&](const Index &i) {
    Size distance = min(i[0], padded - i[0]);
    return conjugate(at(chirp, i, distance, distance < length));
  }));
  Array mixed = byHalving(tabulate(rowsOf(x), padded, [&](const Index &i) {
    Number element = at(signal, i, i.back());
    return conjugate(element * at(filter, i, i.back()));
  }));
  Scalar scale = 1 / cast(padded, DType::F64);
  return tabulate(rowsOf(x), bins, [&](const Index &i) {
    Number element = conjugate(at(mixed, i, i.back()));
    return element * at(chirp, i, i.back()) * scale;
  });
}

/// The first `bins` frequencies.
static Array forward(const Array &x, const Size &length, const Size &bins) {
  auto fast = [&] {
    if (!llvm::isPowerOf2_64(length.constant().value_or(0)))
      return byConvolution(x, length, bins).parts();
    Array y = byHalving(tabulate(rowsOf(x), length, [&](const Index &i) {
      return at(x, i, i.back(), i.back() < x.real.dim(-1));
    }));
    return Tensors{narrow(y.real, -1, 0, bins), narrow(y.imaginary, -1, 0, bins)};
  };
  Tensors y =
      branch(length <= kLongestProduct, [&] { return byProduct(x, length, bins).parts(); }, fast);
  return {y[0], y[1]};
}

/// Conjugating before and after turns the transform around.
static Array backward(const Array &x, const Size &length) {
  Array y = forward({x.real, x.imaginary.exists() ? -x.imaginary : Tensor()}, length, length);
  Scalar count = cast(length, DType::F64);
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
  Array whole = tabulate(rowsOf(half), n, [&](const Index &i) {
    Size bin = min(i.back(), n - i.back());
    Number value = at(half, i, bin, bin < half.real.dim(-1));
    return Number{value.real, select(2 * i.back() > n, -value.imaginary, value.imaginary)};
  });
  return restored(backward(whole, n), x.real, axis).real;
}

} // namespace pliant
