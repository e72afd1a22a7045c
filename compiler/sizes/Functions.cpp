//===- Functions.cpp - Bounds, and the functions that they simplify -------===//
// Arithmetic on real sizes does not overflow, since they describe memory. A
// symbol that stands for arbitrary data may well wrap, so nothing is concluded
// about a polynomial that has one as a factor. Limits.h says which of a model's
// own arithmetic may be taken for sizes.
//===----------------------------------------------------------------------===//

#include "compiler/sizes/Limits.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace pliant {

static int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -kHuge, kHuge));
}

/// A saturated bound stands for infinity, which no finite term brings back.
static Range operator+(Range a, Range b) {
  return {std::min(a.lowest, b.lowest) == -kHuge ? -kHuge : saturate(a.lowest + b.lowest),
          std::max(a.highest, b.highest) == kHuge ? kHuge : saturate(a.highest + b.highest)};
}

static Range operator*(Range a, Range b) {
  auto times = [](__int128 x, __int128 y) { return saturate(x * y); };
  auto [low, high] = std::minmax({times(a.lowest, b.lowest), times(a.lowest, b.highest),
                                  times(a.highest, b.lowest), times(a.highest, b.highest)});
  return {low, high};
}

bool Size::mayWrap() const {
  return llvm::any_of(sum, [](const Term &term) {
    return term.coefficient >= kHuge || term.coefficient <= -kHuge ||
           llvm::any_of(term.factors,
                        [](const Atom *a) { return !a->range.within(-kHuge, kHuge); });
  });
}

Range Size::range() const {
  if (std::optional<int64_t> value = constant())
    return {*value, *value};
  if (const Atom *only = atom())
    return only->range;
  if (mayWrap())
    return {};
  Range total{0, 0};
  for (const Term &term : sum) {
    Range value{term.coefficient, term.coefficient};
    for (const Atom *factor : term.factors)
      value = value * factor->range;
    total = total + value;
  }
  return total;
}

/// Looks through up to `depth` minima and maxima: `n - min(n, 512)` is not negative, as `n - n`
/// is not.
static bool provablyNotNegative(const Size &size, int depth) {
  if (size.range().lowest >= 0)
    return true;
  if (depth == 0 || size.mayWrap())
    return false;
  for (const Size::Term &term : size.terms()) {
    if (term.factors.size() != 1)
      continue;
    const Atom &atom = *term.factors.front();
    if (atom.kind != Atom::Kind::Min && atom.kind != Atom::Kind::Max)
      continue;
    auto holdsFor = [&](const Size &operand) {
      // The coefficients of the product must not wrap around.
      auto scales = [&](const Size::Term &part) {
        return std::abs(saturate(__int128{part.coefficient} * term.coefficient)) < kHuge;
      };
      return !operand.mayWrap() && llvm::all_of(operand.terms(), scales) &&
             provablyNotNegative(size + (operand - Size(atom)) * term.coefficient, depth - 1);
    };
    bool eitherSuffices = (atom.kind == Atom::Kind::Max) == (term.coefficient > 0);
    if (eitherSuffices ? llvm::any_of(atom.operands, holdsFor)
                       : llvm::all_of(atom.operands, holdsFor))
      return true;
  }
  return false;
}

bool provablyAtMost(const Size &a, const Size &b) {
  if (a == b || a.range().highest <= b.range().lowest)
    return true;
  return !a.mayWrap() && !b.mayWrap() && provablyNotNegative(b - a, /*depth=*/2);
}

bool provablyLess(const Size &a, const Size &b) {
  return a.range().highest < b.range().lowest || (!a.mayWrap() && provablyAtMost(a + 1, b));
}

static Size function(Atom::Kind kind, std::vector<Size> operands, Range range) {
  const Size &symbolic = *llvm::find_if(operands, [](const Size &s) { return !s.constant(); });
  AtomTable &table = *symbolic.terms().front().factors.front()->table;
  return table.function(kind, std::move(operands), range);
}

static std::vector<Size> sorted(std::vector<Size> operands) {
  llvm::sort(operands, Size::precedes);
  return operands;
}

Size min(const Size &a, const Size &b) {
  if (provablyAtMost(a, b))
    return a;
  if (provablyAtMost(b, a))
    return b;
  Range x = a.range(), y = b.range();
  return function(Atom::Kind::Min, sorted({a, b}),
                  {std::min(x.lowest, y.lowest), std::min(x.highest, y.highest)});
}

/// Of `max(p, q) + r` against `other`, only `p + r` can matter if `q + r` cannot win. So layers
/// that each shorten an axis do not nest: `max(max(n - 2, 0) - 2, 0)` is `max(n - 4, 0)`.
static std::optional<Size> withoutLoser(const Size &size, const Size &other) {
  if (size.constant() || size.mayWrap() || !other.constant())
    return std::nullopt;
  const Atom &inner = *size.terms().front().factors.front();
  const Size offset = size - Size(inner);
  if (inner.kind != Atom::Kind::Max || !offset.constant())
    return std::nullopt;
  for (size_t loser = 0; loser < 2; ++loser) {
    const Size lost = inner.operands[loser] + offset;
    Size kept = inner.operands[1 - loser] + offset;
    if (lost.constant() && provablyAtMost(lost, other) && !kept.mayWrap())
      return kept;
  }
  return std::nullopt;
}

