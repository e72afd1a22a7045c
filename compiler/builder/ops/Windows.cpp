//===- Windows.cpp - Sliding windows and pooling --------------------------===//
#include "compiler/builder/ops/Windows.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

/// The length of `count` elements that lie `distance` apart.
static Size dilated(const Size &count, const Size &distance) {
  return max((count - 1) * distance + 1, 0);
}

Size WindowAxis::span() const { return dilated(size, dilation); }

Size WindowAxis::placesIn(const Size &length) const {
  Size reach = low + dilated(length, inputDilation);
  Size slack = reach + high - span();
  Size places = roundUp ? min(ceilDiv(slack, stride) + 1, ceilDiv(reach, stride))
                        : floorDiv(slack, stride) + 1;
  return max(places, 0);
}

Position WindowAxis::source(const Size &place, const Size &tap, const Size &length) const {
  Size position = place * stride + tap * dilation - low;
  Size element = floorDiv(position, inputDilation);
  Scalar valid = equal(element * inputDilation, position) & (element >= 0);
  bool mayOverhang = roundUp || !provablyAtMost(high, 0);
  return {element, mayOverhang ? valid & (element < length) : valid};
}

Position WindowAxis::placeOver(const Size &element, const Size &tap, const Size &places) const {
  Size start = element * inputDilation + low - tap * dilation;
  Size place = floorDiv(start, stride);
  return {place, equal(place * stride, start) & inBounds(place, places)};
}

void WindowAxis::padToSame(const Size &length, bool extraFirst) {
  Size total = (ceilDiv(length, stride) - 1) * stride + span() - length;
  if (!provablyAtMost(stride, span()))
    total = max(total, 0);
  low = floorDiv(total + (extraFirst ? 1 : 0), 2);
  high = total - low;
}

/// Keeps the products of a window's numbers far from overflowing.
static Size bounded(const Size &number, int64_t lowest, const std::string &what) {
  constexpr int64_t kHighest = std::numeric_limits<int32_t>::max();
  if (!number.mayWrap() && !number.constant() && lowest < 0)
    return number;
  check((number >= lowest) & (number <= kHighest), what + " cannot be {0}", {number});
  return min(max(number, lowest), kHighest);
}

Sliding::Sliding(llvm::ArrayRef<Size> input, llvm::ArrayRef<WindowAxis> axes)
    : input(input), places(input), window(axes) {
  if (window.size() > input.size())
    invalid("a window of {0} axes does not fit shape {1}", window.size(), str(input));
  for (auto [axis, size] : llvm::zip(llvm::reverse(window), llvm::reverse(places))) {
    axis.size = requireSize(axis.size, "a window's size cannot be {0}");
    axis.stride = bounded(axis.stride, 1, "a stride");
    for (Size *dilation : {&axis.dilation, &axis.inputDilation})
      *dilation = bounded(*dilation, 1, "a dilation");
    for (Size *padding : {&axis.low, &axis.high})
      *padding = bounded(*padding, std::numeric_limits<int32_t>::min(), "padding");
    size = axis.placesIn(size);
  }
}

Shape Sliding::taps() const {
  return llvm::map_to_vector<4>(window, std::mem_fn(&WindowAxis::size));
}

