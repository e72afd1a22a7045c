//===- Products.cpp - A contraction as tiles, one for each block ----------===//
//   fill all stages but one
//   for each slice of k
//     wait for it; start on a later one, in the stage that was just finished with
//     multiply it into the sums, which are registers
//   finish each sum, straight from its register into the result
//===----------------------------------------------------------------------===//

#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/gpu/Slices.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::gpu {

/// A tile is taken only if there are this many of it, which about fills a large GPU.
static constexpr int64_t kFewestTiles = 96;
/// Tiles go down a band of this many rows first, so that those that run together share operands.
static constexpr int64_t kBandHeight = 8;

/// Whether `factor` loses nothing when it is narrowed to `type`.
static bool fitsExactly(Value factor, Type type) {
  if (auto load = factor.getDefiningOp<ir::LoadOp>())
    return elementTypeOf(load.getTensor()) == type;
  if (auto widening = factor.getDefiningOp<arith::ExtFOp>())
    return widening.getIn().getType() == type;
  if (auto choice = factor.getDefiningOp<arith::SelectOp>())
    return fitsExactly(choice.getTrueValue(), type) && fitsExactly(choice.getFalseValue(), type);
  return matchPattern(factor, m_AnyZeroFloat());
}

/// The type of the factors in shared memory.
static Type elementFor(const Contraction &contraction) {
  Builder types(contraction.a.getContext());
  for (Type narrow : {Type(types.getF16Type()), Type(types.getBF16Type())})
    if (contraction.a.getType().isF32() && fitsExactly(contraction.a, narrow) &&
        fitsExactly(contraction.b, narrow))
      return narrow;
  return contraction.a.getType();
}

namespace {

/// How a block's threads multiply slices, and where each keeps its sums. The sums come in groups.
class Multiplier {
public:
  Multiplier(ThreadEmitter &emitter, const Tiling &tiling, Type element, Slices &a, Slices &b)
      : code(emitter.code), vendor(emitter.vendor), tiling(tiling), element(element), a(a), b(b),
        lane(bitsOf(code, emitter.thread, 0, 5)) {
    Register worker =
        tiling.usesMatrixUnits() ? code.CreateLShr(emitter.thread, 5) : emitter.thread;
    down = code.div(worker, code.getInt32(tiling.columns.workers));
    across = code.rem(worker, code.getInt32(tiling.columns.workers));
  }
  virtual ~Multiplier() = default;

  virtual int groups() const = 0;
  virtual int groupSize() const = 0;
  virtual Registers multiply(Register stage, Registers sums) = 0;
  /// A sum's row and column in the tile.
  virtual std::pair<Register, Register> placeOf(Register group, int number) = 0;

protected:
  Register times(Register index, int factor) {
    return code.CreateNUWMul(index, code.getInt32(factor));
  }

  Code &code;
  const Vendor &vendor;
  const Tiling &tiling;
  Type element;
  Slices &a, &b;
  /// This worker's place among the others.
  Register lane, down, across;
};

/// Each warp has a rectangle of fragments. A group is a lane's share of one.
class OnMatrixUnits : public Multiplier {
public:
  using Multiplier::Multiplier;

  int groups() const override { return fragmentsOf(a) * fragmentsOf(b); }
  int groupSize() const override { return kFragmentSums; }

  Registers multiply(Register stage, Registers sums) override {
    for (int k = 0; k < tiling.depth; k += kFragmentSide) {
      SmallVector<Registers> lefts = load(a, down, stage, k), rights = load(b, across, stage, k);
      Registers next;
      for (const Registers &left : lefts)
        for (const Registers &right : rights)
          next.append(vendor.multiply(code, left, right,
                                      Registers(ArrayRef(sums).slice(next.size(), kFragmentSums)),
                                      element.isBF16()));
      sums = next;
    }
    return sums;
  }

  std::pair<Register, Register> placeOf(Register group, int number) override {
    auto [row, column] = vendor.placeOfSum(code, lane, number);
    Register width = code.getInt32(fragmentsOf(b));
    return {code.add(startOf(a, down, code.div(group, width)), row),
            code.add(startOf(b, across, code.rem(group, width)), column)};
  }

private:
  static int fragmentsOf(const Slices &slices) { return slices.side.perWorker() / kFragmentSide; }
  Register startOf(const Slices &slices, Register worker, Register fragment) {
    return code.add(times(worker, slices.side.perWorker()), times(fragment, kFragmentSide));
  }

  SmallVector<Registers> load(Slices &slices, Register worker, Register stage, int k) {
    return llvm::map_to_vector(llvm::seq(fragmentsOf(slices)), [&](int fragment) {
      auto address = [&](Register own, Register term) {
        return slices.address(stage, code.add(startOf(slices, worker, code.getInt32(0)), own), term,
                              fragment * kFragmentSide, k);
      };
      return vendor.loadFragment(code, {address, slices.factor.linesRunAlongK}, lane);
    });
  }
};

/// Each thread has some rows and some columns, which it reads a chunk at a time. A group is a row.
class OnFma : public Multiplier {
public:
  using Multiplier::Multiplier;

