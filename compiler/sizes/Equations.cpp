//===- Equations.cpp - What follows when two sizes are equal --------------===//

#include "compiler/sizes/Equations.h"
#include "compiler/sizes/Limits.h"

namespace pliant {

std::optional<Solution> solve(const Size &a, const Size &b) {
  const Size difference = a - b;
  const Atom *chosen = nullptr;
  for (const Size::Term &term : difference.terms()) {
    if (term.factors.size() != 1)
      continue;
    const Atom &atom = *term.factors.front();
    std::optional<Size> slope = difference.coefficientOf(atom);
    if ((slope == Size(1) || slope == Size(-1)) && (!chosen || atom.id > chosen->id) &&
        !(difference - *slope * Size(atom)).mayWrap())
      chosen = &atom;
  }
  if (!chosen)
    return std::nullopt;
  return Solution{chosen, Size(*chosen) - difference * *difference.coefficientOf(*chosen)};
}

Size applySolutions(Size size, llvm::function_ref<std::optional<Size>(const Atom &)> solutionFor) {
  // One solution can expose another. Every round is sound, so stopping early would be too.
  constexpr int kMostRounds = 32;
  auto isSolved = [&](const Atom &atom) { return solutionFor(atom).has_value(); };
  for (int round = 0; round < kMostRounds && size.anyAtom(isSolved) && !isUnwieldy(size); ++round)
    size = size.substitute(solutionFor);
  return size;
}

} // namespace pliant
