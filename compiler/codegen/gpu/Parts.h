//===- Parts.h - A long fold that several blocks share --------------------===//
// A kernel with few results would leave most of a GPU idle. So it cuts its terms
// into parts, and stores what each comes to. A second kernel merges the parts, in
// an order that depends only on the sizes, and computes the rest of the stage.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/gpu/Device.h"

namespace pliant::gpu {

/// How the parts of one result of a fold come together.
class Merger {
public:
  virtual ~Merger() = default;

  virtual Registers neutral(Code &) const = 0;
  virtual Registers load(ThreadEmitter &, Register part, Register point) const = 0;
  virtual Registers merge(Code &, const Registers &a, const Registers &b) const = 0;
  /// The fold's results.
  virtual Registers finish(ThreadEmitter &, const Registers &merged) const = 0;
};

/// Launches the second kernel. Points count along `loops`, which are all of the stage's.
void mergeParts(Launcher &launcher, DeviceModule &device, mlir::Operation *fold, const Loops &loops,
                Register parts, Registers passed, const Merger &merger);

/// The range of part number `part`, where each but the last is a multiple of `unit` long.
std::pair<Register, Register> rangeOfPart(Code &code, Register begin, Register end, Register part,
                                          Register parts, int unit);

/// The parts of a `pliant.reduce` or a `pliant.contract`: for each result, an array [part, point].
class ReductionParts : public Merger {
public:
  /// Allocates the arrays if there are several parts.
  ReductionParts(Launcher &launcher, mlir::Operation *fold, Loops loops, Register parts);

  Registers passed() const;
  void store(ThreadEmitter &, Register part, Register point, const Registers &values) const;
  /// Merges the parts if there are several, and releases the arrays.
  void complete(Launcher &launcher, DeviceModule &device) const;

private:
  Registers neutral(Code &code) const override;
  Registers load(ThreadEmitter &, Register part, Register point) const override;
  Registers merge(Code &code, const Registers &a, const Registers &b) const override;
  Registers finish(ThreadEmitter &, const Registers &merged) const override;
  Register addressOf(ThreadEmitter &, size_t number, Register part, Register point) const;

  mlir::Operation *fold;
  Loops loops;
  Register parts;
  Registers arrays;
};

} // namespace pliant::gpu
