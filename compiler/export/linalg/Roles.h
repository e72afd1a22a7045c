//===- Roles.h - How a named op is found ----------------------------------===//
// Each loop gets a role, which is a letter, and each operand is then spelled by
// the roles of its axes. A named op fits if it spells all its operands so, but for
// the roles that no loop has: those become axes of size 1.
//
//   y[f,0,1] += x[c,0+x,1+y] * w[f,c,x,y]     fits  "nc01", "fcxy" -> "nf01"
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/export/linalg/Nest.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::exported {

/// A letter for each loop of a nest. Those with a single trip have a blank.
struct Roles {
  explicit Roles(const Nest &nest) : nest(nest), letters(nest.loops.size(), ' ') {}

  std::string spell(llvm::ArrayRef<unsigned> loops) const {
    std::string spelling;
    for (const unsigned loop : loops)
      spelling += letters[loop];
    return spelling;
  }

  /// Those of `loops` that have `role`.
  llvm::SmallVector<unsigned> among(llvm::ArrayRef<unsigned> loops, char role) const {
    return llvm::filter_to_vector(loops, [&](unsigned loop) { return letters[loop] == role; });
  }

  llvm::SmallVector<unsigned> all(char role) const {
    return among(llvm::to_vector(llvm::seq<unsigned>(letters.size())), role);
  }

  /// Whether going through `loops` in order is going through the roles of `layout`, each of which
  /// merges all its loops.
  bool fits(llvm::ArrayRef<unsigned> loops, llvm::StringRef layout) const {
    llvm::SmallVector<unsigned> expected;
    for (const char role : layout)
      expected.append(all(role));
    return loops == llvm::ArrayRef(expected);
  }

  Sizes shapeOf(llvm::StringRef layout) const {
    return llvm::map_to_vector<4>(layout,
                                  [&](char role) { return product(nest.extentsOf(all(role))); });
  }

  const Nest &nest;
  std::string letters;
};

} // namespace pliant::exported
