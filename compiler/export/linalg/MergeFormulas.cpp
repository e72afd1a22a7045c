//===- MergeFormulas.cpp - The fusion that costs a back end nothing -------===//
// Fusing is the back end's job. These two passes only spare it, and a reader, the
// ops that an indexing map or one more line of a body says as well:
//
//   t[k,j] = w[j,k];  y[i,j] = sum_k x[i,k] t[k,j]    =>    sum_k x[i,k] w[j,k]
//   e[i] = exp(x[i]);  y[i] = e[i] + 1                =>    y[i] = exp(x[i]) + 1
//
// Leaves: products, views and concatenations, which have ops of their own.
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/Passes.h"
#include "compiler/ir/Queries.h"
#include "compiler/ir/SizeAnalysis.h"
#include "compiler/transforms/Inline.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pliant::exported {

/// The load, if `formula` does no more than transpose or broadcast what that reads.
static ir::LoadOp permutedBy(ir::GenerateOp formula) {
  Block &body = *formula.getBody();
  auto load = dyn_cast<ir::LoadOp>(body.front());
  if (!load || load.getGuard() || load->getNextNode() != &body.back() ||
      !llvm::equal(body.back().getOperands(), load->getResults()) ||
      elementTypeOf(load.getTensor()) != elementTypeOf(formula.getResult(0)))
    return {};
  auto isPlain = [&](Value i) { return i.getParentBlock() == &body || matchPattern(i, m_Zero()); };
  return llvm::all_of(load.getIndex(), isPlain) ? load : nullptr;
}

/// Whether some index of `load` moves with both its formula's index and its fold's.
static bool readsWindow(ir::LoadOp load) {
  auto fold = dyn_cast<ir::ReduceOp>(load->getParentOp());
  Operation *formula = load->getParentOfType<ir::GenerateOp>();
  return fold && llvm::any_of(load.getIndex(), [&](Value i) {
           return dependsOn(i, fold.getIndex(), formula) &&
                  dependsOn(i, formula->getRegion(0).getArguments(), formula);
         });
}

/// Convolutions and pooling are named only in a few layouts, so their operands stay as they are.
static bool keepsLayouts(ir::GenerateOp reader) {
  return reader
      .walk([](ir::LoadOp load) {
        return readsWindow(load) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

void absorbPermutations(Program &program) {
  for (ir::GenerateOp view : formulasOf(*program.module)) {
    if (!permutedBy(view))
      continue;
    for (Operation *user : llvm::to_vector(view->getUsers())) {
      auto load = dyn_cast<ir::LoadOp>(user);
      auto reader = user->getParentOfType<ir::GenerateOp>();
      if (load && reader && !load.getGuard() && !keepsLayouts(reader))
        inlineAt(view, load);
    }
  }
}

/// Whether `formula` computes, with no loop or check, on elements that it surely reads.
static bool isElementwise(ir::GenerateOp formula) {
  auto isGuarded = [](ir::LoadOp load) { return static_cast<bool>(load.getGuard()); };
  return !holds<ir::ReduceOp, ir::CheckOp, scf::WhileOp>(formula) &&
         llvm::none_of(formula.getOps<ir::LoadOp>(), isGuarded);
}

/// Whether `load` takes the element of `producer` that is at the index of `reader`.
static bool readsOwnElement(ir::LoadOp load, ir::GenerateOp producer, ir::GenerateOp reader) {
  SizeAnalysis sizes;
  const Sizes shape = sizes.of(reader.getSizes());
  if (load->getParentOp() != reader || sizes.of(producer.getSizes()) != shape)
    return false;
  for (auto [read, own, size] :
       llvm::zip_equal(load.getIndex(), reader.getBody()->getArguments(), shape))
    if (read != own && size != 1)
      return false;
  return true;
}

void fuseElementwise(Program &program) {
  constexpr int64_t kLongestBody = 64;
  const SmallVector<ir::GenerateOp> formulas = formulasOf(*program.module);
  for (ir::GenerateOp producer : llvm::reverse(formulas)) {
    const Ops users = llvm::to_vector(producer->getUsers());
    auto reader = users.empty() ? nullptr : dyn_cast<ir::GenerateOp>(users.front()->getParentOp());
    if (!reader || reader->getBlock() != producer->getBlock() || !isElementwise(producer) ||
        !isElementwise(reader) || countOps(producer) + countOps(reader) > kLongestBody)
      continue;
    auto fuses = [&](Operation *user) {
      auto load = dyn_cast<ir::LoadOp>(user);
      return load && readsOwnElement(load, producer, reader);
    };
    if (!llvm::all_of(users, fuses))
      continue;
    for (Operation *load : users)
      inlineAt(producer, cast<ir::LoadOp>(load));
    producer.erase();
  }
}

} // namespace pliant::exported
