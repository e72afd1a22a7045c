//===- Attention.cpp - Attention as tiles, with an online softmax ---------===//
// A block takes some rows through their keys, a block of keys at a time. Each row
// keeps the largest logit so far, and its total and its weighted values are all
// relative to that. When a larger one comes, they are scaled down:
//
//   for each block of keys
//     wait for it, and start on the next
//     multiply out its scores, turn them into weights, and add its weighted values
//
// A lane's sums are of two rows, each of which it shares with three neighbours.
// The weights never leave its registers.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/KeyRange.h"
#include "compiler/codegen/gpu/Tiles.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <numbers>

using namespace mlir;

namespace pliant::gpu {

static constexpr int kRowsInLane = 2, kLanesInRow = 4;
static int rowOfSum(size_t number) { return static_cast<int>(number / 2 % kRowsInLane); }

static Register real(Code &code, double number) {
  return llvm::ConstantFP::get(code.getFloatTy(), number);
}
static Register lowest(Code &code) {
  return llvm::ConstantFP::getInfinity(code.getFloatTy(), /*Negative=*/true);
}

/// What to take from a row's logits. While they are all minus infinity, that would give NaN.
static Register shiftFor(Code &code, Register top) {
  return code.CreateSelect(code.CreateFCmpOEQ(top, lowest(code)), real(code, 0), top);
}

/// The difference comes first: a mask may add numbers so large that their products would not
/// cancel.
static Register expOfDifference(Code &code, Register x, Register shift) {
  return Nvidia::exp2(code,
                      code.CreateFMul(code.CreateFSub(x, shift), real(code, std::numbers::log2e)));
}

/// What a row's weighted values are multiplied by in the end.
static Register reciprocalOf(ThreadEmitter &emitter, ir::AttendOp attend, Register total) {
  Code &code = emitter.code;
  Register givesZero = code.CreateOr(code.CreateIsNull(emitter.get(attend.getKeys())),
                                     attend.getZeroIfMasked() ? 1 : 0);
  return code.CreateSelect(code.CreateAnd(givesZero, code.CreateFCmpOEQ(total, real(code, 0))),
                           real(code, 0), code.CreateFDiv(real(code, 1), total));
}

namespace {

/// What a lane carries from one block of keys to the next.
struct Progress {
  /// For each of its rows. The totals are only of its own columns.
  Registers tops, totals;
  Registers weighted;

  Registers flat() const {
    return llvm::to_vector_of<Register, 4>(llvm::concat<const Register>(tops, totals, weighted));
  }
  Progress with(ArrayRef<Register> values) const {
    Progress next = *this;
    for (Registers *part : {&next.tops, &next.totals, &next.weighted})
      for (Register &value : *part)
        value = values.consume_front();
    return next;
  }
};

/// One part of the keys, for one tile.
class TileAttention {
public:
  TileAttention(ThreadEmitter &emitter, const TiledStage &stage, const Tile &tile,
                const Tiling &tiling)
      : emitter(emitter), code(emitter.code), stage(stage), attend(cast<ir::AttendOp>(stage.fold)),
        tile(tile), blockLength(tiling.depth), bounds(keyBoundsOf(attend, emitter.sizes)),
        scoring(Multiplier::create(
            emitter,
            scoresOf(tiling, static_cast<int>(*emitter.sizes.of(attend.getFeatures()).constant())),
            stage.factors[0], stage.factors[1])),
        weighing(Multiplier::create(emitter, tiling, stage.factors[2], stage.factors[2])),
        queries(slicesOf(0, scoring->tiling, scoring->tiling.rows, 0)),
        keys(slicesOf(1, scoring->tiling, scoring->tiling.columns, queries.endOf(1))),
        values(slicesOf(2, tiling, tiling.columns, keys.endOf(2))) {}

  /// Gives each row's whole total, and leaves shared memory free.
  Progress run(Register parts) {
    findKeys(parts);
    const Progress none{Registers(kRowsInLane, lowest(code)), Registers(kRowsInLane, real(code, 0)),
                        weighing->zeros()};
    Progress done = none.with(code.ifElse(
        code.less(live.begin, live.end), [&] { return walk(none).flat(); },
        [&] { return none.flat(); }));
    for (Register &total : done.totals)
      for (int flip = 1; flip < kLanesInRow; flip *= 2)
        total = code.CreateFAdd(total, emitter.shuffle(total, flip));
    return done;
  }