Sliding::Source Sliding::source(llvm::ArrayRef<Size> place, llvm::ArrayRef<Size> tap) const {
  Source source{Index(place), true};
  for (auto [number, axis] : llvm::enumerate(window)) {
    size_t own = input.size() - window.size() + number;
    auto [at, valid] = axis.source(place[own], tap[number], input[own]);
    source.index[own] = at;
    source.valid = source.valid & valid;
  }
  return source;
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

Tensors reduceWindows(llvm::ArrayRef<Tensor> operands, llvm::ArrayRef<WindowAxis> window,
                      const Scalars &initial,
                      llvm::function_ref<Scalars(const Scalars &, const Scalars &)> step) {
  Tensors checked;
  for (const Tensor &operand : operands)
    checked.push_back(requireShape(operand, operands.front().shape(), "an operand of the window"));
  Sliding sliding(checked.front().shape(), window);
  return generateAll(sliding.shape(), [&](const Index &place) {
    return foldAllOver(sliding.taps(), initial, [&](const Index &tap, const Scalars &running) {
      auto [index, valid] = sliding.source(place, tap);
      Scalars next;
      for (auto [x, padding] : llvm::zip_equal(checked, initial))
        next.push_back(x.atIf(valid, index, padding));
      return step(running, next);
    });
  });
}

static Tensor pool(const Tensor &x, llvm::ArrayRef<WindowAxis> window, Scalar initial,
                   Scalar (*step)(Scalar, Scalar)) {
  auto stepOne = [&](const Scalars &running, const Scalars &next) {
    return Scalars{step(running[0], next[0])};
  };
  // A large window whose places overlap takes fewer steps one axis at a time. That stores what is
  // pooled so far, which must not round it.
  constexpr int64_t kMostTapsAtOnce = 16;
  const Sliding whole(x.shape(), window);
  auto overlaps = [](const WindowAxis &axis) { return provablyLess(axis.stride, axis.size); };
  if (product(whole.taps()).constant() <= kMostTapsAtOnce || llvm::count_if(window, overlaps) < 2 ||
      atLeastF32(x.dtype()) != x.dtype() || isExported())
    return reduceWindows(x, window, {initial}, stepOne).front();
  Tensor pooled = x;
  for (auto [number, axis] : llvm::enumerate(window)) {
    Window along(window.size() - number);
    along.front() = axis;
    pooled = reduceWindows(pooled, along, {initial}, stepOne).front();
  }
  return pooled;
}

Tensor maxPool(const Tensor &x, llvm::ArrayRef<WindowAxis> window) {
  return pool(x, window, Scalar::lowest(x.dtype()), max);
}

Tensor sumPool(const Tensor &x, llvm::ArrayRef<WindowAxis> window) {
  return pool(x, window, Scalar::integer(0, x.dtype()), operator+);
}

/// The position, within the axes of `taps`, of the first maximum among the elements that they find.
static Scalar firstMaximum(const Tensor &x, llvm::ArrayRef<Size> taps,
                           llvm::function_ref<Sliding::Source(const Index &)> find) {
  int64_t leading = x.rank() - std::ssize(taps);
  Scalars none{Scalar::lowest(x.dtype()), Scalar::integer(-1, DType::I64)};
  auto improve = [&](const Index &tap, const Scalars &best) {
    auto [index, valid] = find(tap);
    Scalar value = x.atIf(valid, index);
    Scalar wins = valid & ((best[1] < 0) | (value > best[0]) | (isNaN(value) & ~isNaN(best[0])));
    Size position = flatten(after(index, leading), after(x.shape(), leading));
    return Scalars{select(wins, value, best[0]), select(wins, position, best[1])};
  };
  return foldAllOver(taps, none, improve).back();
}

Tensor argMaxPool(const Tensor &x, llvm::ArrayRef<WindowAxis> window) {
  Sliding sliding(x.shape(), window);
  return generate(sliding.shape(), [&](const Index &place) {
    return firstMaximum(x, sliding.taps(),
                        [&](const Index &tap) { return sliding.source(place, tap); });
  });
}

/// How many taps of the window at `place` count toward its average.
static Size countedTaps(const WindowAxis &axis, const Size &place, const Size &length,
                        Padding padding) {
  bool counts = padding == Padding::Counts;
  if (!axis.roundUp && (counts || (axis.low == 0 && axis.high == 0)))
    return axis.size;
  auto tapsBefore = [&](const Size &element) {
    Size distance = element + axis.low - place * axis.stride;
    return min(max(ceilDiv(distance, axis.dilation), 0), axis.size);
  };
  return counts ? tapsBefore(length + axis.high) : tapsBefore(length) - tapsBefore(0);
}

Tensor averagePool(const Tensor &x, llvm::ArrayRef<WindowAxis> window, Padding padding) {
  Tensor sums = sumPool(atLeastF32(x), window);
  Shape shape = x.shape();
  return generate(sums.shape(), [&](const Index &i) {
    Scalar count = Scalar::integer(1, sums.dtype());
    for (auto [axis, place, length] :
         llvm::zip(llvm::reverse(window), llvm::reverse(i), llvm::reverse(shape)))
      count = count * cast(countedTaps(axis, place, length, padding), sums.dtype());
    return cast(sums.at(i) / count, x.dtype());
  });
}

using Finder = llvm::function_ref<Sliding::Source(const Index &)>;

/// `pooled` gets a window's sizes, and what finds its elements.
static Tensor poolAdaptively(const Tensor &x, llvm::ArrayRef<Size> sizes,
                             llvm::function_ref<Scalar(const Shape &, Finder)> pooled) {
  int64_t leading = requireMinRank(x, std::ssize(sizes), "the input").rank() - std::ssize(sizes);
  Shape shape = firstOf(x.shape(), leading);
  for (const Size &size : sizes)
    shape.push_back(requireSize(size, "cannot pool to a size of {0}"));
  return generate(shape, [&](const Index &i) {
    Index start = i;
    Shape taps;
    for (int64_t axis = leading; axis < x.rank(); ++axis) {
      Size place = shape[axis] == 1 ? 0 : i[axis];
      start[axis] = floorDiv(place * x.dim(axis), shape[axis]);
      taps.push_back(ceilDiv((place + 1) * x.dim(axis), shape[axis]) - start[axis]);
    }
    return pooled(taps, [&](const Index &tap) {
      Sliding::Source source{start, true};
      for (auto [position, offset] : llvm::zip(llvm::drop_begin(source.index, leading), tap))
        position = position + offset;
      return source;
    });
  });
}

Tensor adaptiveAveragePool(const Tensor &x, llvm::ArrayRef<Size> sizes) {
  DType wide = atLeastF32(x.dtype());
  return poolAdaptively(x, sizes, [&](const Shape &taps, Finder find) {
    Scalar total =
        sumOver(taps, wide, [&](const Index &tap) { return cast(x.at(find(tap).index), wide); });
    return cast(total / cast(product(taps), wide), x.dtype());
  });
}

Tensor adaptiveMaxPool(const Tensor &x, llvm::ArrayRef<Size> sizes) {
  return poolAdaptively(x, sizes, [&](const Shape &taps, Finder find) {
    return foldOver(taps, Scalar::lowest(x.dtype()),
                    [&](const Index &tap, Scalar top) { return max(top, x.at(find(tap).index)); });
  });
}

Tensor adaptiveArgMaxPool(const Tensor &x, llvm::ArrayRef<Size> sizes) {
  return poolAdaptively(
      x, sizes, [&](const Shape &taps, Finder find) { return firstMaximum(x, taps, find); });
}

//===----------------------------------------------------------------------===//
// Windows as axes
//===----------------------------------------------------------------------===//

Tensor unfoldWindows(const Tensor &x, llvm::ArrayRef<WindowAxis> window) {
  Sliding sliding(x.shape(), window);
  int64_t leading = x.rank() - std::ssize(window);
  Shape shape =
      joined({firstOf(x.shape(), leading), sliding.taps(), after(sliding.shape(), leading)});
  return generate(shape, [&](const Index &i) {
    auto [index, valid] = sliding.source(joined({firstOf(i, leading), after(i, x.rank())}),
                                         after(firstOf(i, x.rank()), leading));
    return x.atIf(valid, index);
  });
}

Tensor foldWindows(const Tensor &windows, llvm::ArrayRef<WindowAxis> window,
                   llvm::ArrayRef<Size> sizes) {
  int64_t spatial = std::ssize(window);
  if (std::ssize(sizes) != spatial)
    invalid("found {0} sizes for a window of {1} axes", sizes.size(), spatial);
  int64_t leading = requireMinRank(windows, 2 * spatial, "the input").rank() - 2 * spatial;
  Sliding sliding(sizes, window);
  Shape outer = firstOf(windows.shape(), leading);
  Tensor x = requireShape(windows, joined({outer, sliding.taps(), sliding.shape()}), "the windows");
  return generate(joined({outer, sizes}), [&](const Index &i) {
    return sumOver(sliding.taps(), x.dtype(), [&](const Index &tap) {
      Index index = joined({firstOf(i, leading), tap});
      Scalar covered = true;
      for (auto [number, axis] : llvm::enumerate(window)) {
        auto [at, valid] =
            axis.placeOver(i[leading + number], tap[number], sliding.shape()[number]);
        index.push_back(at);
        covered = covered & valid;
      }
      return x.atIf(covered, index);
    });
  });
}

} // namespace pliant
