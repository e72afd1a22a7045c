//===- PlanTiles.cpp - Plan a contraction for the CPU's tile kernels ------===//
// Picks a kernel from the table, and says how it gets at each factor. The best
// tile and blocks depend on the sizes, so the plan is a list of variants, of which
// the first whose conditions hold will run. For x[m,384] times a packed weight:
//
//   m at_most 1     a row tile streams B
//   m at_most 6     one outer tile streams B
//   otherwise       outer tiles, in blocks of 72 rows and 384 terms
//
// What is known of the sizes removes conditions and variants, so a static product
// has one variant. All numbers come from compiler/target/TileCosts.h.
//
// If rows pick their B, m is the height of a group, and each group has its own variant.
//
// Expects: a contraction in a kernel, with its weights packed.
//===----------------------------------------------------------------------===//

#include "compiler/schedule/PlanTiles.h"

#include "compiler/ir/Pick.h"
#include "compiler/schedule/PlanLoops.h"
#include "compiler/schedule/TileOperands.h"
#include "compiler/support/Error.h"
#include "compiler/target/TileCosts.h"

using namespace mlir;

namespace pliant {

using costs::TileCosts;
using kernels::Access, kernels::Encoding, kernels::Epilogue, kernels::Prefetch, kernels::Tile;
using plan::Quantity, plan::Relation;

//===----------------------------------------------------------------------===//
// The kernel
//===----------------------------------------------------------------------===//

static std::optional<Encoding> encodingOf(const std::optional<TileOperands::Stored> &factor) {
  return factor ? encodingOf(elementTypeOf(factor->load.getTensor())) : std::nullopt;
}

/// Codes have been packed for one row. A is computed, and so is taken out of `operands`, unless
/// that row reads it as it is stored.
static const kernels::TileKernel *chooseKernelForCodes(TileOperands &operands, ir::ContractOp sum,
                                                       const Target &target) {
  auto find = [&](Encoding a, Encoding b, Encoding sums) {
    return kernels::findTileKernel(target.instructionSet, target.extensions, a, b, sums);
  };
  if (const std::optional<Scaling> scaling = scalingOf(sum)) {
    const bool isScaled = static_cast<bool>(planeOf(sum, Plane::CodesOfA));
    if (!isScaled && encodingOf(operands.a) != Encoding::F32)
      operands.a.reset();
    return find(isScaled ? Encoding::ScaledI8 : Encoding::F32,
                scaling->bits == 4 ? Encoding::ScaledU4 : Encoding::ScaledU8, Encoding::F32);
  }
  const int64_t word = kernels::termsPerStep(Encoding::I8);
  if (operands.a && !(operands.a->columnStride == 1 && isMultipleOf(operands.k, word) &&
                      isMultipleOf(operands.a->rowStride, word)))
    operands.a.reset();
  const ir::LoadOp words = planeOf(sum, Plane::Words);
  if (!words)
    return nullptr;
  const bool hasRuns = target.sumsBytesInRuns() && words->hasAttr(kSurveyedAttribute);
  return find(sum.getUnsignedA() ? Encoding::U8 : Encoding::I8,
              hasRuns ? Encoding::SurveyedI8 : Encoding::I8, Encoding::I32);
}

/// Prefers a row that reads both factors as they are stored, and then one that reads B so. Any
/// other factor is computed, in the type of the sums, and so is taken out of `operands`.
static const kernels::TileKernel *chooseKernelForFloats(TileOperands &operands, Type sumType,
                                                        const Target &target) {
  const Encoding sums = *encodingOf(sumType);
  for (bool readsB : {true, false})
    for (bool readsA : {true, false}) {
      std::optional<Encoding> a = readsA ? encodingOf(operands.a) : sums;
      std::optional<Encoding> b = readsB ? encodingOf(operands.b) : sums;
      const kernels::TileKernel *row =
          a && b ? kernels::findTileKernel(target.instructionSet, target.extensions, *a, *b, sums)
                 : nullptr;
      if (!row)
        continue;
      if (!readsA)
        operands.a.reset();
      if (!readsB)
        operands.b.reset();
      return row;
    }
  return nullptr;
}

static bool hasCodes(ir::ContractOp sum) { return sum.getType().isInteger() || scalingOf(sum); }

static const kernels::TileKernel &chooseKernel(TileOperands &operands, ir::ContractOp sum,
                                               const Target &target) {
  const kernels::TileKernel *row = hasCodes(sum)
                                       ? chooseKernelForCodes(operands, sum, target)
                                       : chooseKernelForFloats(operands, sum.getType(), target);
  if (!row)
    unsupported("the target {0} has no tile kernel for these sums of {1}", target.name,
                sum.getType());
  return *row;
}

//===----------------------------------------------------------------------===//
// The variants
//===----------------------------------------------------------------------===//

namespace {

struct Condition {
  Quantity quantity;
  Relation relation;
  int64_t value;
};
using Conditions = SmallVector<Condition>;

Condition atMost(Quantity quantity, int64_t value) { return {quantity, Relation::AtMost, value}; }
Condition atLeast(Quantity quantity, int64_t value) { return {quantity, Relation::AtLeast, value}; }

Conditions operator+(Conditions conditions, const Condition &another) {
  conditions.push_back(another);
  return conditions;
}

/// Whether `condition` holds of `size`, if that is known now.
std::optional<bool> decide(const Condition &condition, const Size &size) {
  const auto [lowest, highest] = size.range();
  const int64_t value = condition.value;
  auto known = [](bool always, bool never) {
    return always || never ? std::optional(always) : std::nullopt;
  };
  switch (condition.relation) {
  case Relation::AtMost:
    return known(highest <= value, lowest > value);
  case Relation::AtLeast:
    return known(lowest >= value, highest < value);
  case Relation::Equals:
    return known(size == value, value < lowest || value > highest);
  case Relation::MultipleOf:
    return known(exactQuotient(size, value).has_value(), size.constant().has_value());
  }
  llvm_unreachable("every relation has a case");
}

/// A `plan::TileVariantAttr` without its conditions and what follows from these fields.
struct Method {
  Tile tile;
  Access b = Access::InPlace;
  int64_t rows = 0, depth = 0;
  Prefetch prefetch = Prefetch::None;
  int64_t widenAboveRows = 0;
  /// Whether the tiles read rows of B that are far apart, where they are.
  bool readsDistantRows = false;
};

class Planner {
public:
  Planner(const ProductLoops &loops, const Target &target)
      : loops(loops), target(target), context(loops.stage.getContext()), operands(loops),
        kernel(chooseKernel(operands, loops.sum, target)), model(target, kernel),
        shape(model.shape) {
    if (operands.b && operands.b->load->hasAttr(kPackedAttribute)) {
      auto cycle = operands.b->load->getAttrOfType<IntegerAttr>(kCycleAttribute);
      warmThreads = model.threadsToHold(cycle ? cycle.getInt() : kLargestSize);
    }
    // A kernel of several stages shares out its rows itself.
    if (stagesOf(loops.stage->getParentOfType<func::FuncOp>()).size() == 1) {
      kernels::Grain own = model.grain(std::ssize(loops.stage.getBody()->getOperations()));
      grain = plan::TileGrainAttr::get(context, own.leastSharedWork, own.leastPieceWork,
                                       own.mostPiecesPerThread, own.latenessPercent,
                                       own.readingWork, own.epilogueWork);
    }
  }