  int groups() const override { return a.side.perWorker(); }
  int groupSize() const override { return b.side.perWorker(); }

  Registers multiply(Register stage, Registers sums) override {
    for (int k = 0; k < tiling.depth; k += chunk()) {
      SmallVector<Registers> lefts = load(a, down, stage, k), rights = load(b, across, stage, k);
      for (int term = 0; term < chunk(); ++term)
        for (auto [number, sum] : llvm::enumerate(sums))
          sum = code.CreateFMA(lefts[number / groupSize()][term],
                               rights[number % groupSize()][term], sum);
    }
    return sums;
  }

  std::pair<Register, Register> placeOf(Register group, int number) override {
    return {ownIndex(a, down, group), ownIndex(b, across, code.getInt32(number))};
  }

private:
  int chunk() const { return kChunkBytes / tiling.elementBytes; }
  /// How many neighbouring rows or columns a thread has. Between such runs lie the other threads'.
  int runOf(const Slices &slices) const {
    return slices.factor.linesRunAlongK ? 1 : std::min(chunk(), slices.side.perWorker());
  }
  Register ownIndex(const Slices &slices, Register worker, Register number) {
    Register run = code.getInt32(runOf(slices));
    return code.add(
        code.mul(code.add(times(code.div(number, run), slices.side.workers), worker), run),
        code.rem(number, run));
  }

  /// For each of the thread's rows or columns, a chunk's worth of terms.
  SmallVector<Registers> load(Slices &slices, Register worker, Register stage, int k) {
    int run = runOf(slices), terms = slices.factor.linesRunAlongK ? chunk() : 1;
    auto *type = llvm::FixedVectorType::get(memoryType(element, code.getContext()), run * terms);
    SmallVector<Registers> values(slices.side.perWorker());
    for (int number = 0; number < slices.side.perWorker(); number += run)
      for (int term = 0; term < chunk(); term += terms) {
        Register vector =
            code.CreateLoad(type, slices.address(stage, times(worker, run), code.getInt32(0),
                                                 number * slices.side.workers, k + term));
        for (int i = 0; i < run * terms; ++i)
          values[number + i % run].push_back(code.CreateExtractElement(vector, i));
      }
    return values;
  }
};

/// All that is the same for each variant of one product.
struct Product : ProductLoops {
  Product(const Contraction &contraction, SizeAnalysis &sizes)
      : ProductLoops(contraction, sizes), element(elementFor(contraction)),
        a(contraction.a, rows, *this), b(contraction.b, columns, *this) {}

  std::pair<bool, bool> orientation() const { return {a.linesRunAlongK, b.linesRunAlongK}; }
  /// How many tiles there are in the batch, down and across.
  Registers countTiles(KernelEmitter &emitter, const Tiling &tiling) const {
    Code &code = emitter.code;
    return {emitter.countOf(batch),
            code.ceilDiv(emitter.countOf(rows), code.i64(tiling.rows.length)),
            code.ceilDiv(emitter.countOf(columns), code.i64(tiling.columns.length))};
  }

  Type element;
  Factor a, b;
};

} // namespace

static Registers sumSlices(ThreadEmitter &emitter, const Product &product, const Tiling &tiling,
                           Slices &a, Slices &b, Multiplier &multiplier) {
  Code &code = emitter.code;
  Register terms = emitter.countOf(product.terms);
  auto fill = [&](Register stage, Register k) {
    code.when(code.less(k, terms), [&] {
      a.fill(stage, k);
      b.fill(stage, k);
    });
    emitter.vendor.endCopyGroup(code);
  };
  int ahead = tiling.stages - 1;
  code.forEach(code.i64(0), code.i64(ahead), [&](Register stage) {
    fill(code.CreateTrunc(stage, code.getInt32Ty()), code.mul(stage, code.i64(tiling.depth)));
  });

  // The sums are followed by the stage that is free, and the one that is next.
  Registers state(
      multiplier.groups() * multiplier.groupSize(),
      llvm::Constant::getNullValue(registerType(product.sum.getType(0), code.getContext())));
  state.append({code.getInt32(ahead), code.getInt32(0)});
  state = code.forLoop(
      code.i64(0), terms, code.i64(tiling.depth), state, [&](Register k, Registers sums) {
        Register stage = sums.pop_back_val(), free = sums.pop_back_val();
        emitter.vendor.awaitCopies(code, ahead - 1);
        emitter.vendor.barrier(code);
        fill(free, code.add(k, code.i64(ahead * tiling.depth)));
        sums = multiplier.multiply(stage, sums);
        sums.append(
            {stage, code.CreateSelect(code.less(stage, code.getInt32(ahead)),
                                      code.add(stage, code.getInt32(1)), code.getInt32(0))});
        return sums;
      });
  state.pop_back_n(2);
  return state;
}

