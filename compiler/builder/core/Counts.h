//===- Counts.h - Which arithmetic on sizes cannot overflow ---------------===//
// A dimension may be as large as `kLargestSize`, so its range alone does not
// show that `batch * length * 768` fits in 64 bits. A tensor of that shape does,
// as no tensor has more elements than that. A hash of a size has no such witness.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/sizes/Size.h"

#include "llvm/ADT/DenseMap.h"

namespace pliant {

class Counts {
public:
  /// Notes that a tensor has `shape`.
  void add(llvm::ArrayRef<Size> shape);
  /// A bound on the magnitude of `size`, which is the tighter the more of one shape divides it.
  double boundOn(const Size &size) const;

private:
  struct Witness {
    Sizes dynamic;
    double staticCount = 1;
  };

  /// By the leading atom of each dynamic size, newest last.
  llvm::DenseMap<const Atom *, llvm::SmallVector<Witness, 0>> witnesses;
};

} // namespace pliant