  /// The position among the stage's rows of one of this lane's.
  Register rowOf(int row) {
    return code.add(tile.top, emitter.widen(scoring->placeOf(2 * row).first));
  }
  Multiplier &multiplier() { return *weighing; }

private:
  Slices slicesOf(int number, const Tiling &tiling, const TileSide &side, int offset) {
    const Factor &factor = stage.factors[number];
    return {emitter, factor, tiling.sliceOf(side, factor.linesRunAlongK, 2), offset,
            stage.plan.getInFlight()};
  }

  /// Binds the rows' loops. Past the last row, that one is repeated.
  void bindRow(Register position) {
    emitter.bindPosition(stage.rows,
                         code.min(position, code.sub(emitter.countOf(stage.rows), code.i64(1))));
  }

  /// A margin is linear in the row, so over a tile it is least and greatest at the two ends.
  void findKeys(Register parts) {
    live = clear = {code.i64(0), emitter.get(attend.getKeys())};
    emitter.bind(attend.getLogit().getArgument(0), code.i64(0));
    for (const KeyBound &bound : bounds) {
      Registers ends;
      for (const int row : {0, weighing->tiling.rows.length - 1}) {
        bindRow(code.add(tile.top, code.i64(row)));
        ends.push_back(emitter.evaluate(bound.margin));
      }
      live.narrow(code, emitter.evaluate(bound.slope), code.max(ends[0], ends[1]));
      clear.narrow(code, emitter.evaluate(bound.slope), code.min(ends[0], ends[1]));
    }
    std::tie(live.begin, live.end) =
        rangeOfPart(code, live.begin, live.end, tile.part, parts, blockLength);
    clear.end = code.min(clear.end, live.end);
  }

  /// If the block `isClear`, all its keys exist, and no bound masks any.
  Registers logitsOf(const Registers &scores, Register first, bool isClear) {
    Block &formula = attend.getLogit().front();
    const Value logit = formula.back().getOperand(0);
    const Ops ops = pureOpsFor({attend->getBlock(), &formula}, logit);
    Register last = emitter.narrow(
        code.min(code.sub(live.end, code.add(first, code.i64(1))), code.i64(blockLength)));
    Registers logits;
    for (auto [number, score] : llvm::enumerate(scores)) {
      Register column = scoring->placeOf(static_cast<int>(number)).second;
      emitter.bindIndex(stage.rows, rowIndices[rowOfSum(number)]);
      emitter.bind(
          formula.getArguments(),
          {code.add(first, emitter.widen(isClear ? column : code.min(column, last))), score});
      for (Operation *op : ops) {
        const auto *bound = llvm::find_if(
            bounds, [&](const KeyBound &it) { return it.condition.getDefiningOp() == op; });
        if (isClear && bound != bounds.end())
          emitter.bind(bound->condition, code.getInt1(bound->keeps));
        else
          emitter.emit(op);
      }
      logits.push_back(
          isClear ? emitter.get(logit)
                  : code.CreateSelect(code.less(last, column), lowest(code), emitter.get(logit)));
    }
    return logits;
  }

  /// Turns `logits` into weights, in pairs, and makes `progress` relative to the rows' new tops.
  Registers softmax(Registers logits, Progress &progress) {
    Registers tops = progress.tops, scales, shifts;
    for (auto [number, logit] : llvm::enumerate(logits))
      tops[rowOfSum(number)] = code.CreateMaxNum(tops[rowOfSum(number)], logit);
    for (auto [top, earlier] : llvm::zip_equal(tops, progress.tops)) {
      for (int flip = 1; flip < kLanesInRow; flip *= 2)
        top = code.CreateMaxNum(top, emitter.shuffle(top, flip));
      shifts.push_back(shiftFor(code, top));
      scales.push_back(expOfDifference(code, std::exchange(earlier, top), shifts.back()));
    }
    Registers sums(kRowsInLane, real(code, -0.0));
    for (auto [number, logit] : llvm::enumerate(logits)) {
      logit = expOfDifference(code, logit, shifts[rowOfSum(number)]);
      sums[rowOfSum(number)] = code.CreateFAdd(sums[rowOfSum(number)], logit);
    }
    for (auto [total, scale, sum] : llvm::zip_equal(progress.totals, scales, sums))
      total = code.CreateFMA(total, scale, sum);
    for (auto [number, sum] : llvm::enumerate(progress.weighted))
      sum = code.CreateFMul(sum, scales[rowOfSum(number)]);

    Registers pairs;
    for (size_t number = 0; number < logits.size(); number += 2)
      pairs.push_back(
          Nvidia::pack(code, logits[number], logits[number + 1], values.factor.element.isBF16()));
    return pairs;
  }

