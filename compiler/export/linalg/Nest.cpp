//===- Nest.cpp - Loops, and the reads that affine maps can say -----------===//

#include "compiler/export/linalg/Nest.h"
#include "compiler/ir/Queries.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::exported {

std::optional<SmallVector<unsigned>> Read::order() const {
  SmallVector<unsigned> loops;
  for (const Position &position : positions)
    for (const Position::Step &step : position.steps) {
      if (!position.areDigits || llvm::is_contained(loops, step.loop))
        return std::nullopt;
      loops.push_back(step.loop);
    }
  return loops;
}

void Nest::addLoops(ValueRange index, ArrayRef<Size> extents, bool areReductions) {
  for (auto [i, extent] : llvm::zip_equal(index, extents)) {
    if (areReductions && extent == 1)
      zeros.push_back(i);
    else
      loops.push_back({i, extent, areReductions});
  }
}

bool Nest::isInvariant(Value value) const {
  return !root->isAncestor(value.getParentBlock()->getParentOp());
}

bool Nest::isInvariant(const Size &size) const {
  return !size.anyAtom(
      [&](const Atom &atom) { return atom.handle && !isInvariant(SizeAnalysis::valueOf(atom)); });
}

Sizes Nest::shape() const {
  Sizes extents;
  for (const Loop &loop : loops)
    if (!loop.isReduction)
      extents.push_back(loop.extent);
  return extents;
}

Sizes Nest::extentsOf(ArrayRef<unsigned> numbers) const {
  return llvm::map_to_vector<4>(numbers, [&](unsigned number) { return loops[number].extent; });
}

SmallVector<unsigned> Nest::spanningLoops() const {
  SmallVector<unsigned> numbers;
  for (auto [number, loop] : llvm::enumerate(loops))
    if (!loop.isReduction && loop.extent != 1)
      numbers.push_back(number);
  return numbers;
}

//===----------------------------------------------------------------------===//
// Finding reads
//===----------------------------------------------------------------------===//

/// Puts `steps` into the order of digits, if there is one.
static bool sortAsDigits(MutableArrayRef<Position::Step> steps, ArrayRef<Loop> loops) {
  auto isNextAbove = [&](const Position::Step &high, const Position::Step &low) {
    return high.distance == low.distance * loops[low.loop].extent;
  };
  for (size_t place = 0; place < steps.size(); ++place) {
    const MutableArrayRef<Position::Step> rest = steps.drop_front(place);
    Position::Step *next = llvm::find_if(rest, [&](const Position::Step &step) {
      return place > 0 ? isNextAbove(steps[place - 1], step)
                       : llvm::none_of(rest, [&](auto &it) { return isNextAbove(it, step); });
    });
    if (next == rest.end())
      return false;
    std::swap(rest.front(), *next);
  }
  return true;
}

std::optional<Position> Nest::positionOf(Value index) const {
  Position position;
  position.offset = writer.sizeOf(index).substitute([&](const Atom &atom) -> std::optional<Size> {
    const Value value = SizeAnalysis::valueOf(atom);
    const Loop *loop = llvm::find_if(loops, [&](const Loop &it) { return it.index == value; });
    if (loop != loops.end() && loop->extent == 1)
      return loop->first;
    return llvm::is_contained(zeros, value) ? std::optional(Size(0)) : std::nullopt;
  });
  for (auto [number, loop] : llvm::enumerate(loops)) {
    const Size i = writer.sizeOf(loop.index);
    const std::optional<Size> distance = position.offset.coefficientOf(*i.atom());
    if (!distance || !isInvariant(*distance))
      return std::nullopt;
    position.offset = position.offset + (loop.first - i) * *distance;
    if (*distance != 0)
      position.steps.push_back({static_cast<unsigned>(number), *distance});
  }
  if (!isInvariant(position.offset))
    return std::nullopt;

  position.areDigits = sortAsDigits(position.steps, loops);
  auto isConstant = [](const Position::Step &step) { return step.distance.constant() > 0; };
  const bool goesForward = position.steps.empty() ||
                           (position.areDigits ? provablyLess(0, position.steps.back().distance)
                                               : llvm::all_of(position.steps, isConstant));
  return goesForward ? std::optional(position) : std::nullopt;
}

std::optional<Read> Nest::readOf(Value tensor, ValueRange index) const {
  Read read{.tensor = tensor};
  read.crossesLow = read.crossesHigh = llvm::SmallBitVector(index.size());
  for (const Value i : index) {
    const std::optional<Position> position = positionOf(i);
    if (!position)
      return std::nullopt;
    read.positions.push_back(*position);
  }
  return read;
}

std::optional<Sizes> Nest::boundsIn(Value condition) const {
  if (auto both = condition.getDefiningOp<arith::AndIOp>()) {
    std::optional<Sizes> left = boundsIn(both.getLhs());
    const std::optional<Sizes> right = boundsIn(both.getRhs());
    if (!left || !right)
      return std::nullopt;
    left->append(*right);
    return left;
  }
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || !compare.getLhs().getType().isInteger(64))
    return std::nullopt;
  const Size a = writer.sizeOf(compare.getLhs()), b = writer.sizeOf(compare.getRhs());
  if (a.mayWrap() || b.mayWrap())
    return std::nullopt;
  switch (compare.getPredicate()) {
  case arith::CmpIPredicate::slt:
    return Sizes{b - a - 1};
  case arith::CmpIPredicate::sle:
    return Sizes{b - a};
  case arith::CmpIPredicate::sgt:
    return Sizes{a - b - 1};
  case arith::CmpIPredicate::sge:
    return Sizes{a - b};
  default:
    return std::nullopt;
  }
}

