//===- NamedOps.cpp - The folds that linalg has names for -----------------===//

#include "compiler/export/linalg/NamedOps.h"
#include "compiler/ir/Queries.h"

using namespace mlir;

namespace pliant::exported {

/// Named ops convert each element to the type of the result, and take integers as signed.
static std::optional<Read> operandOf(const Nest &nest, Value element) {
  Operation *op = element.getDefiningOp();
  if (isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::SIToFPOp>(op))
    element = op->getOperand(0);
  return nest.isInvariant(element) || element.getType().isInteger(1) ? std::nullopt
                                                                     : nest.readOf(element);
}

std::optional<Shaped> writeNamedOp(const Nest &nest, ir::ReduceOp fold, Start start) {
  using enum WindowKind;
  Operation *combiner = fold.getNumResults() == 1 ? combinerOf(fold, 0) : nullptr;
  if (!combiner)
    return std::nullopt;
  const Value term = termOf(fold, 0);
  const bool isSum = isa<arith::AddFOp, arith::AddIOp>(combiner);
  if (const std::optional<Read> input = operandOf(nest, term)) {
    const bool isMax = isa<arith::MaximumFOp, arith::MaxSIOp>(combiner);
    if (!isSum && !isMax && !isa<arith::MinimumFOp, arith::MinSIOp>(combiner))
      return std::nullopt;
    return writeWindow(nest, fold, isSum ? Sum : isMax ? Max : Min, *input, nullptr, start);
  }

  Operation *product = term.getDefiningOp();
  if (!isSum || !isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    return std::nullopt;
  const std::optional<Read> a = operandOf(nest, product->getOperand(0));
  const std::optional<Read> b = operandOf(nest, product->getOperand(1));
  if (!a || !b)
    return std::nullopt;
  if (std::optional<Shaped> result = writeWindow(nest, fold, Convolve, *a, &*b, start))
    return result;
  return writeProduct(nest, *a, *b, start);
}

} // namespace pliant::exported
