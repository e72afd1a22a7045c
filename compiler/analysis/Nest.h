//===- Nest.h - Loops, what runs in them, and how to vectorize it ---------===//
#pragma once

#include "compiler/ir/Queries.h"
#include "compiler/ir/SizeAnalysis.h"

namespace pliant {

/// The ops of `blocks`, in order, that have an effect or that `roots` need. `given` is not
/// computed.
Ops opsFor(llvm::ArrayRef<mlir::Block *> blocks, mlir::ValueRange roots, mlir::Value given = {});
/// The same without those that only have an effect.
Ops pureOpsFor(llvm::ArrayRef<mlir::Block *> blocks, mlir::ValueRange roots);

/// A loop's index and its extent.
struct Loop {
  mlir::Value index, extent;
};
using Loops = llvm::SmallVector<Loop, 4>;

/// The loops of a generate, a reduce or an update over some of its axes.
Loops loopsOf(mlir::Operation *op, llvm::ArrayRef<int64_t> axes);
/// The same over all axes of a fold.
Loops loopsOf(ir::ReduceOp reduce);
Loops loopsOf(ir::ContractOp sum);
/// The axes of their op that `loops` run over.
llvm::SmallVector<int64_t> axesOf(llvm::ArrayRef<Loop> loops);
/// How many trips `loops` take together.
Size tripsOf(llvm::ArrayRef<Loop> loops, SizeAnalysis &sizes);

/// The distance in `address` between consecutive points of `loops`, if it is always the same.
std::optional<Size> strideOf(const Size &address, llvm::ArrayRef<Loop> loops, SizeAnalysis &sizes);

/// Those of the elements that `ops` read or write.
Sizes addressesIn(llvm::ArrayRef<mlir::Operation *> ops, SizeAnalysis &sizes);
/// Whether the index of `loop` is used for nothing but addresses, in a way that the algebra
/// follows.
bool onlyFindsElements(const Loop &loop, SizeAnalysis &sizes);
/// How many of the last `loops` around `ops` can run as one. `stored` are more addresses.
size_t collapsibleLoops(llvm::ArrayRef<Loop> loops, llvm::ArrayRef<mlir::Operation *> ops,
                        llvm::ArrayRef<Size> stored, SizeAnalysis &sizes);

/// Loops, outermost first, around some ops. The innermost loop is the one that gets the lanes.
class Nest {
public:
  /// The last `innerLoops` run as one. `given` changes from point to point, and is bound by the
  /// caller.
  Nest(const Loops &loops, size_t innerLoops, llvm::ArrayRef<mlir::Operation *> ops,
       llvm::ArrayRef<mlir::Value> given = {});
  /// As many run as one as can, and `contiguity` is worked out. `stored` are addresses that the
  /// caller writes to.
  Nest(const Loops &loops, llvm::ArrayRef<mlir::Operation *> ops, SizeAnalysis &sizes,
       llvm::ArrayRef<mlir::Value> given = {}, llvm::ArrayRef<Size> stored = {});

  Loops outer;
  /// These run as one long loop, with the last one's index counting and the others at 0. That is
  /// sound because only addresses depend on them, and each address goes through them evenly.
  Loops inner;
  /// What is the same throughout the inner loop, and what is not.
  Ops invariant, varying;
  /// The values, also inside those ops, that are not.
  llvm::DenseSet<mlir::Value> changing;

  /// Whether the inner loop can have lanes at all, and how well its reads then run: each one that
  /// is contiguous counts for it, and each gather against.
  bool admitsLanes = true;
  int contiguity = 0;

private:
  void addVarying(mlir::Operation *op);
  bool takesOnePath(mlir::Operation *op) const;
  int contiguityOf(const Size &address, SizeAnalysis &sizes) const;
};

} // namespace pliant
