//===- Tiles.cpp - Hand a contraction to the tile kernels -----------------===//
// Fills a `kernels::Contraction` as the op's `tiles` plan says, and calls the
// kernel that the plan names. Each variant of the plan becomes a constant, and
// their conditions become the code that selects one. A computed factor, such as a
// convolution's window, becomes a function that writes a block on request, and so
// does the epilogue.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/cpu/Tiles.h"

#include "compiler/codegen/cpu/Callbacks.h"
#include "compiler/codegen/cpu/Record.h"
#include "compiler/ir/Pick.h"
#include "compiler/schedule/TileOperands.h"
#include "kernels/Contraction.h"

using namespace mlir;

namespace pliant::cpu {

static kernels::Plan kernelPlanOf(plan::TilesAttr tiles, plan::TileVariantAttr variant) {
  plan::CacheBudgetAttr cache = tiles.getCache();
  kernels::Plan made{.tile = variant.getTile(),
                     .a = tiles.getA(),
                     .b = variant.getB(),
                     .isPacked = tiles.getWarmThreads() > 0,
                     .epilogue = tiles.getEpilogue(),
                     .blockRows = variant.getRows(),
                     .blockDepth = variant.getDepth(),
                     .run = variant.getRun(),
                     .runsPerCarry = tiles.getRunsPerCarry(),
                     .widenAboveRows = variant.getWidenAboveRows(),
                     .prefetch = variant.getPrefetch(),
                     .warmThreads = tiles.getWarmThreads(),
                     .cache = {.aBytes = cache.getA(),
                               .bBytes = cache.getB(),
                               .sumsBytes = cache.getSums(),
                               .hotBytes = cache.getHot(),
                               .leastHotColumns = cache.getHotColumns()}};
  if (plan::TileGrainAttr grain = tiles.getGrain())
    made.grain = {.leastSharedWork = grain.getAloneBelow(),
                  .leastPieceWork = grain.getLeastWork(),
                  .mostPiecesPerThread = grain.getPerThread(),
                  .latenessPercent = grain.getLateness(),
                  .readingWork = grain.getReading(),
                  .epilogueWork = grain.getEpilogue()};
  if (plan::ReadCostsAttr costs = variant.getCosts())
    made.costs = {.a = costs.getA(), .cachedA = costs.getCachedA(), .b = costs.getB()};
  return made;
}

static kernels::Scaling kernelScalingOf(ir::ContractOp sum) {
  const std::optional<Scaling> scaling = scalingOf(sum);
  if (!scaling)
    return {};
  auto encodingOfPlane = [&](Plane plane) {
    ir::LoadOp load = planeOf(sum, plane);
    const auto floats = load ? encodingOf(elementTypeOf(load.getTensor())) : std::nullopt;
    return floats.value_or(kernels::Encoding::U8);
  };
  return {.terms = scaling->terms,
          .scales = encodingOfPlane(Plane::Scales),
          .zeros = encodingOfPlane(Plane::Zeros),
          .hasZeros = planeOf(sum, Plane::Zeros) != nullptr,
          .zero = scaling->zero};
}

namespace {

class TileCall {
public:
  TileCall(TaskEmitter &emitter, const Contraction &contraction)
      : emitter(emitter), code(emitter.code), loops(contraction, emitter.sizes), operands(loops),
        tiles(planOf<plan::TilesAttr>(loops.sum)), pick(pickOf(loops.sum)),
        callbacks{emitter, loops.batch} {
    if (pick)
      callbacks.batch.append(loops.rows);
  }

  /// Calls one of the kernel's entry points, with the contraction and then `arguments`.
  void emit(StringRef prefix, Registers arguments) {
    arguments.insert(arguments.begin(), describe());
    code.call((prefix + tiles.getKernel()).str(), code.getVoidTy(), arguments);
  }

private:
  Register describe() {
    using Problem = kernels::Contraction;
    auto problem = Record<Problem>::local(code);
    if (pick)
      describePicks(problem[&Problem::picks]);
    else
      problem.set(&Problem::plan, selectPlan(emitter));
    problem.set(&Problem::batches, emitter.countOf(loops.batch));
    problem.set(&Problem::m, emitter.countOf(loops.rows));
    problem.set(&Problem::n, emitter.countOf(loops.columns));
    problem.set(&Problem::k, emitter.countOf(loops.terms));

    const Record<kernels::Factor> a = problem[&Problem::a], b = problem[&Problem::b];
    if (plan::ComputedFactorAttr how = tiles.getComputeA())
      a.set(&kernels::Factor::compute,
            computeFunction(how, loops.sum.getA(), loops.rows, loops.terms));
    else
      describeStored(a, *operands.a);
    if (plan::ComputedFactorAttr how = tiles.getComputeB())
      b.set(&kernels::Factor::compute,
            computeFunction(how, loops.sum.getB(), loops.terms, loops.columns));
    else
      describeStored(b, *operands.b);
    describePlane(a, &kernels::Factor::locateScales, Plane::ScalesOfA);
    describePlane(b, &kernels::Factor::locateScales, Plane::Scales);
    describePlane(b, &kernels::Factor::locateZeros, Plane::Zeros);
    if (ir::LoadOp entry = planeOf(loops.sum, Plane::Codebook))
      b.set(&kernels::Factor::codebook, emitter.get(entry.getTensor()));
    if (tiles.getEpilogue() != kernels::Epilogue::Separate)
      describeResult(problem[&Problem::c], *operands.result);

    problem.set(&Problem::epilogue,
                callbacks.epilogue(loops.stage, loops.sum, loops.rows, loops.columns));
    problem.set(&Problem::environment, emitter.environment());
    problem.set(&Problem::call, emitter.services.call);
    return problem.address;
  }