  plan::TilesAttr run() {
    if (const std::optional<Scaling> scaling = scalingOf(loops.sum)) {
      addScaledB(*scaling);
    } else if (hasCodes(loops.sum) && target.sumsBytesInRuns()) {
      addBytesWithoutDot();
    } else if (hasCodes(loops.sum)) {
      addPackedB();
    } else if (operands.b) {
      addTinyProducts();
      addFlatProducts();
      addFewColumns();
      isPacked() ? addPackedB() : addStridedB();
    } else {
      add({}, outerTiles(Access::Computed));
    }
    kernels::CacheBudget cache = model.cache();
    auto budget = plan::CacheBudgetAttr::get(context, cache.aBytes, cache.bBytes, cache.sumsBytes,
                                             cache.hotBytes, cache.leastHotColumns);
    plan::ComputedFactorAttr computeA, computeB;
    if (!operands.a)
      computeA = planComputed(loops.sum.getA(), loops.terms);
    if (!operands.b)
      computeB = planComputed(loops.sum.getB(), loops.columns);
    return plan::TilesAttr::get(context, kernel.name, accessToA(), epilogue(), variants,
                                TileCosts::kRunsPerCarry, warmThreads, budget, grain, computeA,
                                computeB);
  }

private:
  bool isPacked() const { return warmThreads > 0; }
  bool hasRowsOfB() const { return isPacked() || operands.b->columnStride == 1; }

