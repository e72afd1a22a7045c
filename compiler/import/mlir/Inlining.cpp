//===- Inlining.cpp - How large a function may be, with its calls ---------===//

#include "compiler/import/mlir/Inlining.h"
#include "compiler/support/Error.h"

#include "mlir/IR/SymbolTable.h"

namespace pliant::text {

void limitOps(int64_t count) {
  constexpr int64_t kMostOps = 2'000'000;
  if (count > kMostOps)
    unsupported("with its calls inlined, the function has more than {0} ops", kMostOps);
}

namespace {

class Counter {
public:
  int64_t countOf(mlir::FunctionOpInterface function, size_t depth = 0) {
    if (depth > kDeepestNesting)
      unsupported("calls and regions are nested more than {0} deep", kDeepestNesting);
    // A recursive call counts for nothing here. The importer reports it, with its place.
    if (auto [known, isNew] = counts.try_emplace(function, 0); !isNew)
      return known->second;
    int64_t count = 0;
    function.getFunctionBody().walk([&](mlir::Operation *op) {
      op->getAttrDictionary().walk([&](mlir::FlatSymbolRefAttr name) {
        if (auto callee =
                symbols.lookupNearestSymbolFrom<mlir::FunctionOpInterface>(function, name))
          count += countOf(callee, depth + 1);
      });
      limitOps(++count);
    });
    return counts[function] = count;
  }

private:
  mlir::SymbolTableCollection symbols;
  llvm::DenseMap<mlir::Operation *, int64_t> counts;
};

} // namespace

void limitInlinedOps(llvm::ArrayRef<mlir::FunctionOpInterface> functions) {
  Counter counter;
  for (const mlir::FunctionOpInterface function : functions)
    counter.countOf(function);
}

} // namespace pliant::text
