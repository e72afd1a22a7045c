//===- Slices.cpp - Reading and writing boxes of elements -----------------===//

#include "compiler/builder/ops/Slices.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Rounding.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/core/WriteBack.h"
#include "compiler/builder/ops/Indexing.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

static void requireOneForEachAxis(size_t count, llvm::ArrayRef<Size> shape, const char *what) {
  if (count != shape.size())
    invalid("found {0} {1} for the shape {2}", count, what, str(shape));
}

/// Returns the lengths as valid sizes.
static Shape requireWithin(const Box &box, llvm::ArrayRef<Size> shape) {
  requireOneForEachAxis(box.starts.size(), shape, "offsets");
  requireOneForEachAxis(box.lengths.size(), shape, "sizes");
  requireOneForEachAxis(box.steps.size(), shape, "strides");
  Shape lengths;
  for (const auto [axis, size, start, step] : llvm::enumerate(shape, box.starts, box.steps)) {
    const Size length = requireSize(box.lengths[axis], "a slice cannot have the size {0}");
    Scalar fits = inBounds(start, size) & inBounds(start + (length - 1) * step, size);
    // The product above must not have wrapped around.
    if (step != 1)
      fits = fits & (abs(cast(length - 1, DType::F64) * cast(step, DType::F64)) < 0x1p62);
    if (step != 1 || !provablyAtMost(0, start) || !provablyAtMost(start + length, size))
      check(
          equal(length, 0) | fits,
          "a slice of {0} elements from {1} on, {2} apart, does not fit into axis {3} of size {4}",
          {length, start, step, axis, size});
    lengths.push_back(length);
  }
  return lengths;
}

static Index placeIn(const Box &box, const Index &index) {
  Index place;
  for (auto [i, start, step] : llvm::zip_equal(index, box.starts, box.steps))
    place.push_back(start + i * step);
  return place;
}

static bool isWhole(const Box &box, const Shape &lengths, const Tensor &x) {
  return lengths == x.shape() && llvm::all_of(box.steps, [](const Size &s) { return s == 1; });
}

Tensor extractBox(const Tensor &x, const Box &box) {
  const Shape lengths = requireWithin(box, x.shape());
  if (isWhole(box, lengths, x))
    return x;
  return generate(lengths, [&](const Index &i) { return x.at(placeIn(box, i)); });
}

Tensor insertBox(const Tensor &x, const Box &box, const Tensor &content) {
  if (x.dtype() != content.dtype())
    invalid("cannot insert {0} into {1}", content.str(), x.str());
  const Tensor part = requireShape(content, requireWithin(box, x.shape()), "the inserted tensor");
  if (isWhole(box, part.shape(), x))
    return part;
  auto place = [&](const Index &i) { return placeIn(box, i); };
  if (std::optional<Tensor> written = isExported() ? std::nullopt : writeBack(x, part, place))
    return *written;
  return update({x}, part.shape(),
                [&](const Index &i, llvm::ArrayRef<Buffer> out) {
                  out[0].write(placeIn(box, i), part.at(i));
                })
      .front();
}

static Sizes requireFitting(llvm::ArrayRef<Size> lengths, llvm::ArrayRef<Size> shape) {
  requireOneForEachAxis(lengths.size(), shape, "slice sizes");
  Sizes checked;
  for (const auto [axis, length, size] : llvm::enumerate(lengths, shape)) {
    checked.push_back(requireSize(length, "a slice cannot have the size {0}"));
    check(Scalar(checked.back()) <= size,
          "a slice of {0} elements does not fit into axis {1} of size {2}",
          {checked.back(), axis, size});
  }
  return checked;
}

static Size clampedStart(Scalar start, const Size &length, const Size &size) {
  return resolveIndex(start, size - length + 1, BadIndex::Clamp).at;
}

Box clampedBox(llvm::ArrayRef<Size> shape, llvm::ArrayRef<Scalar> starts,
               llvm::ArrayRef<Size> lengths) {
  requireOneForEachAxis(starts.size(), shape, "start indices");
  Box box{.lengths = requireFitting(lengths, shape), .steps = Sizes(shape.size(), 1)};
  for (auto [start, length, size] : llvm::zip_equal(starts, box.lengths, shape))
    box.starts.push_back(clampedStart(start, length, size));
  return box;
}