  Access accessToA() const {
    if (!operands.a)
      return Access::Computed;
    bool hasRows = kernel.a == kernel.sums && operands.a->columnStride == 1;
    return hasRows || kernels::bitsOf(kernel.a) == 8 ? Access::InPlace : Access::Copied;
  }

  Epilogue epilogue() const {
    if (!operands.result)
      return Epilogue::Separate;
    return operands.result->isOnlySums ? Epilogue::None : Epilogue::InPlace;
  }

  /// `across` are the loops along one row of `factor`.
  plan::ComputedFactorAttr planComputed(Value factor, const Loops &across) const {
    const Nest nest(across, loops.opsFor(factor), loops.sizes);
    int64_t length = tripsOf(nest.inner, loops.sizes).constant().value_or(0);
    int64_t trips = tripsOf(nest.outer, loops.sizes).constant().value_or(0);
    bool isShort = length > 0 && length <= TileCosts::kLongestWrittenOut &&
                   trips <= TileCosts::kMostWrittenOut;
    return plan::ComputedFactorAttr::get(context, planSweep(loops.sum, nest, loops.sizes, target),
                                         isShort ? trips : 0);
  }

  /// Work that one thread does anyway, on operands that are all ready, needs no blocks.
  void addTinyProducts() {
    if (!grain || pickOf(loops.sum) || accessToA() != Access::InPlace || !hasRowsOfB() ||
        !operands.result)
      return;
    const Conditions isTiny{atMost(Quantity::Work, grain.getAloneBelow() - 1),
                            atLeast(Quantity::K, 1),
                            atMost(Quantity::K, model.runOf(Tile::Outer)),
                            {Quantity::N, Relation::MultipleOf, shape.lanes}};
    // Without blocks nothing is prefetched, so only a B that stays cached may have several panels.
    if (warmThreads != 1)
      return add(isTiny + atMost(Quantity::N, shape.panelWidth), {Tile::Outer});
    add(isTiny + atMost(Quantity::M, 1), {Tile::Row});
    add(isTiny, {Tile::Outer});
  }

  /// Small matrices, and one row times a B whose rows are far apart.
  void addFlatProducts() {
    if (isPacked() || !hasRowsOfB() || accessToA() != Access::InPlace || kernel.b != kernel.sums ||
        !operands.result || pickOf(loops.sum))
      return;
    const Method flat{.tile = Tile::Flat, .rows = model.blockRows(/*remakesB=*/false), .depth = 1};
    const Conditions hasTerms{atLeast(Quantity::K, 1)};
    add(hasTerms + atMost(Quantity::K, TileCosts::kMostFlatTerms) +
            atMost(Quantity::N, shape.lanes),
        flat);
    Method streaming = flat;
    streaming.readsDistantRows = true;
    add(hasTerms + atMost(Quantity::K, TileCosts::kMostStreamedTerms) + atMost(Quantity::M, 1) +
            atLeast(Quantity::N, 2 * shape.panelWidth),
        streaming);
  }

  /// A matrix times a vector, or nearly so.
  void addFewColumns() {
    const Conditions isNarrow{atMost(Quantity::N, model.mostNarrowColumns()),
                              atLeast(Quantity::K, model.fewestDotTerms())};
    if (!isPacked())
      addDotTilesInPlace(isNarrow + Condition{Quantity::RowStrideOfB, Relation::Equals, 1});
    add(isNarrow, {.tile = Tile::Dot,
                   .b = Access::Copied,
                   .rows = model.blockRows(/*remakesB=*/true),
                   .depth = model.copiedDotDepth()});
  }