std::optional<Read> Nest::readOf(Value element) const {
  if (auto read = element.getDefiningOp<ir::ReadOp>())
    return readOf(read.getBuffer(), read.getIndex());
  if (auto load = element.getDefiningOp<ir::LoadOp>())
    return load.getGuard() ? std::nullopt : readOf(load.getTensor(), load.getIndex());

  // The padding's element is chosen just where the index is beyond an edge.
  auto select = element.getDefiningOp<arith::SelectOp>();
  auto load = select ? select.getTrueValue().getDefiningOp<ir::LoadOp>() : nullptr;
  if (!load || load.getGuard() != select.getCondition() || !isInvariant(select.getFalseValue()))
    return std::nullopt;
  const Type stored = elementTypeOf(load.getTensor());
  if (stored != load.getType() && !isRoundedTo(select.getFalseValue(), stored))
    return std::nullopt;
  std::optional<Read> read = readOf(load.getTensor(), load.getIndex());
  const std::optional<Sizes> bounds = boundsIn(load.getGuard());
  if (!read || !bounds)
    return std::nullopt;
  read->padding = select.getFalseValue();
  const Sizes index = writer.sizesOf(load.getIndex()), shape = writer.shapeOf(load.getTensor());
  for (const Size &bound : *bounds) {
    bool isEdge = false;
    for (auto [axis, i, size] : llvm::enumerate(index, shape)) {
      const bool isLow = bound == i, isHigh = bound == size - 1 - i;
      read->crossesLow[axis] = read->crossesLow[axis] || isLow;
      read->crossesHigh[axis] = read->crossesHigh[axis] || isHigh;
      isEdge |= isLow || isHigh;
    }
    if (!isEdge)
      return std::nullopt;
  }
  return read;
}

//===----------------------------------------------------------------------===//
// Writing their views
//===----------------------------------------------------------------------===//

/// A number that `size` never exceeds. It undoes the steps by which a window's places were counted,
/// the newest first, so that the input's length drops out of `2 * floor((length + 1) / 2) -
/// length`.
static int64_t upperBoundOf(const Size &size, int depth = 6) {
  constexpr int64_t kLargestDivisor = 1 << 10;
  const Size::Term *newest = nullptr;
  for (const Size::Term &term : size.terms())
    if (term.factors.size() == 1 && (!newest || term.factors[0]->id > newest->factors[0]->id))
      newest = &term;
  const int64_t plain = size.range().highest;
  if (depth == 0 || !newest || size.mayWrap() || std::abs(newest->coefficient) > kLargestDivisor)
    return plain;
  const Atom &atom = *newest->factors.front();
  const int64_t coefficient = newest->coefficient;
  const Size rest = size - Size(atom) * coefficient;

  if (atom.kind == Atom::Kind::FloorDiv) {
    const int64_t divisor = atom.operands[1].constant().value_or(0);
    if (divisor < 1 || divisor > kLargestDivisor)
      return plain;
    const Size multiple = atom.operands[0] - (coefficient > 0 ? 0 : divisor - 1);
    const int64_t scaled = upperBoundOf(rest * divisor + multiple * coefficient, depth - 1);
    return scaled < kLargestSize ? llvm::divideFloorSigned(scaled, divisor) : plain;
  }
  if (atom.kind != Atom::Kind::Max && atom.kind != Atom::Kind::Min)
    return plain;
  const int64_t first = upperBoundOf(rest + atom.operands[0] * coefficient, depth - 1);
  const int64_t second = upperBoundOf(rest + atom.operands[1] * coefficient, depth - 1);
  const bool takesLarger = (atom.kind == Atom::Kind::Max) == (coefficient > 0);
  return takesLarger ? std::max(first, second) : std::min(first, second);
}

/// How much padding `position` needs behind an axis of that `size`. A window may get a little more,
/// if that makes it a constant, as the model's own padding is.
static Size overhangOf(const Position &position, const Size &size, ArrayRef<Loop> loops) {
  constexpr int64_t kMostPadding = 1 << 10;
  Size overhang = position.offset + 1 - size;
  for (const Position::Step &step : position.steps)
    overhang = overhang + step.distance * (loops[step.loop].extent - 1);
  const int64_t bound = upperBoundOf(overhang);
  return max(!position.areDigits && bound <= kMostPadding ? Size(bound) : overhang, 0);
}

Box Nest::boxOf(ArrayRef<Position> positions) const {
  Box box;
  for (const Position &position : positions) {
    Size length = 1;
    for (const Position::Step &step : position.steps)
      length = length * loops[step.loop].extent;
    box.starts.push_back(position.offset);
    box.lengths.push_back(length);
    box.steps.push_back(position.steps.empty() ? 1 : position.steps.back().distance);
  }
  return box;
}

Shaped Nest::fetch(const Read &read) const {
  Shaped x = writer.tensorOf(read.tensor);
  Box box = boxOf(read.positions);
  if (read.padding) {
    Sizes low, high;
    for (auto [axis, position, size] : llvm::enumerate(read.positions, x.shape)) {
      low.push_back(read.crossesLow[axis] ? max(-position.offset, 0) : 0);
      high.push_back(read.crossesHigh[axis] ? overhangOf(position, size, loops) : 0);
      box.starts[axis] = box.starts[axis] + low.back();
    }
    x = pad(writer, x, low, high, writer.convert(writer[read.padding], elementTypeOf(x.value)));
  }
  for (auto [axis, position, size] : llvm::enumerate(read.positions, x.shape))
    if (!position.areDigits) {
      box.lengths[axis] = box.starts[axis] == 0 ? size : max(size - box.starts[axis], 0);
      box.steps[axis] = 1;
    }
  return slice(writer, x, box);
}

} // namespace pliant::exported
