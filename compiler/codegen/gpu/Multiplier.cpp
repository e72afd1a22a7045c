//===- Multiplier.cpp - Products of slices, by warps or by single threads -===//

#include "compiler/codegen/gpu/Multiplier.h"
#include "compiler/codegen/Arithmetic.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::gpu {

Multiplier::Multiplier(ThreadEmitter &emitter, const Tiling &tiling, const Factor &a,
                       const Factor &b)
    : tiling(tiling), code(emitter.code), vendor(emitter.vendor), a(a), b(b),
      lane(bitsOf(code, emitter.thread, 0, 5)) {
  const int lanes = tiling.threads() / (tiling.rows.workers * tiling.columns.workers);
  Register worker = code.div(emitter.thread, code.getInt32(lanes));
  down = code.div(worker, code.getInt32(tiling.columns.workers));
  across = code.rem(worker, code.getInt32(tiling.columns.workers));
}

Registers Multiplier::zeros() const {
  return Registers(
      tiling.rows.length * tiling.columns.length / tiling.threads(),
      llvm::Constant::getNullValue(registerType(b.value.getType(), code.getContext())));
}

void Multiplier::awaitSlices(int pending) {
  vendor.awaitCopies(code, pending);
  vendor.barrier(code);
}

namespace {

/// Each warp has a rectangle of fragments.
class OnWarps : public Multiplier {
public:
  using Multiplier::Multiplier;

  Registers multiply(const LeftFactor &left, Slices &right, Register stage,
                     Registers sums) override {
    for (int k = 0; k < tiling.depth; k += kFragmentSide) {
      const size_t count = vendor.gpu.fragmentRegisters;
      const SmallVector<Registers> lefts =
          left.slices ? load(*left.slices, tiling.rows, down, left.stage, k)
                      : SmallVector<Registers>{
                            Registers(ArrayRef(left.held).slice(k / kFragmentSide * count, count))};
      const SmallVector<Registers> rights = load(right, tiling.columns, across, stage, k);
      Registers next;
      for (const Registers &x : lefts)
        for (const Registers &y : rights)
          next.append(vendor.multiply(code, x, y,
                                      Registers(ArrayRef(sums).slice(next.size(), kFragmentSums)),
                                      b.element.isBF16()));
      sums = next;
    }
    return sums;
  }

  std::pair<Register, Register> placeOf(int number) override {
    auto [row, column] = vendor.placeOfSum(code, lane, number % kFragmentSums);
    const int fragment = number / kFragmentSums, width = tiling.columns.perWorker() / kFragmentSide;
    auto place = [&](const TileSide &side, Register worker, int skipped, Register within) {
      return code.add(code.add(times(worker, side.perWorker()), within),
                      code.getInt32(skipped * kFragmentSide));
    };
    return {place(tiling.rows, down, fragment / width, row),
            place(tiling.columns, across, fragment % width, column)};
  }

private:
  SmallVector<Registers> load(Slices &slices, const TileSide &side, Register worker, Register stage,
                              int k) {
    return llvm::map_to_vector(llvm::seq(side.perWorker() / kFragmentSide), [&](int fragment) {
      auto address = [&](Register own, Register term) {
        return slices.address(stage, code.add(times(worker, side.perWorker()), own), term,
                              fragment * kFragmentSide, k);
      };
      return vendor.loadFragment(code, {address, slices.factor.linesRunAlongK}, lane);
    });
  }
};

/// Each thread has some rows and some columns, which it reads a chunk at a time.
class OnThreads : public Multiplier {
public:
  using Multiplier::Multiplier;

  Registers multiply(const LeftFactor &left, Slices &right, Register stage,
                     Registers sums) override {
    const size_t width = tiling.columns.perWorker();
    for (int k = 0; k < tiling.depth; k += chunk()) {
      const SmallVector<Registers> lefts = load(*left.slices, tiling.rows, down, left.stage, k),
                                   rights = load(right, tiling.columns, across, stage, k);
      for (int term = 0; term < chunk(); ++term)
        for (auto [number, sum] : llvm::enumerate(sums))
          sum = code.CreateFMA(lefts[number / width][term], rights[number % width][term], sum);
    }
    return sums;
  }

  std::pair<Register, Register> placeOf(int number) override {
    auto place = [&](const Factor &factor, const TileSide &side, Register worker, int own) {
      const int run = runOf(factor, side);
      return code.add(times(worker, run),
                      code.getInt32(own / run * run * side.workers + own % run));
    };
    const int width = tiling.columns.perWorker();
    return {place(a, tiling.rows, down, number / width),
            place(b, tiling.columns, across, number % width)};
  }
  int neighbours() const override { return runOf(b, tiling.columns); }

private:
  int chunk() const { return kChunkBytes / static_cast<int>(bytesOf(b.element)); }
  /// How many neighbouring rows or columns a thread has. Between such runs lie the other threads'.
  int runOf(const Factor &factor, const TileSide &side) const {
    return factor.linesRunAlongK ? 1 : std::min(chunk(), side.perWorker());
  }

  /// For each of the thread's rows or columns, a chunk's worth of terms.
  SmallVector<Registers> load(Slices &slices, const TileSide &side, Register worker, Register stage,
                              int k) {
    const int run = runOf(slices.factor, side), terms = slices.factor.linesRunAlongK ? chunk() : 1;
    auto *type = llvm::FixedVectorType::get(memoryType(b.element, code.getContext()), run * terms);
    SmallVector<Registers> values(side.perWorker());
    for (int number = 0; number < side.perWorker(); number += run)
      for (int term = 0; term < chunk(); term += terms) {
        Register vector =
            code.CreateLoad(type, slices.address(stage, times(worker, run), code.getInt32(0),
                                                 number * side.workers, k + term));
        for (int i = 0; i < run * terms; ++i)
          values[number + i % run].push_back(code.CreateExtractElement(vector, i));
      }
    return values;
  }
};

} // namespace

std::unique_ptr<Multiplier> Multiplier::create(ThreadEmitter &emitter, const Tiling &tiling,
                                               const Factor &a, const Factor &b) {
  if (tiling.unit == Unit::Warp)
    return std::make_unique<OnWarps>(emitter, tiling, a, b);
  return std::make_unique<OnThreads>(emitter, tiling, a, b);
}

} // namespace pliant::gpu
