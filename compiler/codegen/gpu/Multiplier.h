//===- Multiplier.h - How a block's threads multiply slices ---------------===//
#pragma once

#include "compiler/codegen/gpu/Slices.h"

namespace pliant::gpu {

/// The left factor of one step: a stage of some slices, or else what the lanes hold, as pairs.
struct LeftFactor {
  Slices *slices = nullptr;
  Register stage = nullptr;
  Registers held;
};

/// Each thread keeps some of the tile's sums.
class Multiplier {
public:
  /// The one for the tiling's unit.
  static std::unique_ptr<Multiplier> create(ThreadEmitter &emitter, const Tiling &tiling,
                                            const Factor &a, const Factor &b);
  Multiplier(ThreadEmitter &emitter, const Tiling &tiling, const Factor &a, const Factor &b);
  virtual ~Multiplier() = default;

  Registers zeros() const;
  /// Adds a slice's products to `sums`.
  virtual Registers multiply(const LeftFactor &left, Slices &right, Register stage,
                             Registers sums) = 0;
  /// Waits for all but the `pending` latest groups of this thread's copies, and for the block.
  void awaitSlices(int pending);

  /// A sum's row and column in the tile.
  virtual std::pair<Register, Register> placeOf(int number) = 0;
  /// How many of the sums in a row are of neighbouring columns.
  virtual int neighbours() const { return vendor.neighbouringSums(); }

  const Tiling tiling;

protected:
  Register times(Register index, int factor) {
    return code.CreateNUWMul(index, code.getInt32(factor));
  }

  Code &code;
  const Vendor &vendor;
  const Factor &a, &b;
  /// This thread's place in its warp, and its unit's place among the others.
  Register lane, down, across;
};

} // namespace pliant::gpu
