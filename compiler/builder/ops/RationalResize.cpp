//===- RationalResize.cpp - Resizing by exact fractions -------------------===//
#include "compiler/builder/ops/RationalResize.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/Indexing.h"

namespace pliant {

namespace {

/// An axis, laid over the input.
class Samples {
public:
  Samples(const RationalAxis &given, const Size &length) : length(length) {
    constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();
    const auto bounded = [](const Size &number, int64_t lowest, const std::string &what) {
      check((number >= lowest) & (number <= kLimit), what + " cannot be {0}", {number});
      return min(max(number, lowest), kLimit);
    };
    axis = {bounded(given.numerator, 1, "a scale's numerator"),
            bounded(given.denominator, 1, "a scale's denominator"),
            bounded(given.offset, -kLimit, "an offset"),
            bounded(given.border, -kLimit, "a border")};
    const Size reach = (length - 1) * axis.numerator - axis.offset + axis.border;
    count = max(floorDiv(reach, axis.denominator) + 1, 0);
    check((length > 0) | equal(count, 0), "cannot resize an empty axis to a size of {0}", {count});
  }

  /// The element of the input at or before sample `i`, or the one that is `further` on.
  Size source(const Size &i, int further) const {
    return foldIntoRange(floorDiv(position(i), axis.numerator) + further, length, Border::Edge);
  }
  Size nearest(const Size &i) const {
    return foldIntoRange(floorDiv(2 * position(i) + axis.numerator, 2 * axis.numerator), length,
                         Border::Edge);
  }
  /// Those of the two sources. As floats they add up to 1, and else to the numerator.
  std::array<Scalar, 2> weights(const Size &i, DType dtype) const {
    const Scalar part = cast(mod(position(i), axis.numerator), dtype);
    const Scalar whole = cast(axis.numerator, dtype);
    if (isFloat(dtype))
      return {1 - part / whole, part / whole};
    return {whole - part, part};
  }

  Size count;

private:
  Size position(const Size &i) const { return i * axis.denominator + axis.offset; }

  RationalAxis axis;
  Size length;
};

} // namespace

Tensor resizeToNearest(const Tensor &x, const RationalAxis &rows, const RationalAxis &columns) {
  const Samples down(rows, requireRank(x, 4, "the input").dim(1)), across(columns, x.dim(2));
  return generate({x.dim(0), down.count, across.count, x.dim(3)}, [&](const Index &i) {
    return x.at({i[0], down.nearest(i[1]), across.nearest(i[2]), i[3]});
  });
}

Tensor resizeBilinearly(const Tensor &x, const RationalAxis &rows, const RationalAxis &columns,
                        DType dtype) {
  const Samples down(rows, requireRank(x, 4, "the input").dim(1)), across(columns, x.dim(2));
  const DType sums = atLeastF32(dtype);
  return generate({x.dim(0), down.count, across.count, x.dim(3)}, [&](const Index &i) {
    const auto rowWeights = down.weights(i[1], sums), columnWeights = across.weights(i[2], sums);
    Scalar sum = Scalar::integer(0, sums);
    for (const int row : {0, 1})
      for (const int column : {0, 1}) {
        const Scalar corner =
            x.at({i[0], down.source(i[1], row), across.source(i[2], column), i[3]});
        sum = sum + cast(corner, sums) * (rowWeights[row] * columnWeights[column]);
      }
    return cast(sum, dtype);
  });
}

} // namespace pliant
