//===- FuseProducers.cpp - Compute elements where they are read -----------===//
// Moves a formula into its reader when no element gets computed twice:
//
//   p[i,j] = sum_k a[i,k] b[k,j];  q[i,j] = p[i,j] + c[j];  y[i,j] = tanh q[i,j]
//     =>   y[i,j] = tanh(c[j] + sum_k a[i,k] b[k,j])
//
// Readers are visited first, so each formula is copied once. What stands between
// two contractions goes to the first, which finishes each sum once, in
// preference to the second, which may read each element for several tiles.
//
// A contraction moves with its formula, and its axes are sorted again under the
// reader's index.
//
// Expects: views inlined, so that each read names the tensor that has the data.
// Ensures: each remaining formula is stored, and has at most one contraction.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
#include "compiler/ir/State.h"
#include "compiler/transforms/FindContractions.h"
#include "compiler/transforms/InPlace.h"
#include "compiler/transforms/Inline.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <map>

using namespace mlir;

namespace pliant {

/// Past this many ops, registers spill and LLVM slows down more than fusion saves.
static constexpr int64_t kLongestFormula = 400;

/// The reads of `producer`, first one first, if they are all of one element in one formula.
static SmallVector<ir::LoadOp> soleAccessTo(ir::GenerateOp producer, SizeAnalysis &sizes) {
  SmallVector<ir::LoadOp> loads;
  for (Operation *user : producer->getUsers()) {
    auto load = dyn_cast<ir::LoadOp>(user);
    if (!load)
      return {};
    if (!loads.empty() &&
        (load->getBlock() != loads[0]->getBlock() || load.getTensor() != loads[0].getTensor() ||
         load.getGuard() != loads[0].getGuard() ||
         sizes.of(load.getIndex()) != sizes.of(loads[0].getIndex())))
      return {};
    loads.push_back(load);
  }
  llvm::sort(loads, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return loads;
}

namespace {
struct Loop {
  const Atom *index;
  Size extent;
};
} // namespace

/// The loops around `load` that take more than one trip, but for those over `ignored`.
static SmallVector<Loop> loopsAround(ir::LoadOp load, ArrayRef<Value> ignored,
                                     SizeAnalysis &sizes) {
  SmallVector<Loop> loops;
  for (Operation *op = load->getParentOp();
       isa<ir::GenerateOp, ir::UpdateOp, ir::ReduceOp, ir::ContractOp>(op);
       op = op->getParentOp()) {
    for (auto [index, extent] : llvm::zip(op->getRegion(0).getArguments(), extentsOf(op)))
      if (sizes.of(extent) != 1 && !llvm::is_contained(ignored, index))
        loops.push_back({sizes.of(index).atom(), sizes.of(extent)});
  }
  return loops;
}

/// Whether no two trips of `loops` give the same `index`. A step that the run chooses counts as
/// nonzero: a broadcast that may expand seldom does, and repeating work is never wrong.
static bool isOneToOne(ArrayRef<Size> index, ArrayRef<Loop> loops) {
  DenseSet<const Atom *> distinguished;
  for (const Size &position : index) {
    SmallVector<std::pair<const Loop *, Size>, 2> digits;
    for (const Loop &loop : loops)
      if (std::optional<Size> step = position.coefficientOf(*loop.index); step && *step != 0)
        digits.emplace_back(&loop, *step);
    // Loops that share a position must be its digits, as in `head * 64 + d`.
    auto isHigherDigit = [&](const auto &digit) {
      return llvm::any_of(digits, [&](const auto &lower) {
        return digit.second == lower.second * lower.first->extent;
      });
    };
    if (llvm::count_if(digits, isHigherDigit) + 1 >= std::ssize(digits))
      for (const auto &[loop, step] : digits)
        distinguished.insert(loop->index);
  }
  return distinguished.size() == loops.size();
}

/// Whether `producer` belongs in the part of `reader` that is outside any contraction's sum.
static bool suitsReader(ir::GenerateOp producer, ir::GenerateOp reader, ir::LoadOp load,
                        SizeAnalysis &sizes) {
  std::optional<Contraction> contraction = contractionOf(reader);
  if (contraction && sourcesOf(contraction->sum.getResult(), reader).contains(load))
    return false;
  // A guard only stops reads. The arithmetic would run for all of the reader, as of a
  // concatenation.
  if (load.getGuard() ||
      (holdsFold(producer) && (load->getParentOp() != reader || holdsFold(reader))))
    return false;
  return isOneToOne(sizes.of(load.getIndex()), loopsAround(load, {}, sizes));
}

/// Whether `producer` should be computed while the left factor of `reader` is packed.
static bool suitsFactor(ir::GenerateOp producer, ir::GenerateOp reader, ir::LoadOp load,
                        SizeAnalysis &sizes) {
  std::optional<Contraction> contraction = contractionOf(reader);
  if (!contraction || holdsFold(producer) || holds<ir::CheckOp>(producer) ||
      !sourcesOf(contraction->a, reader).contains(load) ||
      sourcesOf(contraction->b, reader).contains(load))
    return false;
  // The last step of a norm is better off with the reductions, while its row is still in the
  // cache. A batched contraction joins them in their kernel anyway.
  bool followsReduction = false;
  producer.walk([&](ir::LoadOp source) {
    auto formula = source.getTensor().getDefiningOp<ir::GenerateOp>();
    followsReduction |= formula && holds<ir::ReduceOp>(formula);
  });
  if (followsReduction && contraction->batch.empty())
    return false;
  return isOneToOne(sizes.of(load.getIndex()),
                    loopsAround(load, contraction->indexOf(contraction->columns), sizes));
}

/// Whether `producer` is a product, and `load` is no more than the term of a sum.
static bool suitsSum(ir::GenerateOp producer, ir::GenerateOp reader, ir::LoadOp load,
                     SizeAnalysis &sizes) {
  auto sum = dyn_cast<ir::ReduceOp>(load->getParentOp());
  return sum && sum.getNumResults() == 1 && termOfSum(sum, 0) == load &&
         producer.getBody()->back().getOperand(0).getDefiningOp<arith::MulFOp>() &&
         suitsReader(producer, reader, load, sizes);
}

/// The formula that has all the reads of `producer`, if one has.
static Operation *soleReaderOf(ir::GenerateOp producer) {
  auto readers = llvm::map_range(producer->getUsers(), [](Operation *user) -> Operation * {
    return user->getParentOfType<ir::GenerateOp>();
  });
  return !readers.empty() && llvm::all_equal(readers) ? *readers.begin() : nullptr;
}

/// Where to cut the trees of elementwise formulas that are too long for one. Cutting off the
/// longest branches leaves the fewest pieces. Fusing until a reader is full would instead take the
/// trunk of a long sum, and leave a kernel for each of its terms.
static DenseSet<Operation *> cutsInLongTrees(ArrayRef<ir::GenerateOp> formulas) {
  // Fusing drops a formula's own op, its yield and the load.
  constexpr int64_t kDropped = 3;
  DenseMap<Operation *, std::multimap<int64_t, Operation *>> branches;
  DenseSet<Operation *> cuts;
  for (ir::GenerateOp formula : formulas) {
    int64_t length = countOps(formula);
    for (auto [added, branch] : branches.lookup(formula)) {
      if (length + added > kLongestFormula)
        cuts.insert(branch);
      else
        length += added - std::min(added, kDropped);
    }
    if (Operation *reader = soleReaderOf(formula); reader && !holdsFold(formula))
      branches[reader].emplace(length, formula);
  }
  return cuts;
}

static void fuseWhere(Program &program, decltype(suitsReader) suits) {
  SmallVector<ir::GenerateOp> formulas = formulasOf(*program.module);
  const DenseSet<Operation *> cuts = cutsInLongTrees(formulas);
  for (ir::GenerateOp producer : llvm::reverse(formulas)) {
    if (cuts.contains(producer))
      continue;
    SizeAnalysis sizes;
    SmallVector<ir::LoadOp> loads = soleAccessTo(producer, sizes);
    auto reader = loads.empty() ? nullptr : loads.front()->getParentOfType<ir::GenerateOp>();
    // A reader in another block may run many times.
    if (!reader || reader->getBlock() != producer->getBlock() ||
        countOps(reader) + countOps(producer) > kLongestFormula ||
        !suits(producer, reader, loads.front(), sizes) ||
        readsWhatIsUpdatedBefore(producer, reader))
      continue;
    Value element = computeAt(producer, loads.front());
    for (ir::LoadOp load : loads) {
      load.replaceAllUsesWith(element);
      load.erase();
    }
    // A stage is named after the node that does most of its work.
    if (holdsFold(producer))
      reader->setLoc(producer.getLoc());
    if (contractionOf(producer))
      reader.walk(canonicalize);
    producer.erase();
  }
}

/// The rows that are appended to a store are computed as they are written.
static void fuseIntoAppends(Program &program) {
  SmallVector<ir::GenerateOp> formulas = formulasOf(*program.module);
  for (ir::GenerateOp producer : llvm::reverse(formulas)) {
    auto load = producer->hasOneUse() ? dyn_cast<ir::LoadOp>(*producer->user_begin()) : nullptr;
    auto append = load ? dyn_cast<ir::UpdateOp>(load->getParentOp()) : nullptr;
    if (!append || !memoryOf(append.getResult(0)).getDefiningOp<ir::ReserveOp>() ||
        append->getBlock() != producer->getBlock() || load.getGuard() || holdsFold(producer) ||
        holds<ir::CheckOp>(producer) || countOps(append) + countOps(producer) > kLongestFormula ||
        readsWhatIsUpdatedBefore(producer, append))
      continue;
    if (SizeAnalysis sizes; !isOneToOne(sizes.of(load.getIndex()), loopsAround(load, {}, sizes)))
      continue;
    inlineAt(producer, load);
    producer.erase();
  }
}

/// A formula of which the host reads one element, such as a branch's condition, needs no kernel.
static void fuseIntoHost(Program &program) {
  SmallVector<ir::GenerateOp> formulas = formulasOf(*program.module);
  for (ir::GenerateOp producer : llvm::reverse(formulas)) {
    auto load = producer->hasOneUse() ? dyn_cast<ir::LoadOp>(*producer->user_begin()) : nullptr;
    if (!load || load->getBlock() != producer->getBlock() || holdsFold(producer) ||
        holds<ir::CheckOp, scf::WhileOp>(producer) || readsWhatIsUpdatedBefore(producer, load))
      continue;
    inlineAt(producer, load);
    producer.erase();
  }
}

/// The part of fusion that can bring a contraction about, as in `(a * b).sum(-1)`.
void fuseSummedProducts(Program &program) { fuseWhere(program, suitsSum); }

void fuseProducers(Program &program, const Target &target) {
  fuseWhere(program, suitsReader);
  // A GPU would compute a factor again for every tile of columns, and could not just copy it.
  // Its host would wait for each element that it reads.
  if (target.gpu)
    return;
  fuseWhere(program, suitsFactor);
  fuseIntoAppends(program);
  fuseIntoHost(program);
}

} // namespace pliant
