//===- Equations.h - What follows when two sizes are equal ----------------===//
#pragma once

#include "compiler/sizes/Size.h"

namespace pliant {

/// An atom, and the size that may stand for it.
struct Solution {
  const Atom *atom;
  Size value;
};

/// Solves `a == b` for the newest atom that allows it. Sizes that are valid by construction are
/// never rewritten to arbitrary data, of which less is known.
std::optional<Solution> solve(const Size &a, const Size &b);

/// `size`, with `solutionFor` each atom that has one in its place.
Size applySolutions(Size size, llvm::function_ref<std::optional<Size>(const Atom &)> solutionFor);

} // namespace pliant