  /// Starts to bring the block of keys at `first`, and its values, into `buffer`.
  void fill(Register buffer, Register first) {
    keys.moveTo({first, live.end});
    keys.fill(buffer, {code.i64(0), emitter.get(attend.getFeatures())});
    values.fill(buffer, {first, live.end});
    emitter.vendor.endCopyGroup(code);
  }

  Progress step(Progress progress, Register first, Register buffer) {
    Register next = code.add(first, code.i64(blockLength));
    scoring->awaitSlices(0);
    fill(code.CreateXor(buffer, 1), next);
    const Registers scores =
        scoring->multiply({&queries, code.getInt32(0)}, keys, buffer, scoring->zeros());
    Register isClear =
        code.CreateAnd(code.CreateICmpSLE(clear.begin, first), code.CreateICmpSLE(next, clear.end));
    const Registers logits = code.ifElse(
        isClear, [&] { return logitsOf(scores, first, true); },
        [&] { return logitsOf(scores, first, false); });
    const Registers weights = softmax(logits, progress);
    progress.weighted = weighing->multiply({.held = weights}, values, buffer, progress.weighted);
    return progress;
  }

  Progress walk(const Progress &progress) {
    Register zero = code.getInt32(0);
    queries.moveTo({tile.top, emitter.countOf(stage.rows)});
    queries.fill(zero, {code.i64(0), emitter.get(attend.getFeatures())});
    values.moveTo({code.i64(0), emitter.countOf(stage.columns)});
    fill(zero, live.begin);
    for (const int row : llvm::seq(kRowsInLane)) {
      bindRow(rowOf(row));
      rowIndices[row] = llvm::map_to_vector<4>(
          stage.rows, [&](const Loop &loop) { return emitter.get(loop.index); });
    }

    // The state ends with the buffer of the next block.
    Registers state = progress.flat();
    state.push_back(zero);
    auto trip = [&](Register first, const Registers &earlier) {
      Registers next = step(progress.with(earlier), first, earlier.back()).flat();
      next.push_back(code.CreateXor(earlier.back(), 1));
      return next;
    };
    state = code.forLoop(live.begin, live.end, code.i64(blockLength), state, trip);
    weighing->awaitSlices(0);
    return progress.with(state);
  }

  ThreadEmitter &emitter;
  Code &code;
  const TiledStage &stage;
  ir::AttendOp attend;
  const Tile &tile;
  int blockLength;
  SmallVector<KeyBound> bounds;
  std::unique_ptr<Multiplier> scoring, weighing;
  Slices queries, keys, values;
  /// The keys that some row of the tile attends to, and those that all do.
  KeyRange live, clear;
  std::array<Registers, kRowsInLane> rowIndices;
};

/// Each part leaves a top and a total for each row, and its weighted values.
class AttentionParts : public Merger {
public:
  AttentionParts(Launcher &launcher, const TiledStage &stage, Register parts)
      : stage(stage), parts(parts) {
    Code &host = launcher.code;
    Register isSplit = host.less(host.i64(1), parts);
    Register rows = host.mul(launcher.countOf(stage.batch), launcher.countOf(stage.rows));
    ofRows = allocateIf(launcher, isSplit, {parts, rows, host.i64(2)}, sizeof(float));
    ofPoints =
        allocateIf(launcher, isSplit, {parts, launcher.countOf(stage.points())}, sizeof(float));
  }

  Registers passed() const { return {ofRows, ofPoints, parts}; }
  /// Its total comes next.
  Register addressOfTop(ThreadEmitter &emitter, Register part, Register batch, Register row) const {
    Code &code = emitter.code;
    batch = code.add(code.mul(part, emitter.countOf(stage.batch)), batch);
    return code.CreateGEP(llvm::ArrayType::get(code.getFloatTy(), 2), emitter.fromHost(ofRows),
                          code.add(code.mul(batch, emitter.countOf(stage.rows)), row));
  }
  Register addressOfSum(ThreadEmitter &emitter, Register part, Register point) const {
    Code &code = emitter.code;
    return code.CreateGEP(code.getFloatTy(), emitter.fromHost(ofPoints),
                          code.add(code.mul(part, emitter.countOf(stage.points())), point));
  }