Tensor padInterior(const Tensor &x, llvm::ArrayRef<Size> low, llvm::ArrayRef<Size> high,
                   llvm::ArrayRef<Size> interior, Scalar value) {
  requireOneForEachAxis(interior.size(), x.shape(), "interior paddings");
  requireOneForEachAxis(high.size(), x.shape(), "high paddings");
  Shape shape, periods;
  for (auto [size, gap] : llvm::zip_equal(x.shape(), interior)) {
    periods.push_back(requireSize(gap, "interior padding cannot be {0}") + 1);
    check(cast(size, DType::F64) * cast(periods.back() - 1, DType::F64) <= 0x1p56,
          "an interior padding of {0} is too large", {gap});
    shape.push_back(size + max(size - 1, 0) * (periods.back() - 1));
  }
  if (shape == x.shape())
    return pad(x, low, high, value);
  const auto spread = [&](const Index &index) {
    Index source;
    Scalar isElement = true;
    for (auto [i, period] : llvm::zip_equal(index, periods)) {
      source.push_back(floorDiv(i, period));
      isElement = isElement & equal(mod(i, period), 0);
    }
    return x.atIf(isElement, source, value);
  };
  const Tensor spaced = isExported() ? insertBox(full(shape, cast(value, x.dtype())),
                                                 {Sizes(x.rank(), 0), x.shape(), periods}, x)
                                     : generate(shape, spread);
  return pad(spaced, low, high, value);
}

//===----------------------------------------------------------------------===//
// Gather and scatter
//===----------------------------------------------------------------------===//

namespace {

/// A layout that has been checked against its tensors.
class Slicing {
public:
  Slicing(const SliceLayout &layout, const Tensor &operand, const Tensor &given)
      : layout(layout), rank(operand.rank()), indices(requireIntegers(given, "the indices")) {
    const int64_t last = layout.coordinateAxis;
    if (last == indices.rank())
      indices = unsqueeze(indices, {last});
    requireAxes({last}, indices.rank());
    requireEqual(indices.dim(last), layout.indexed.size(),
                 "the indices hold {0} coordinates, but {1} axes are indexed");
    rows = erased(indices.shape(), last);

    requireAxes(concatenated(layout.collapsed, layout.operandBatch), rank);
    requireAxes(concatenated(layout.indexed, layout.operandBatch), rank);
    requireAxes(concatenated(layout.indicesBatch, {last}), indices.rank());
    requireAxes(layout.window, std::ssize(rows) + std::ssize(layout.window));
    for (int64_t axis = 0; axis < rank; ++axis)
      if (!llvm::is_contained(concatenated(layout.collapsed, layout.operandBatch), axis))
        spanned.push_back(axis);
    if (spanned.size() != layout.window.size() || !llvm::is_sorted(layout.window) ||
        layout.operandBatch.size() != layout.indicesBatch.size())
      invalid("the dimension numbers do not fit {0} and {1}", operand.str(), given.str());
    for (auto [own, theirs] : llvm::zip_equal(layout.operandBatch, layout.indicesBatch))
      requireEqual(operand.dim(own), indices.dim(theirs),
                   "the operand has a batch size of {0}, but the indices of {1}");
  }

  /// Interleaves what says which slice with what runs within it.
  Sizes merge(llvm::ArrayRef<Size> row, llvm::ArrayRef<Size> within) const {
    Sizes all(row);
    for (auto [axis, size] : llvm::zip_equal(layout.window, within))
      all.insert(all.begin() + axis, size);
    return all;
  }

  std::pair<Sizes, Sizes> separate(llvm::ArrayRef<Size> all) const {
    Sizes row, within;
    for (auto [axis, size] : llvm::enumerate(all))
      (llvm::is_contained(layout.window, axis) ? within : row).push_back(size);
    return {row, within};
  }

  /// The operand's index at which a slice starts. `resolve` gets each coordinate and its axis.
  Index startOf(const Index &row, llvm::function_ref<Size(Scalar, int64_t)> resolve) const {
    Index start(rank);
    for (auto [column, axis] : llvm::enumerate(layout.indexed))
      start[axis] = resolve(indices.at(inserted(row, layout.coordinateAxis, column)), axis);
    for (auto [own, theirs] : llvm::zip_equal(layout.operandBatch, layout.indicesBatch))
      start[own] = row[theirs - (theirs > layout.coordinateAxis)];
    return start;
  }