  void addPackedB() {
    add({atMost(Quantity::M, 1)}, streaming(Tile::Row, 1));
    add({atMost(Quantity::M, shape.outerRows)}, streaming(Tile::Outer, shape.outerRows));
    addOuterTilesInPlace({});
  }

  void addBytesWithoutDot() {
    const bool hasRuns = kernel.b == Encoding::SurveyedI8;
    const int64_t few = TileCosts::kMostRowsThatStream;
    Method method = streaming(Tile::Outer, few);
    // A pair is twice as large as its bytes.
    method.depth /= 2;
    add({atMost(Quantity::M, few)}, method);
    method = outerTiles(Access::InPlace);
    method.rows = model.blockRows(/*remakesB=*/true);
    method.depth /= hasRuns ? 1 : 2;
    method.widenAboveRows = few;
    add({}, method);
  }

  /// Tiles that read B where it is prefetch for themselves.
  void addScaledB(const Scaling &scaling) {
    const int64_t few = TileCosts::kMostRowsThatDecode;
    if (kernel.a == Encoding::ScaledI8) {
      add({atMost(Quantity::M, 1)},
          {.tile = Tile::Row, .rows = 1, .depth = TileCosts::kTermsPerLane});
      add({atMost(Quantity::M, few)},
          {.tile = Tile::Outer, .rows = few, .depth = TileCosts::kTermsPerLane});
      return add({}, {.tile = Tile::Outer,
                      .b = Access::Copied,
                      .rows = model.blockRows(/*remakesB=*/true),
                      .depth = model.unpackedDepth(),
                      .prefetch = Prefetch::NextPanel});
    }
    if (!planeOf(loops.sum, Plane::Codebook))
      add({atMost(Quantity::M, few),
           {Quantity::K, Relation::MultipleOf, kernels::termsPerWord(scaling.bits)}},
          {.tile = Tile::Outer, .rows = few, .depth = model.decodingDepth(scaling.terms)});
    Method decoded = outerTiles(Access::Copied);
    decoded.prefetch = Prefetch::None;
    add({}, decoded);
  }

  void addStridedB() {
    if (operands.b->rowStride == 1) {
      // If k is known, one bound on m says it all.
      int64_t mostRows = operands.k.range().highest / shape.lanes;
      Conditions hasFewRows{atMost(Quantity::M, std::min(mostRows, TileCosts::kMostDotRows))};
      if (!operands.k.constant())
        hasFewRows.push_back(atLeast(Quantity::TermsPerRow, shape.lanes));
      addDotTilesInPlace(hasFewRows);
    }
    if (hasRowsOfB()) {
      int64_t near = TileCosts::kNearBytes / kernels::bytesOf(kernel.b);
      addOuterTilesInPlace(
          {atMost(Quantity::RowStrideOfB, near), atLeast(Quantity::RowStrideOfB, -near)});
      add({atMost(Quantity::K, TileCosts::kMostShallowTerms),
           atMost(Quantity::EntriesOfB, model.mostCachedEntriesOfB())},
          {.tile = Tile::Outer,
           .rows = model.shallowBlockRows(),
           .depth = TileCosts::kMostShallowTerms});
      Method distant = outerTiles(Access::InPlace);
      distant.depth = TileCosts::kDistantRowsDepth;
      distant.readsDistantRows = true;
      add({atMost(Quantity::M, model.mostRowsWithoutCopy())}, distant);
    }
    add({}, outerTiles(Access::Copied));
  }

  void addDotTilesInPlace(const Conditions &conditions) {
    add(conditions + atMost(Quantity::M, shape.dotRows), streaming(Tile::Dot, shape.dotRows));
    add(conditions, {.tile = Tile::Dot,
                     .rows = model.blockRows(/*remakesB=*/true),
                     .depth = model.dotDepth(kernels::bytesOf(kernel.b)),
                     .prefetch = Prefetch::Ahead});
  }