Size max(const Size &a, const Size &b) {
  if (provablyAtMost(a, b))
    return b;
  if (provablyAtMost(b, a))
    return a;
  if (std::optional<Size> simpler = withoutLoser(a, b))
    return max(*simpler, b);
  Range x = a.range(), y = b.range();
  return function(Atom::Kind::Max, sorted({a, b}),
                  {std::max(x.lowest, y.lowest), std::max(x.highest, y.highest)});
}

static Range quotientRange(Range a, Range b) {
  if (b.lowest == b.highest && b.lowest > 0) {
    // What was unbounded stays so.
    return {a.lowest <= -kHuge ? a.lowest : llvm::divideFloorSigned(a.lowest, b.lowest),
            a.highest >= kHuge ? a.highest : llvm::divideFloorSigned(a.highest, b.lowest)};
  }
  if (b.lowest >= 0)
    return {std::min<int64_t>(a.lowest, 0), std::max<int64_t>(a.highest, 0)};
  return {};
}

Size floorDiv(const Size &a, const Size &b) {
  std::optional<int64_t> divisor = b.constant();
  if (divisor == 0 || divisor == 1 || divisor == -1)
    return a * b;
  if (std::optional<int64_t> dividend = a.constant(); dividend && divisor)
    return llvm::divideFloorSigned(*dividend, *divisor);
  if (a.mayWrap() || b.mayWrap())
    return function(Atom::Kind::FloorDiv, {a, b}, quotientRange(a.range(), b.range()));
  if (std::optional<Size> quotient = exactQuotient(a, b))
    return *quotient;

  // (q b + r) / b = q + r / b.
  Size quotient;
  for (const Size::Term &term : a.sum) {
    if (term.factors.empty() && divisor)
      quotient = quotient + llvm::divideFloorSigned(term.coefficient, *divisor);
    else if (std::optional<Size> part = exactQuotient(Size::normalized({term}), b))
      quotient = quotient + *part;
  }
  Size rest = a - quotient * b;
  if ((divisor && rest.constant()) || (provablyAtMost(0, rest) && provablyLess(rest, b)))
    return quotient;

  // (x / c + d) / b = (x + c d) / (c b), so that strided layers do not nest.
  if (divisor > 0 && *divisor < (1 << 24) && !rest.sum.empty()) {
    const Atom *inner = Size::normalized({rest.sum.front()}).atom();
    if (inner && inner->kind == Atom::Kind::FloorDiv && inner->operands[1].constant() &&
        inner->operands[1].range().within(1, 1 << 24) && (rest - Size(*inner)).constant()) {
      const Size &c = inner->operands[1];
      return quotient + floorDiv(inner->operands[0] + c * (rest - Size(*inner)), c * b);
    }
  }
  return quotient +
         function(Atom::Kind::FloorDiv, {rest, b}, quotientRange(rest.range(), b.range()));
}

Size ceilDiv(const Size &a, const Size &b) {
  // The first form has no sum to overflow; the second is the one that other formulas cancel with.
  return a.mayWrap() || b.mayWrap() ? -floorDiv(-a, b) : floorDiv(a + b - 1, b);
}

Size mod(const Size &a, const Size &b) { return a - floorDiv(a, b) * b; }

/// Whether `part` is 1 only if `whole` is, like a table of 512 positions cut to a length.
static bool isCutTo(const Size &part, const Size &whole) {
  const Atom *atom = part.atom();
  return atom && atom->kind == Atom::Kind::Min && llvm::is_contained(atom->operands, whole) &&
         llvm::any_of(atom->operands, [](const Size &limit) { return limit.constant() > 1; });
}

Size broadcastOf(llvm::ArrayRef<Size> sizes) {
  std::vector<Size> all;
  for (const Size &size : sizes) {
    const Atom *atom = size.atom();
    if (atom && atom->kind == Atom::Kind::Broadcast)
      llvm::append_range(all, atom->operands);
    else if (size.constant() && size != 1)
      return size;
    else if (size != 1)
      all.push_back(size);
  }
  std::vector<Size> set;
  for (const Size &size : sorted(all))
    if (!llvm::is_contained(set, size) &&
        llvm::none_of(all, [&](const Size &other) { return isCutTo(size, other); }))
      set.push_back(size);
  if (set.size() <= 1)
    return set.empty() ? 1 : set.front();
  return function(Atom::Kind::Broadcast, std::move(set), {0, kLargestSize});
}

} // namespace pliant
