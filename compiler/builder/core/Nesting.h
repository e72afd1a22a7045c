//===- Nesting.h - What the builder knows of the loops around it ----------===//
// A loop's body is built again whenever it shows that a size changes. If each
// inner loop found that out anew every time, the work would double at each level.
//===----------------------------------------------------------------------===//
#pragma once

#include "mlir/IR/Location.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallBitVector.h"

namespace pliant {

struct Nesting {
  /// What an earlier build of a loop found out about one carried tensor.
  struct Lesson {
    llvm::SmallBitVector changingAxes;
    std::optional<int64_t> capacityAxis;
  };
  struct History {
    int64_t builds = 0;
    llvm::SmallVector<Lesson, 0> lessons;
  };

  /// How many loops are being built.
  int64_t loops = 0;
  bool inDryRun = false;
  /// How many branches so far had a side that cannot but fail.
  int64_t failedArms = 0;
  /// Of the loops inside the outermost one, by origin and depth. To confuse two of them only
  /// makes less known about their sizes.
  llvm::DenseMap<std::pair<mlir::Location, int64_t>, History> histories;
};

/// Whether all that is built now will be thrown away by `dryRun`.
bool inDryRun();

} // namespace pliant
