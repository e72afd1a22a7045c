//===- Counts.cpp - Which arithmetic on sizes cannot overflow -------------===//

#include "compiler/builder/core/Counts.h"
#include "compiler/sizes/Limits.h"

#include "llvm/ADT/STLExtras.h"

namespace pliant {

/// For each atom. A model computes with the sizes of its recent tensors.
static constexpr size_t kMostWitnesses = 32;

void Counts::add(llvm::ArrayRef<Size> shape) {
  Witness added;
  for (const Size &size : shape) {
    if (std::optional<int64_t> known = size.constant())
      added.staticCount *= static_cast<double>(*known);
    else
      added.dynamic.push_back(size);
  }
  if (added.staticCount == 0)
    return;
  for (const Size &size : added.dynamic) {
    auto &list = witnesses[size.terms().front().factors.front()];
    auto *same =
        llvm::find_if(list, [&](const Witness &other) { return other.dynamic == added.dynamic; });
    if (same != list.end()) {
      same->staticCount = std::max(same->staticCount, added.staticCount);
      continue;
    }
    if (list.size() == kMostWitnesses)
      list.erase(list.begin());
    list.push_back(added);
  }
}

double Counts::boundOn(const Size &size) const {
  double bound = magnitudeOf(size);
  if (size.constant())
    return bound;
  for (const Atom *atom : size.terms().front().factors)
    for (const Witness &witness : witnesses.lookup(atom)) {
      Size rest = size;
      for (const Size &dimension : witness.dynamic)
        rest = exactQuotient(rest, dimension).value_or(rest);
      bound = std::min(bound, magnitudeOf(rest) * kLargestSize / witness.staticCount);
    }
  return bound;
}

} // namespace pliant
