//===- Limits.cpp - How large a size may get ------------------------------===//

#include "compiler/sizes/Limits.h"

#include <algorithm>
#include <cmath>

namespace pliant {

double magnitudeOf(const Size::Term &term) {
  auto absolute = [](int64_t value) { return std::abs(static_cast<double>(value)); };
  double magnitude = absolute(term.coefficient);
  for (const Atom *factor : term.factors)
    magnitude *= std::max({absolute(factor->range.lowest), absolute(factor->range.highest), 1.0});
  return magnitude;
}

double magnitudeOf(const Size &size) {
  double magnitude = 0;
  for (const Size::Term &term : size.terms())
    magnitude += magnitudeOf(term);
  return magnitude;
}

bool surelyFits(const Size &size) { return magnitudeOf(size) < static_cast<double>(kHuge); }

bool isSafeIfWrapped(const Size &size) {
  return size.constant() || size.atom() || size.mayWrap() || surelyFits(size);
}

bool isUnwieldy(const Size &size) {
  /// Every occurrence of an atom counts, at any depth.
  constexpr size_t kMostTerms = 64, kMostAtoms = 128;
  size_t atoms = 0;
  return size.terms().size() > kMostTerms ||
         size.anyAtom([&](const Atom &) { return ++atoms > kMostAtoms; });
}

} // namespace pliant