  void describePicks(const Record<kernels::Picks> &picks) {
    auto pickAt = [&](TaskEmitter &inner, ArrayRef<Register> arguments) {
      inner.bindPosition(callbacks.batch, arguments[0]);
      inner.emitAll(loops.opsFor(pick));
      return inner.get(pick);
    };
    auto planFor = [&](TaskEmitter &inner, ArrayRef<Register> arguments) {
      // That is how `operands.m` is written.
      inner.bindPosition(loops.rows, inner.code.sub(arguments[0], inner.code.i64(1)));
      return selectPlan(inner);
    };
    llvm::Type *i64 = code.getInt64Ty();
    picks.set(&kernels::Picks::at, emitter.closure("pick", i64, i64, pickAt));
    picks.set(&kernels::Picks::planFor, emitter.closure("plan", code.getPtrTy(), i64, planFor));
  }

  void describeStored(const Record<kernels::Factor> &factor, const TileOperands::Stored &stored) {
    factor.set(&kernels::Factor::locate,
               locateFunction(stored.load.getTensor(), stored.load.getIndex()));
    factor.set(&kernels::Factor::rowStride, emitter.evaluate(stored.rowStride));
    factor.set(&kernels::Factor::columnStride, emitter.evaluate(stored.columnStride));
  }

  void describePlane(const Record<kernels::Factor> &factor,
                     kernels::LocateFunction kernels::Factor::*field, Plane plane) {
    if (ir::LoadOp load = planeOf(loops.sum, plane))
      factor.set(field, locateFunction(load.getTensor(), load.getIndex()));
  }

  void describeResult(const Record<kernels::Result> &c, const TileOperands::Result &result) {
    c.set(&kernels::Result::locate,
          locateFunction(result.tensor, loops.stage.getBody()->getArguments()));
    c.set(&kernels::Result::rowStride, emitter.evaluate(result.rowStride));
  }

  //===--------------------------------------------------------------------===//
  // Variants
  //===--------------------------------------------------------------------===//

  Register holds(TaskEmitter &where, plan::TileConditionAttr condition) const {
    Code &code = where.code;
    Register size = where.evaluate(operands.valueOf(condition.getQuantity(), tiles.getGrain()));
    Register value = code.i64(condition.getValue());
    switch (condition.getRelation()) {
    case plan::Relation::AtMost:
      return code.CreateICmpSLE(size, value);
    case plan::Relation::AtLeast:
      return code.CreateICmpSGE(size, value);
    case plan::Relation::Equals:
      return code.CreateICmpEQ(size, value);
    case plan::Relation::MultipleOf:
      return code.CreateIsNull(code.CreateSRem(size, value));
    }
    llvm_unreachable("every relation has a case");
  }

  /// The address of the plan of the first variant whose conditions hold.
  Register selectPlan(TaskEmitter &where) const {
    Code &code = where.code;
    Register chosen = nullptr;
    for (plan::TileVariantAttr variant : llvm::reverse(tiles.getVariants())) {
      kernels::Plan plan = kernelPlanOf(tiles, variant);
      plan.scaling = kernelScalingOf(loops.sum);
      Register own = Record<kernels::Plan>::constant(code, plan).address;
      Register applies = code.getTrue();
      for (plan::TileConditionAttr condition : variant.getWhen())
        applies = code.CreateAnd(holds(where, condition), applies);
      chosen = chosen ? code.CreateSelect(applies, own, chosen) : own;
    }
    return chosen;
  }

  //===--------------------------------------------------------------------===//
  // Callbacks
  //===--------------------------------------------------------------------===//

  Register computeFunction(plan::ComputedFactorAttr how, Value factor, const Loops &down,
                           const Loops &across) {
    const Sweep sweep(how.getSweep(), across, loops.opsFor(factor));
    return callbacks.onRows("compute", factor, down, [&](TaskEmitter &inner, const BlockRow &row) {
      Code &code = inner.code;
      auto compute = [&](Register begin, Register end) {
        inner.sweep(sweep, {begin, end}, nullptr,
                    [&](Register j) { inner.storeWholeRun(inner.get(factor), row.addressOf(j)); });
      };
      if (how.getWrittenOut() == 0)
        return compute(row.columns.begin, row.columns.end);

      const int64_t length = *tripsOf(sweep.nest.inner, loops.sizes).constant();
      const int64_t wholeRow = how.getWrittenOut() * length;
      auto writtenOut = [&] {
        for (int64_t first = 0; first < wholeRow; first += length)
          compute(code.i64(first), code.i64(first + length));
        return Registers();
      };
      auto inLoops = [&] {
        compute(row.columns.begin, row.columns.end);
        return Registers();
      };
      Register asked = code.sub(row.columns.end, row.columns.begin);
      code.ifElse(code.CreateICmpEQ(asked, code.i64(wholeRow)), writtenOut, inLoops);
    });
  }

  Register locateFunction(Value tensor, ValueRange index) {
    return callbacks.locate(tensor, index, loops.opsFor(index));
  }

  TaskEmitter &emitter;
  Code &code;
  const ProductLoops loops;
  const TileOperands operands;
  const plan::TilesAttr tiles;
  const Value pick;
  Callbacks callbacks;
};

} // namespace

void runTiles(TaskEmitter &emitter, const Contraction &contraction) {
  TileCall(emitter, contraction)
      .emit(pickOf(contraction.sum) ? kernels::kGroupsPrefix : kernels::kWholePrefix, {});
}

void runTilesOnRows(TaskEmitter &emitter, const Contraction &contraction, Register begin,
                    Register end, Register workspace) {
  TileCall(emitter, contraction).emit(kernels::kRowsPrefix, {begin, end, workspace});
}

} // namespace pliant::cpu