  void addOuterTilesInPlace(const Conditions &conditions) {
    if (kernel.needs == kernels::HasBf16)
      add(conditions + atLeast(Quantity::M, model.mostRowsWithoutWidening() + 1),
          outerTiles(Access::Copied));
    Method method = outerTiles(Access::InPlace);
    if (kernels::bitsOf(kernel.b) == 16) {
      method.widenAboveRows = model.mostRowsWithoutWidening();
      method.rows = model.blockRows(/*remakesB=*/true);
    }
    Method tall = method;
    tall.prefetch = Prefetch::NextRows;
    add(conditions + atLeast(Quantity::M, model.fewestTallRows()) +
            atMost(Quantity::EntriesOfB, model.mostCachedEntriesOfB()),
        tall);
    add(conditions, method);
  }

  /// One tile of at most `rows` reads each entry of B once, in the order of memory.
  Method streaming(Tile tile, int64_t rows) const {
    rows = std::clamp<int64_t>(operands.m.range().highest, 1, rows);
    return {.tile = tile,
            .rows = rows,
            .depth = model.streamingDepth(rows),
            .prefetch = Prefetch::Ahead};
  }

  Method outerTiles(Access b) const {
    return {.tile = Tile::Outer,
            .b = b,
            .rows = model.blockRows(/*remakesB=*/b != Access::InPlace),
            .depth = model.outerDepth(b),
            .prefetch = b == Access::Computed ? Prefetch::None : Prefetch::NextPanel};
  }

  /// Null if the work is not shared.
  plan::ReadCostsAttr readCostsOf(const Method &method) const {
    if (!grain || method.rows == 0)
      return {};
    int64_t a = operands.a ? TileCosts::kStoredA : TileCosts::kComputedA;
    if (kernel.a == Encoding::ScaledI8)
      a = TileCosts::kScaledA;
    // The thread's next part finds A ready. It is as good as free if B is prefetched for that too.
    const bool isPrefetched =
        method.prefetch == Prefetch::NextPanel || method.prefetch == Prefetch::NextRows;
    int64_t cachedA = isPrefetched ? TileCosts::kCachedA : TileCosts::kStoredA;
    if (method.readsDistantRows)
      a = cachedA = TileCosts::kDistantRowsA;
    return plan::ReadCostsAttr::get(context, a, cachedA,
                                    isPacked() ? TileCosts::kPackedB : TileCosts::kOtherB);
  }

  /// Adds a variant with those of `conditions` that only the run can decide, unless it is never
  /// reached.
  void add(const Conditions &conditions, const Method &method) {
    if (!variants.empty() && variants.back().getWhen().empty())
      return;
    SmallVector<plan::TileConditionAttr> open;
    for (const Condition &condition : conditions) {
      std::optional<bool> holds = decide(condition, operands.valueOf(condition.quantity, grain));
      if (holds == false)
        return;
      if (!holds)
        open.push_back(plan::TileConditionAttr::get(context, condition.quantity, condition.relation,
                                                    condition.value));
    }
    variants.push_back(plan::TileVariantAttr::get(
        context, open, method.tile, method.b, method.rows, method.depth, model.runOf(method.tile),
        method.widenAboveRows, method.prefetch, readCostsOf(method)));
  }

  const ProductLoops &loops;
  const Target &target;
  MLIRContext *context;
  TileOperands operands;
  const kernels::TileKernel &kernel;
  const TileCosts model;
  const kernels::TileShape &shape;
  /// 0 unless the tiles read a packed B.
  int64_t warmThreads = 0;
  /// Null unless the tile kernel shares out the work.
  plan::TileGrainAttr grain;
  SmallVector<plan::TileVariantAttr> variants;
};

} // namespace

void planTiles(const Contraction &contraction, SizeAnalysis &sizes, const Target &target) {
  const ProductLoops loops(contraction, sizes);
  loops.sum->setAttr(plan::TilesAttr::getMnemonic(), Planner(loops, target).run());
}

} // namespace pliant
