//===- Lanes.h - Formulas as vector code ----------------------------------===//
// One loop's index is bound to a vector of consecutive values. Whatever depends
// on it becomes a vector too, and the rest stays scalar. An address is a
// polynomial, so the coefficient of that index says how to reach the elements:
// one load, one broadcast, a choice of the two at run time, or a gather.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/KernelEmitter.h"
#include "compiler/codegen/Services.h"
#include "compiler/target/Target.h"

namespace pliant::cpu {

/// Loops around some ops, arranged as a plan has it.
struct Sweep {
  /// `given` changes from point to point, and is bound by the caller.
  Sweep(plan::SweepAttr plan, const Loops &loops, llvm::ArrayRef<mlir::Operation *> ops,
        llvm::ArrayRef<mlir::Value> given = {})
      : nest(loops, plan.getInner().size(), ops, given), stretches(plan.getStretches()) {}

  Nest nest;
  llvm::ArrayRef<plan::StretchAttr> stretches;
  /// As in `plan::JoinAttr`.
  size_t joinable = 0;
};

class LaneEmitter : public KernelEmitter {
public:
  LaneEmitter(llvm::Function *function, mlir::func::FuncOp kernel, SizeAnalysis &sizes,
              const Target &target)
      : KernelEmitter(function, kernel, sizes), target(target) {}

  /// Gets the position of the first lane.
  using AtPosition = llvm::function_ref<void(Register)>;

  /// The points [begin, end) of some loops, in row-major order.
  struct Span {
    Register begin, end;
    /// How many of the innermost loops it is known not to cut. Short ones then need no bounds.
    size_t wholeLoops = 0;
  };

  /// Runs a span of `loops`. `before` and `after` go around the varying ops.
  void sweep(const Sweep &loops, const Span &span, AtPosition before, AtPosition after);

  /// How many points a stage with a `plan::BundleAttr` has, where a bundle counts as one trip.
  Register countBundledPoints(mlir::Operation *stage);
  /// Computes and stores a span of those.
  void runBundles(mlir::Operation *stage, const Span &span);

  /// Consecutive values from `address` on, one for each lane.
  Register loadRun(llvm::Type *type, Register address) { return loadRun(type, address, mask()); }
  void storeRun(Register value, Register address);
  /// Also stores the lanes that are masked off, as zeros. A masked store can take ten times as
  /// long.
  void storeWholeRun(Register value, Register address);

  using Emitter::emit;
  void emit(mlir::Operation *op) override;
  Register load(mlir::Value tensor, const Size &position, Register guard) override;
  void store(Register element, mlir::Value tensor, const Size &position) override;

  const Target &target;
  Services services{code, nullptr};

private:
  struct Lanes {
    mlir::Value index;
    Register first;
    unsigned count;
    /// Null if all lanes are at work.
    Register mask;
    /// How many are, as an i64. They are the first ones.
    Register active;
  };

  /// Guards that stay the same throughout an inner loop, and whether they all hold now.
  struct Interior {
    Register condition;
    llvm::DenseSet<mlir::Value> guards;
  };

  using Step = llvm::function_ref<Registers(Register, const Registers &)>;

  Register mask() const { return lanes ? lanes->mask : nullptr; }
  Register spreadOverLanes(Register value) override;
  /// The mask of the first `count` lanes. That is a small number, and may be negative.
  Register maskOfFirst(Register count);
  /// Whether `condition` holds in any lane that is at work.
  Register inAnyLane(Register condition);

  /// Runs `step` on `count` lanes of the inner loop at a time, and returns the state after it.
  /// Unless `masked`, the range holds a whole number of vectors.
  Registers forLanes(const Nest &nest, Register begin, Register end, unsigned count, bool masked,
                     const Registers &state, Step step);
  /// The trips of each outer loop, and of the inner one.
  struct Extents {
    Registers outer;
    Register inner;
  };
  /// An outer loop that joins the inner one is left with one trip.
  Extents joinedExtentsOf(const Sweep &loops);
  /// Calls `point` for each vector of `span`.
  void visit(const Sweep &loops, const Extents &extents, const Span &span, AtPosition point);
  /// Runs one trip of the outer loops, whose points start at the position `offset`.
  void sweepRow(const Sweep &loops, const Span &span, Register offset, Register length,
                AtPosition point);
  /// Runs as much of [begin, end) of the inner loop as `stretch` covers, and returns where it
  /// stops.
  Register emitStretch(const Nest &nest, plan::StretchAttr stretch, Register begin, Register end,
                       Step step);
  Interior interiorOf(const Nest &nest);
  /// These return false, and write nothing, if `op` is not of their kind.
  bool emitGuarded(mlir::Operation *op);
  bool emitFallback(mlir::Operation *op);

  bool variesOverLanes(const Size &position) const;
  /// The stride of `position` from lane to lane, and its value in the first, if it has a stride.
  std::optional<std::pair<Size, Register>> progressionOf(const Size &position);
  Register loadRun(llvm::Type *type, Register address, Register mask);
  Register loadStrided(llvm::Type *type, Register address, int64_t stride, Register mask);
  Register loadLanes(mlir::Value tensor, const Size &position, Register mask);
  Register gather(mlir::Value tensor, Register positions, Register mask);
  /// Whether `bytes` from `address` on are in one page. If any of them may be read, so may all.
  Register staysInPage(Register address, int64_t bytes);

  void emitCheck(ir::CheckOp check) override;
  void returnIfCancelled() override { services.returnIfCancelled(); }
  Registers emitReduce(ir::ReduceOp reduce, const Registers &running) override;

  /// Emits a fold that has a `plan::VectorFoldAttr`: see VectorFolds.cpp.
  class VectorFold;
  /// Emits a stage that has a `plan::BundleAttr`: see Bundles.cpp.
  class Bundles;

  std::optional<Lanes> lanes;
  /// The guards that are known to hold in the code that is being written.
  llvm::DenseSet<mlir::Value> holding;
  /// Whether the load that is being written has `kNearAttribute`.
  bool readsNear = false;
  /// In a jammed trip, writes an address so that it is the same code where it is the same place.
  std::function<Register(const Size &)> evaluateAddress = [this](const Size &position) {
    return evaluate(position);
  };
  /// Orders failures, so that the one reported does not depend on the threads.
  Register progress = code.i64(0);
};

} // namespace pliant::cpu
