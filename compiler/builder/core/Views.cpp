//===- Views.cpp - The same elements, arranged differently ----------------===//

#include "compiler/builder/core/Views.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Growth.h"
#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/State.h"
#include "compiler/ir/Queries.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

Axes normalizeAxes(llvm::ArrayRef<int64_t> axes, int64_t rank) {
  Axes result;
  for (int64_t axis : axes) {
    if (axis < -rank || axis >= rank)
      invalid("axis {0} is out of range for rank {1}", axis, rank);
    if (llvm::is_contained(result, (axis + rank) % rank))
      invalid("axis {0} is given twice", axis);
    result.push_back((axis + rank) % rank);
  }
  llvm::sort(result);
  return result;
}

Axes axesFrom(int64_t first, const Tensor &x) {
  return llvm::to_vector<4>(llvm::seq(std::min(first, x.rank()), x.rank()));
}

Tensor transpose(const Tensor &x, llvm::ArrayRef<int64_t> permutation) {
  if (std::ssize(normalizeAxes(permutation, x.rank())) != x.rank())
    invalid("a permutation of {0} axes does not fit {1}", permutation.size(), x.str());
  Shape shape = llvm::map_to_vector<4>(permutation, [&](int64_t axis) { return x.dim(axis); });
  return generate(shape, [&](const Index &i) {
    Index source(i.size());
    for (auto [position, axis] : llvm::zip_equal(i, permutation))
      source[x.axis(axis)] = position;
    return x.at(source);
  });
}