  Index offset(Index start, const Index &within) const {
    for (auto [axis, i] : llvm::zip_equal(spanned, within))
      start[axis] = start[axis] + i;
    return start;
  }

  Shape rows;
  /// The operand's axes that the window's axes stand for.
  Axes spanned;

private:
  static Axes concatenated(const Axes &a, const Axes &b) {
    return llvm::to_vector<4>(llvm::concat<const int64_t>(a, b));
  }

  static void requireAxes(const Axes &axes, int64_t rank) {
    if (normalizeAxes(axes, rank) != llvm::to_vector<4>(std::set(axes.begin(), axes.end())))
      invalid("the dimension numbers hold a negative axis");
  }

  const SliceLayout &layout;
  int64_t rank;
  Tensor indices;
};

} // namespace

Tensor gatherBoxes(const Tensor &x, const Tensor &indices, const SliceLayout &layout,
                   llvm::ArrayRef<Size> given) {
  const Slicing slicing(layout, x, indices);
  requireOneForEachAxis(given.size(), x.shape(), "slice sizes");
  Sizes lengths(given);
  // Along these axes, a result that has elements reads one, whatever the slice size says.
  Scalar hasElements = true;
  for (const int64_t axis : llvm::concat<const int64_t>(layout.collapsed, layout.operandBatch)) {
    lengths[axis] = min(x.dim(axis), 1);
    hasElements = hasElements & (Scalar(x.dim(axis)) > 0);
  }
  lengths = requireFitting(lengths, x.shape());
  const Shape shape = slicing.merge(
      slicing.rows, llvm::map_to_vector(slicing.spanned, [&](int64_t a) { return lengths[a]; }));
  check(hasElements | equal(product(shape), 0), "cannot gather elements from an empty axis");

  return generate(shape, [&](const Index &i) {
    const auto [row, within] = slicing.separate(i);
    const Index start = slicing.startOf(row, [&](Scalar coordinate, int64_t axis) {
      return clampedStart(coordinate, lengths[axis], x.dim(axis));
    });
    return x.at(slicing.offset(start, within));
  });
}

Tensors scatterBoxes(llvm::ArrayRef<Tensor> operands, const Tensor &indices,
                     llvm::ArrayRef<Tensor> updates, const SliceLayout &layout,
                     llvm::function_ref<Scalars(const Scalars &, const Scalars &)> combine) {
  const Tensor &x = operands.front();
  const Slicing slicing(layout, x, indices);
  requireRank(updates.front(), std::ssize(slicing.rows) + std::ssize(layout.window), "the updates");
  const Shape window = slicing.separate(updates.front().shape()).second;
  for (const Tensor &operand : operands)
    requireShape(operand, x.shape(), "an operand");
  for (const Tensor &values : updates)
    requireShape(values, slicing.merge(slicing.rows, window), "the updates");

  // StableHLO rounds after each update. In 16 bits that would ruin a long sum, which is kept wide.
  constexpr int64_t kMostRoundedUpdates = 8;
  const bool roundsEach = provablyAtMost(product(slicing.rows), kMostRoundedUpdates);

  const auto scatterAll = [&](const Index &, llvm::ArrayRef<Buffer> out) {
    forEachIndex(slicing.rows, [&](const Index &row) {
      // Bounded, so that adding an offset cannot wrap around.
      const Index start = slicing.startOf(row, [&](Scalar coordinate, int64_t) {
        return max(min(resolveIndex(coordinate, 0, BadIndex::Skip).at, kLargestSize),
                   -kLargestSize);
      });
      forEachIndex(window, [&](const Index &within) {
        const Index target = slicing.offset(start, within);
        Scalar inside = true;
        for (auto [i, size] : llvm::zip_equal(target, x.shape()))
          inside = inside & inBounds(i, size);
        when(inside, [&] {
          Scalars old, added;
          for (auto [buffer, values] : llvm::zip_equal(out, updates)) {
            old.push_back(buffer.read(target));
            added.push_back(values.at(slicing.merge(row, within)));
          }
          for (auto [buffer, element] : llvm::zip_equal(out, combine(old, added)))
            buffer.write(target, roundsEach ? asStored(element) : element);
        });
      });
    });
  };
  return update(operands, {}, scatterAll);
}

} // namespace pliant
