//===- ShareWeights.cpp - Give equal weights one number -------------------===//
// Later passes and the module's layout know a weight by its number. So a tensor
// that the model has twice, as it may a tied embedding, is packed and stored once:
//
//   a = weight 3; b = weight 7    =>    a = weight 3; b = weight 3
//
// Ensures: at most two weights are in memory at a time.
// Leaves:  equal bytes of different element types, which are not packed alike.
//===----------------------------------------------------------------------===//

#include "compiler/driver/ShareWeights.h"
#include "compiler/ir/MappedFiles.h"
#include "compiler/ir/Ops.h"
#include "runtime/support/Digest.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

#include <map>

using namespace mlir;

namespace pliant {

/// Weights of one element type and size.
using Candidates = SmallVector<ir::WeightOp>;

static int64_t idOf(ir::WeightOp weight) { return weight.getIdAttr().getInt(); }

static auto candidatesIn(Program &program) {
  llvm::MapVector<std::pair<Type, uint64_t>, Candidates> groups;
  program.module->walk([&](ir::WeightOp weight) {
    groups[{weight.getType().getElementType(), program.weights[idOf(weight)].size()}].push_back(
        weight);
  });
  return llvm::to_vector(llvm::make_second_range(groups));
}

static void share(const Candidates &candidates, const WeightTable &table) {
  if (llvm::all_equal(llvm::map_range(candidates, idOf)))
    return;
  std::map<uint64_t, SmallVector<int64_t, 1>> byDigest;
  auto firstEqualTo = [&](int64_t id) {
    const Bytes bytes = table[id].read();
    auto &alike = byDigest[runtime::digestOf({bytes.data.data(), bytes.data.size()})];
    for (int64_t earlier : alike)
      if (table[earlier].read().data == bytes.data)
        return earlier;
    return alike.emplace_back(id);
  };
  DenseMap<int64_t, int64_t> renumbered;
  for (ir::WeightOp weight : candidates) {
    auto [entry, isNew] = renumbered.try_emplace(idOf(weight));
    if (isNew) {
      entry->second = firstEqualTo(idOf(weight));
      releasePagesAfter(table[entry->second]);
    }
    weight.setId(entry->second);
  }
}

void shareWeights(Program &program) {
  for (const Candidates &candidates : candidatesIn(program))
    share(candidates, program.weights);
}

void shareDerivedWeights(Program &program) {
  auto useOf = [](ir::WeightOp weight) {
    auto isFactor = [](Operation *user) { return isa<ir::ContractOp>(user->getParentOp()); };
    return std::pair(weight->getParentOfType<func::FuncOp>(),
                     llvm::any_of(weight->getUsers(), isFactor));
  };
  for (const Candidates &candidates : candidatesIn(program))
    if (!llvm::all_equal(llvm::map_range(candidates, useOf)))
      share(candidates, program.weights);
}

} // namespace pliant
