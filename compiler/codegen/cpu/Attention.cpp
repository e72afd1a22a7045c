//===- Attention.cpp - Hand attention to its kernel -----------------------===//
// Fills a `kernels::Attention` as the op's `bands` plan says. The queries, the logit
// and the epilogue become functions on blocks, and so do keys and values that are not
// matrices in memory.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/cpu/Attention.h"

#include "compiler/codegen/KeyRange.h"
#include "compiler/codegen/cpu/Callbacks.h"
#include "compiler/codegen/cpu/Record.h"
#include "compiler/schedule/TileOperands.h"
#include "kernels/Attention.h"

using namespace mlir;

namespace pliant::cpu {

namespace {

class AttentionCall {
public:
  AttentionCall(TaskEmitter &emitter, ir::AttendOp attend)
      : emitter(emitter), code(emitter.code), attend(attend), loops(attend),
        callbacks{emitter, loops.batch}, bands(planOf<plan::BandsAttr>(attend)),
        keys(loops.storedKeys(emitter.sizes)), values(loops.storedValues(emitter.sizes)) {}

  Register describe() {
    using Problem = kernels::Attention;
    auto problem = Record<Problem>::local(code);
    problem.set(&Problem::plan, Record<kernels::AttentionPlan>::constant(code, plan()).address);
    problem.set(&Problem::batches, emitter.countOf(loops.batch));
    problem.set(&Problem::rows, emitter.countOf(loops.rows));
    problem.set(&Problem::keys, emitter.countOf(loops.keysOf(attend.getLogit())));
    problem.set(&Problem::features, emitter.countOf(loops.features));
    problem.set(&Problem::columns, emitter.countOf(loops.columns));

    Region &factors = attend.getFactors();
    problem.set(&Problem::queries,
                compute(bands.getQueries(), factors, loops.query, loops.rows, loops.features));
    describe(problem[&Problem::k], keys, bands.getKeys(), factors, loops.key, loops.features);
    describe(problem[&Problem::v], values, bands.getValues(), attend.getValue(), loops.value,
             loops.columns);
    problem.set(&Problem::logits, logitsFunction());
    problem.set(&Problem::narrow, narrowFunction());
    problem.set(&Problem::epilogue,
                callbacks.epilogue(loops.stage, attend, loops.rows, loops.columns));
    problem.set(&Problem::environment, emitter.environment());
    problem.set(&Problem::call, emitter.services.call);
    return problem.address;
  }

private:
  kernels::AttentionPlan plan() {
    auto encodingIn = [](std::optional<KeyMatrix> stored) {
      return stored ? *encodingOf(elementTypeOf(stored->load.getTensor())) : kernels::Encoding::F32;
    };
    return {.bandRows = bands.getBandRows(),
            .blockRows = bands.getBlockRows(),
            .blockKeys = bands.getBlockKeys(),
            .mostStreamingRows = bands.getMostStreamingRows(),
            .mostParts = bands.getMostParts(),
            .leastPieceWork = bands.getLeastWork(),
            .scoresPerItem = bands.getScoresPerItem(),
            .keys = encodingIn(keys),
            .values = encodingIn(values),
            .hasMask = bands.getProbesMask(),
            .isZeroIfMasked = attend.getZeroIfMasked()};
  }

  void describe(const Record<kernels::Factor> &factor, std::optional<KeyMatrix> stored,
                plan::SweepAttr sweep, Region &region, Value element, const Loops &across) {
    using kernels::Factor;
    if (sweep)
      return factor.set(&Factor::compute,
                        compute(sweep, region, element, loops.keysOf(region), across));
    const ValueRange index = stored->load.getIndex();
    factor.set(&Factor::locate,
               callbacks.locate(stored->load.getTensor(), index, loops.opsFor(region, index)));
    factor.set(&Factor::rowStride, emitter.evaluate(stored->rowStride));
    factor.set(&Factor::columnStride, emitter.evaluate(stored->columnStride));
  }

  Register compute(plan::SweepAttr how, Region &region, Value element, const Loops &down,
                   const Loops &across) {
    const Sweep sweep(how, across, loops.opsFor(region, element));
    return callbacks.onRows("compute", element, down, [&](TaskEmitter &inner, const BlockRow &row) {
      inner.sweep(sweep, row.columns, nullptr,
                  [&](Register j) { inner.storeWholeRun(inner.get(element), row.addressOf(j)); });
    });
  }

  Register logitsFunction() {
    Region &region = attend.getLogit();
    const Sweep sweep(bands.getLogits(), loops.keysOf(region), loops.opsFor(region, loops.logit),
                      loops.score);
    auto visit = [&](TaskEmitter &inner, const BlockRow &row) {
      auto load = [&](Register j) {
        inner.bind(loops.score, inner.loadRun(code.getFloatTy(), row.addressOf(j)));
      };
      inner.sweep(sweep, row.columns, load, [&](Register j) {
        inner.storeWholeRun(inner.get(loops.logit), row.addressOf(j));
      });
    };
    return callbacks.onRows("logits", loops.logit, loops.rows, visit);
  }

  /// A margin is linear in the outermost of the rows, so it is greatest at an end of the block.
  Register narrowFunction() {
    auto body = [&](TaskEmitter &inner, ArrayRef<Register> arguments) -> Register {
      using kernels::Block;
      Code &code = inner.code;
      const Record<Block> block(code, arguments[0]);
      Register top = block.get(&Block::row), left = block.get(&Block::column);
      Register last = code.sub(code.add(top, block.get(&Block::rows)), code.i64(1));
      KeyRange range{left, code.add(left, block.get(&Block::columns))};
      inner.bindPosition(loops.batch, block.get(&Block::batch));
      for (const KeyBound &bound : keyBoundsOf(attend, inner.sizes)) {
        Registers margins;
        for (Register row : {top, last}) {
          inner.bindPosition(loops.rows, row);
          margins.push_back(inner.evaluate(bound.margin));
        }
        range.narrow(code, inner.evaluate(bound.slope), code.max(margins[0], margins[1]));
      }
      block.set(&Block::column, range.begin);
      block.set(&Block::columns, code.sub(range.end, range.begin));
      return nullptr;
    };
    return emitter.closure("narrow", code.getVoidTy(), code.getPtrTy(), body);
  }

  TaskEmitter &emitter;
  Code &code;
  ir::AttendOp attend;
  const AttentionLoops loops;
  const Callbacks callbacks;
  const plan::BandsAttr bands;
  const std::optional<KeyMatrix> keys, values;
};

} // namespace

void runAttention(TaskEmitter &emitter, ir::AttendOp attend) {
  emitter.code.call(kernels::kAttendEntry, emitter.code.getVoidTy(),
                    AttentionCall(emitter, attend).describe());
}

} // namespace pliant::cpu