Tensor moveAxis(const Tensor &x, int64_t from, int64_t to) {
  Axes order = axesFrom(0, x);
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

//===----------------------------------------------------------------------===//
// Reshaping
//===----------------------------------------------------------------------===//

/// If each of `from` is the product of a run of `to`, returns the length of each run.
static std::optional<Axes> splitRuns(llvm::ArrayRef<Size> from, llvm::ArrayRef<Size> to) {
  Axes runs;
  for (const Size &size : from) {
    size_t length = 0;
    while (product(to.take_front(length)) != size)
      if (++length > to.size())
        return std::nullopt;
    runs.push_back(static_cast<int64_t>(length));
    to = to.drop_front(length);
  }
  return product(to) == 1 ? std::optional(runs) : std::nullopt;
}

/// Whether `view` may read the same elements again as the index of `axis` counts.
static bool repeatsAlong(ir::GenerateOp view, size_t axis) {
  mlir::Value index = view.getBody()->getArgument(axis);
  return index.use_empty() || (view.getBody()->back().getOperand(0).getDefiningOp<ir::LoadOp>() &&
                               llvm::any_of(index.getUsers(), llvm::IsaPred<ir::FloorDivOp>));
}

/// `shape`, with each size that is a broadcast of one of `target` replaced by that one, if that
/// makes their products equal. No size grows by it, so either all stay or there are no elements.
static Shape inTermsOf(llvm::ArrayRef<Size> target, const Shape &shape) {
  Shape narrowed = shape;
  for (Size &size : narrowed) {
    const Size *source = llvm::find_if(target, [&](const Size &other) {
      return !size.constant() && !other.constant() && broadcastOf({size, other}) == size;
    });
    if (source != target.end())
      size = *source;
  }
  return product(narrowed) == product(target) ? narrowed : shape;
}

/// Regroups outer axes of a broadcast by dividing the index, so that the repeats are never stored.
/// That is how several attention heads share one head of keys.
static std::optional<Tensor> mergeRepeats(const Tensor &x, llvm::ArrayRef<Size> target) {
  Shape shape = inTermsOf(target, x.shape());
  auto view = x.value().getDefiningOp<ir::GenerateOp>();
  auto alike = [](const auto &a, const auto &b) {
    return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  };
  // The axes between those that stay have equally many elements in both shapes, or `x` has none.
  size_t inner = alike(llvm::reverse(shape), llvm::reverse(target));
  llvm::ArrayRef<Size> from = llvm::ArrayRef(shape).drop_back(inner), to = target.drop_back(inner);
  size_t outer = alike(from, to);
  from = from.drop_front(outer);
  to = to.drop_front(outer);
  auto isDivisor = [](const Size &size) { return size.constant() > 0; };
  auto repeats = [&](size_t axis) { return from[axis] != 1 && repeatsAlong(view, outer + axis); };
  if (!view || inner == 0 || llvm::none_of(llvm::seq(from.size()), repeats) ||
      !llvm::all_of(from.drop_front(), isDivisor))
    return std::nullopt;
  return generate(target, [&](const Index &i) {
    Index source(llvm::ArrayRef(i).take_front(outer));
    source.append(unflatten(flatten(llvm::ArrayRef(i).slice(outer, to.size()), to), from));
    llvm::append_range(source, llvm::ArrayRef(i).take_back(inner));
    return x.at(source);
  });
}

Tensor reshape(const Tensor &x, llvm::ArrayRef<Size> shape) {
  Shape target;
  for (const Size &size : shape)
    target.push_back(requireSize(size, "cannot reshape to the negative size {0}"));
  if (product(target) != x.count()) {
    // A product that wraps around must not pass for the right one.
    Scalar count = 1.0;
    for (const Size &size : target)
      count = count * cast(size, DType::F64);
    check(count <= static_cast<double>(kLargestSize), "the new shape has too many elements");
    requireEqual(x.count(), product(target), "cannot reshape {0} elements into a shape of {1}");
    target = Builder::current().resolve(target);
  }
  if (target == x.shape())
    return x;

  std::optional<Axes> runs = splitRuns(x.shape(), target);
  if (std::optional<Tensor> merged = runs ? std::nullopt : mergeRepeats(x, target))
    return *merged;
  if (!runs || isKnown(x.value()))
    return reinterpret(x, target);
  return generate(target, [&](const Index &i) {
    Index source;
    size_t first = 0;
    for (int64_t length : *runs) {
      source.push_back(flatten(llvm::ArrayRef(i).slice(first, length),
                               llvm::ArrayRef(target).slice(first, length)));
      first += length;
    }
    return x.at(source);
  });
}

Tensor reshapeInferring(const Tensor &x, llvm::ArrayRef<Size> asked) {
  const Shape shape = llvm::map_to_vector<4>(asked, requireNoOverflow);
  Scalars isOpen;
  Size openCount, given = 1;
  for (const Size &size : shape) {
    isOpen.push_back(equal(size, -1));
    openCount = openCount + cast(isOpen.back(), DType::I64).size();
    given = given * select(isOpen.back(), 1, size).size();
  }
  check(Scalar(openCount) <= 1, "a new shape may have one size of -1, but this one has {0}",
        {openCount});
  // Algebra can tell the open size even where the others turn out to be 0.
  std::optional<Size> inferred = exactQuotient(x.count(), given);
  if (!inferred || given.mayWrap()) {
    check(equal(openCount, 0) | notEqual(given, 0),
          "cannot work out a size of -1 when another size is 0");
    inferred = floorDiv(x.count(), given);
  }
  Shape target;
  for (auto [size, open] : llvm::zip_equal(shape, isOpen))
    target.push_back(select(open, *inferred, size).size());
  return reshape(x, target);
}

Tensor unsqueeze(const Tensor &x, llvm::ArrayRef<int64_t> axes) {
  Shape shape = x.shape();
  for (int64_t axis : normalizeAxes(axes, x.rank() + std::ssize(axes)))
    shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor &x, llvm::ArrayRef<int64_t> axes) {
  Axes dropped = normalizeAxes(axes, x.rank());
  Shape shape;
  for (auto [axis, size] : llvm::enumerate(x.shape())) {
    if (llvm::is_contained(dropped, axis))
      requireEqual(size, 1, "cannot squeeze axis " + std::to_string(axis) + ", whose size is {0}");
    else
      shape.push_back(size);
  }
  return reshape(x, shape);
}

//===----------------------------------------------------------------------===//
// Broadcasting
//===----------------------------------------------------------------------===//

Tensor broadcastInto(const Tensor &x, llvm::ArrayRef<Size> shape, llvm::ArrayRef<int64_t> axes) {
  auto rank = std::ssize(shape);
  if (std::ssize(normalizeAxes(axes, rank)) != x.rank())
    invalid("cannot broadcast {0} along {1} axes", x.str(), axes.size());
  Shape target;
  for (const Size &size : shape)
    target.push_back(requireSize(size, "cannot broadcast to the negative size {0}"));
  auto ofSource = [&](const Sizes &all) {
    return llvm::map_to_vector<4>(axes, [&](int64_t axis) { return all[(axis + rank) % rank]; });
  };
  for (auto [size, extent] : llvm::zip_equal(x.shape(), ofSource(target)))
    check(equal(size, extent) | equal(size, 1), "cannot broadcast size {0} to {1}", {size, extent});
  if (target == x.shape() && llvm::equal(axes, axesFrom(0, x)))
    return x;
  return generate(target,
                  [&](const Index &i) { return x.atBroadcast(ofSource(i), ofSource(target)); });
}

Tensor broadcastTo(const Tensor &x, llvm::ArrayRef<Size> shape) {
  int64_t rank = std::ssize(shape);
  if (rank < x.rank())
    invalid("cannot broadcast {0} to shape {1}", x.str(), str(shape));
  return broadcastInto(x, shape, llvm::to_vector(llvm::seq(rank - x.rank(), rank)));
}

Tensor requireShape(const Tensor &x, llvm::ArrayRef<Size> shape, const std::string &what) {
  if (std::ssize(shape) != x.rank())
    invalid("{0} is {1}, but shape {2} is needed", what, x.str(), str(shape));
  Shape agreed;
  for (auto [axis, size] : llvm::enumerate(shape))
    agreed.push_back(requireEqual(x.dim(static_cast<int64_t>(axis)), size,
                                  "dimension " + std::to_string(axis) + " of " + verbatim(what) +
                                      " is {0}, but {1} is needed"));
  agreed = Builder::current().resolve(agreed);
  return agreed == x.shape() ? x : reinterpret(x, agreed);
}

//===----------------------------------------------------------------------===//
// Parts
//===----------------------------------------------------------------------===//

Tensor narrow(const Tensor &x, int64_t axis, const Size &start, const Size &length,
              const Size &step) {
  axis = x.axis(axis);
  Shape shape = x.shape();
  if (start == 0 && length == shape[axis] && step == 1)
    return x;
  shape[axis] = length;
  return generate(shape, [&](Index i) {
    i[axis] = start + i[axis] * step;
    return x.at(i);
  });
}

Tensor slice(const Tensor &x, int64_t axis, const Size &start, const Size &end, const Size &step) {
  Size size = x.dim(axis);
  check(notEqual(step, 0), "a slice's step cannot be 0");
  // Going backward, the bounds lie in [-1, size - 1].
  Size backward = cast(Scalar(step) < 0, DType::I64).size();
  auto clamped = [&](const Size &bound) {
    // This is how formats say "to the end". A sum of two dimensions is not seen to be less.
    if (bound.range().lowest >= kLargestSize)
      return size - backward;
    Size near = bound.mayWrap() ? min(max(bound, -kLargestSize - 1), kLargestSize) : bound;
    Size fromStart = select(Scalar(near) < 0, near + size, near).size();
    return min(max(fromStart, -backward), size - backward);
  };
  Size first = clamped(start), direction = 1 - 2 * backward;
  Size stride = min(max(step, -kLargestSize), kLargestSize);
  // Where a crop may leave nothing, it does not matter where that starts.
  if (backward == 0 && start.constant() && start.range().within(0, kLargestSize) &&
      !provablyAtMost(first, clamped(end)))
    first = start;
  Size span = max((clamped(end) - first) * direction, 0);
  // Wherever `x[i : i + 1]` lies, it has at most one element.
  if (std::optional<int64_t> most = (end - start).constant();
      most >= 0 && !start.constant() && backward == 0)
    span = min(span, *most);
  return narrow(x, axis, first, ceilDiv(span, max(stride * direction, 1)), stride);
}

Tensor pick(const Tensor &x, int64_t axis, const Size &position) {
  axis = x.axis(axis);
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return generate(shape, [&](Index i) {
    i.insert(i.begin() + axis, position);
    return x.at(i);
  });
}

Tensor reverse(const Tensor &x, llvm::ArrayRef<int64_t> axes) {
  const Axes reversed = normalizeAxes(axes, x.rank());
  if (reversed.empty())
    return x;
  return generate(x.shape(), [&](Index i) {
    for (const int64_t axis : reversed)
      i[axis] = x.dim(axis) - 1 - i[axis];
    return x.at(i);
  });
}

/// As a formula, a concatenation tests every part for each element. It can be fused and folded.
static constexpr size_t kMostTestedParts = 8;
/// More parts are joined in groups, so that no kernel grows with their number.
static constexpr size_t kMostParts = 64, kPartsInGroup = 16;

/// Writes each part straight to its place. Along the last axis, a row of the result takes its share
/// of all parts at once, since their shares may be shorter than a line of the cache.
static Tensor copyParts(const Tensors &parts, int64_t axis, const Shape &whole) {
  Tensor result = uninitialized(whole, parts.front().dtype());
  if (axis == 0 || axis != result.rank() - 1) {
    Size start = 0;
    for (const Tensor &part : parts) {
      auto copy = [&](const Index &i, llvm::ArrayRef<Buffer> out) {
        out[0].write(replaced(i, axis, start + i[axis]), part.at(i));
      };
      result = update(result, part.shape(), copy).front();
      start = start + part.dim(axis);
    }
    return result;
  }
  auto copyRow = [&](const Index &row, llvm::ArrayRef<Buffer> out) {
    Size start = 0;
    for (const Tensor &part : parts) {
      forEachApart(part.dim(axis), [&](const Size &i) {
        out[0].write(joined({row, start + i}), part.at(joined({row, i})));
      });
      start = start + part.dim(axis);
    }
  };
  return update(result, erased(whole, axis), copyRow).front();
}

/// The same for parts of one shape, by a single sweep that copies an element of each.
static Tensor interleave(const Tensors &parts, int64_t axis, const Shape &whole) {
  const Tensor &first = parts.front();
  auto copy = [&](const Index &i, llvm::ArrayRef<Buffer> out) {
    for (auto [number, part] : llvm::enumerate(parts))
      out[0].write(replaced(i, axis, first.dim(axis) * number + i[axis]), part.at(i));
  };
  return update({uninitialized(whole, first.dtype())}, first.shape(), copy).front();
}

Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t axis) {
  if (parts.empty())
    invalid("there is nothing to concatenate");
  axis = parts.front().axis(axis);
  Shape shape = parts.front().shape();
  Tensors filled;
  for (auto [number, part] : llvm::enumerate(parts)) {
    if (part.dtype() != parts.front().dtype() || part.rank() != parts.front().rank())
      invalid("cannot concatenate {0} and {1}", parts.front().str(), part.str());
    shape[axis] = part.dim(axis);
    Tensor checked = requireShape(part, shape, "operand " + std::to_string(number));
    if (shape[axis] != 0)
      filled.push_back(checked);
  }
  if (filled.size() <= 1)
    return filled.empty() ? parts.front() : filled.front();
  if (growsAsState(filled.front(), axis) || growsInLoop(filled.front(), axis))
    return appendAlong(filled.front(), concat(llvm::ArrayRef(filled).drop_front(), axis), axis);
  if (filled.size() > kMostParts) {
    Tensors groups;
    for (size_t first = 0; first < filled.size(); first += kPartsInGroup)
      groups.push_back(
          concat(llvm::ArrayRef(filled).drop_front(first).take_front(kPartsInGroup), axis));
    return concat(groups, axis);
  }
  shape[axis] = 0;
  for (const Tensor &part : filled)
    shape[axis] = shape[axis] + part.dim(axis);
  auto isLikeFirst = [&](const Tensor &part) { return part.dim(axis) == filled.front().dim(axis); };
  auto isConstant = [](const Tensor &part) { return isMadeOfWeights(part.value()); };
  const bool mayBeFolded = allIndices(shape, kMostFollowed) || llvm::all_of(filled, isConstant);
  if (filled.size() > kMostTestedParts && !mayBeFolded && !isExported())
    return llvm::all_of(filled, isLikeFirst) ? interleave(filled, axis, shape)
                                             : copyParts(filled, axis, shape);
  return generate(shape, [&](Index i) {
    Scalar element = 0;
    for (const Tensor &part : filled) {
      element = part.atIf(inBounds(i[axis], part.dim(axis)), i, element);
      i[axis] = i[axis] - part.dim(axis);
    }
    return element;
  });
}

Tensor stack(llvm::ArrayRef<Tensor> parts, int64_t axis) {
  Tensors slices;
  for (const Tensor &part : parts)
    slices.push_back(unsqueeze(part, {axis}));
  return concat(slices, axis);
}

} // namespace pliant