  void complete(Launcher &launcher, DeviceModule &device) const {
    whenPossible(launcher.code, launcher.code.less(launcher.code.i64(1), parts), [&] {
      mergeParts(launcher, device, stage.fold, stage.points(), parts, {ofRows, ofPoints}, *this);
      launcher.services.release(ofRows);
      launcher.services.release(ofPoints);
    });
  }

private:
  Registers neutral(Code &code) const override {
    return {lowest(code), real(code, 0), real(code, 0)};
  }

  Registers load(ThreadEmitter &emitter, Register part, Register point) const override {
    Code &code = emitter.code;
    const Registers place =
        code.unflatten(point, {emitter.countOf(stage.batch), emitter.countOf(stage.across()),
                               emitter.countOf(stage.along())});
    Register top = addressOfTop(emitter, part, place[0], place[stage.isTransposed ? 2 : 1]);
    return llvm::map_to_vector<4>(
        Registers{top, code.CreateConstGEP1_64(code.getFloatTy(), top, 1),
                  addressOfSum(emitter, part, point)},
        [&](Register address) -> Register { return code.CreateLoad(code.getFloatTy(), address); });
  }

  Registers merge(Code &code, const Registers &a, const Registers &b) const override {
    Registers merged{code.CreateMaxNum(a[0], b[0])};
    Register shift = shiftFor(code, merged[0]);
    Register ofA = expOfDifference(code, a[0], shift), ofB = expOfDifference(code, b[0], shift);
    for (const int number : {1, 2})
      merged.push_back(code.CreateFMA(a[number], ofA, code.CreateFMul(b[number], ofB)));
    return merged;
  }

  Registers finish(ThreadEmitter &emitter, const Registers &merged) const override {
    return {emitter.code.CreateFMul(
        merged[2], reciprocalOf(emitter, cast<ir::AttendOp>(stage.fold), merged[1]))};
  }

  const TiledStage &stage;
  Register parts, ofRows, ofPoints;
};

} // namespace

void generateAttention(Launcher &launcher, DeviceModule &device, ir::AttendOp attend) {
  const TiledStage stage(attend, launcher.sizes);
  const Choice choice(launcher, stage);
  const AttentionParts parts(launcher, stage, choice.parts);
  auto runTile = [&](ThreadEmitter &emitter, const Tile &tile, const Tiling &tiling) {
    Code &code = emitter.code;
    TileAttention attention(emitter, stage, tile, tiling);
    Progress done = attention.run(emitter.fromHost(choice.parts));
    Register isSplit = code.less(code.i64(1), emitter.fromHost(choice.parts));
    Registers scales;
    for (const int row : llvm::seq(kRowsInLane)) {
      Register position = attention.rowOf(row);
      code.when(code.CreateAnd(isSplit, code.less(position, emitter.countOf(stage.rows))), [&] {
        code.CreateStore(vectorOf(code, {done.tops[row], done.totals[row]}),
                         parts.addressOfTop(emitter, tile.part, tile.batch, position));
      });
      scales.push_back(code.CreateSelect(isSplit, real(code, 1),
                                         reciprocalOf(emitter, attend, done.totals[row])));
    }
    for (auto [number, sum] : llvm::enumerate(done.weighted))
      sum = code.CreateFMul(sum, scales[rowOfSum(number)]);
    finishTile(emitter, stage, tile, attention.multiplier(), done.weighted, choice.parts,
               [&](Register point, Register sum) {
                 code.CreateStore(sum, parts.addressOfSum(emitter, tile.part, point));
               });
  };
  choice.forChosen(launcher.code, [&](const Tiling &tiling) {
    launchTiles(launcher, device, stage, tiling, TileOrder::LastRowsFirst, choice.parts,
                parts.passed(),
                [&](ThreadEmitter &emitter, const Tile &tile) { runTile(emitter, tile, tiling); });
  });
  parts.complete(launcher, device);
}

} // namespace pliant::gpu