static void runTile(ThreadEmitter &emitter, const Product &product, const Tiling &tiling,
                    Register top, Register left) {
  Code &code = emitter.code;
  int stageBytes = tiling.stageBytes(product.orientation());
  Register afterA = code.CreatePtrAdd(
      emitter.shared, code.getInt32(tiling.sliceBytes(tiling.rows, product.a.linesRunAlongK)));
  Slices a(emitter, product, product.a, tiling, tiling.rows, product.element, top, emitter.shared,
           stageBytes);
  Slices b(emitter, product, product.b, tiling, tiling.columns, product.element, left, afterA,
           stageBytes);
  OnMatrixUnits onMatrixUnits(emitter, tiling, product.element, a, b);
  OnFma onFma(emitter, tiling, product.element, a, b);
  Multiplier &multiplier =
      tiling.usesMatrixUnits() ? static_cast<Multiplier &>(onMatrixUnits) : onFma;
  Registers sums = sumSlices(emitter, product, tiling, a, b, multiplier);

  // A loop over the groups keeps a long epilogue from being written out for every sum.
  Stores stores(product.stage, emitter.sizes);
  Ops epilogue = opsFor(product.stage.getBody(), stores.elements, product.sum.getResult(0));
  code.forLoop(code.getInt32(0), code.getInt32(multiplier.groups()), code.getInt32(1), {},
               [&](Register group, const Registers &) {
                 for (auto [number, sum] :
                      llvm::enumerate(code.pick(group, sums, multiplier.groupSize()))) {
                   auto [row, column] = multiplier.placeOf(group, static_cast<int>(number));
                   row = code.add(top, emitter.widen(row));
                   column = code.add(left, emitter.widen(column));
                   code.when(code.CreateAnd(code.less(row, emitter.countOf(product.rows)),
                                            code.less(column, emitter.countOf(product.columns))),
                             [&] {
                               emitter.bindPosition(product.rows, row);
                               emitter.bindPosition(product.columns, column);
                               emitter.bind(product.sum.getResult(0), sum);
                               emitter.emitAll(epilogue);
                               emitter.storeAll(stores);
                             });
                 }
                 return Registers();
               });
}

static void launchTiles(Launcher &launcher, DeviceModule &device, const Product &product,
                        const Tiling &tiling) {
  Grid grid{launcher.code.product(product.countTiles(launcher, tiling)),
            launcher.code.i64(tiling.threads()), tiling.threads(),
            tiling.stages * tiling.stageBytes(product.orientation())};
  device.launch(
      launcher, Twine(tiling.rows.length) + "x" + Twine(tiling.columns.length), grid,
      [&](ThreadEmitter &emitter) {
        Code &code = emitter.code;
        Registers counts = product.countTiles(emitter, tiling);
        emitter.forEachOfBlock(code.product(counts), [&](Register tile) {
          Register band = code.i64(kBandHeight);
          Registers inBatch = code.unflatten(tile, {counts[0], code.mul(counts[1], counts[2])});
          Registers inBand = code.unflatten(inBatch[1], {counts[1], code.mul(band, counts[2])});
          Register first = code.mul(inBand[0], band);
          Registers place =
              code.unflatten(inBand[1], {counts[2], code.min(band, code.sub(counts[1], first))});
          emitter.bindPosition(product.batch, inBatch[0]);
          runTile(emitter, product, tiling,
                  code.mul(code.add(first, place[1]), code.i64(tiling.rows.length)),
                  code.mul(place[0], code.i64(tiling.columns.length)));
          emitter.vendor.barrier(code);
        });
      });
}

static void launchBestOf(Launcher &launcher, DeviceModule &device, const Product &product,
                         ArrayRef<Tiling> tilings) {
  Code &code = launcher.code;
  const Tiling &tiling = tilings.consume_front();
  auto take = [&] {
    launchTiles(launcher, device, product, tiling);
    return Registers();
  };
  auto pass = [&] {
    launchBestOf(launcher, device, product, tilings);
    return Registers();
  };
  if (tilings.empty())
    return void(take());
  Register isTall =
      code.less(code.i64(tilings.front().rows.length), launcher.countOf(product.rows));
  Register isWide =
      code.less(code.i64(tilings.front().columns.length), launcher.countOf(product.columns));
  Register suits = code.CreateAnd(
      {isTall, isWide,
       code.less(code.i64(kFewestTiles - 1), code.product(product.countTiles(launcher, tiling)))});
  if (auto *known = dyn_cast<llvm::ConstantInt>(suits))
    known->isOne() ? take() : pass();
  else
    code.ifElse(suits, take, pass);
}

void generateProduct(Launcher &launcher, DeviceModule &device, const Contraction &contraction) {
  Product product(contraction, launcher.sizes);
  launchBestOf(launcher, device, product,
               tilingsFor(device.vendor, bytesOf(product.element), product.orientation()));
}

} // namespace pliant::gpu
