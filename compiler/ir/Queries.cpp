//===- Queries.cpp - What passes and back ends ask about formulas ---------===//

#include "compiler/ir/Queries.h"
#include "compiler/ir/Pick.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant {

SmallVector<ir::GenerateOp> formulasOf(Operation *root) {
  SmallVector<ir::GenerateOp> formulas;
  root->walk([&](ir::GenerateOp formula) { formulas.push_back(formula); });
  return formulas;
}

SetVector<Value> sourcesOf(Value root, Operation *scope) {
  return sourcesGiven(/*pick=*/{}, root, scope);
}

SetVector<Value> inputsOf(Operation *op) {
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

std::optional<unsigned> lookUpAxisOf(Operation *op) {
  auto load = dyn_cast<ir::LoadOp>(op);
  if (!load || load.getIndex().size() != 2 || !isa<ir::GenerateOp>(op->getParentOp()))
    return std::nullopt;
  auto isChosen = [&](unsigned axis) {
    return llvm::any_of(sourcesOf(load.getIndex()[axis], op->getParentOp()),
                        [](Value source) { return source.getDefiningOp<ir::LoadOp>(); });
  };
  return isChosen(0) == isChosen(1) ? std::nullopt : std::optional<unsigned>(isChosen(1));
}

bool isFoldable(Operation *op) {
  return isa<ir::GenerateOp, ir::ReshapeOp, ir::FloorDivOp>(op) ||
         isa<arith::ArithDialect>(op->getDialect());
}

bool isMadeOfWeights(Value value) {
  constexpr size_t kMostValues = 256;
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (i == kMostValues || !op || !(isa<ir::WeightOp>(op) || isFoldable(op)))
      return false;
    sources.insert_range(inputsOf(op));
  }
  return true;
}

int64_t countOps(Operation *op) {
  int64_t count = 0;
  op->walk([&](Operation *) { ++count; });
  return count;
}

bool needsLibrary(Operation *op) {
  return isa<arith::RemFOp>(op) ||
         (isa<math::MathDialect>(op->getDialect()) &&
          !isa<math::AbsFOp, math::CopySignOp, math::SqrtOp, math::FmaOp, math::FloorOp,
               math::CeilOp, math::TruncOp, math::RoundOp, math::RoundEvenOp, math::CtPopOp,
               math::CountLeadingZerosOp>(op));
}

arith::SelectOp selectOfFallback(Operation *op) {
  if (!op || !needsLibrary(op) || !op->hasOneUse())
    return {};
  auto select = dyn_cast<arith::SelectOp>(*op->user_begin());
  const bool isFirstChoice =
      select && select->getBlock() == op->getBlock() && select.getTrueValue() == op->getResult(0);
  return isFirstChoice ? select : nullptr;
}

bool isRoundedTo(Value value, Type narrow) {
  SetVector<Value> candidates;
  candidates.insert(value);
  for (size_t i = 0; i < candidates.size(); ++i) {
    Operation *op = candidates[i].getDefiningOp();
    if (!op || candidates[i].getType().isInteger(1))
      continue;
    // These give one of their operands, but for its sign.
    if (isa<arith::SelectOp, arith::NegFOp, math::AbsFOp, arith::MaximumFOp, arith::MinimumFOp,
            arith::MaxNumFOp, arith::MinNumFOp>(op)) {
      candidates.insert_range(op->getOperands());
    } else if (APFloat number(0.0); matchPattern(op, m_ConstantFloat(&number))) {
      bool inexact = false;
      number.convert(cast<FloatType>(narrow).getFloatSemantics(), APFloat::rmTowardZero, &inexact);
      if (inexact)
        return false;
    } else if (!isa<ir::LoadOp, ir::ReadOp, arith::ExtFOp>(op) ||
               getElementTypeOrSelf(op->getOperand(0)) != narrow) {
      return false;
    }
  }
  return true;
}

Operation *combinerOf(ir::ReduceOp reduce, size_t number) {
  Value running = reduce.getRunning()[number], next = reduce.getBody()->back().getOperand(number);
  Operation *op = next.getDefiningOp();
  const bool isAssociative =
      isa_and_present<arith::AddFOp, arith::MulFOp, arith::MaximumFOp, arith::MinimumFOp,
                      arith::MaxNumFOp, arith::MinNumFOp, arith::AddIOp, arith::MulIOp,
                      arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp, arith::MinUIOp, arith::AndIOp,
                      arith::OrIOp, arith::XOrIOp>(op);
  const bool isUnobserved = running.hasOneUse() && *running.user_begin() == op && next.hasOneUse();
  return isAssociative && isUnobserved ? op : nullptr;
}

Ops combinersOf(ir::ReduceOp reduce) {
  Ops combiners;
  for (size_t number = 0; number < reduce.getNumResults(); ++number)
    combiners.push_back(combinerOf(reduce, number));
  return llvm::is_contained(combiners, nullptr) ? Ops() : combiners;
}

Value termOf(ir::ReduceOp reduce, size_t number) {
  Operation *op = combinerOf(reduce, number);
  return op ? op->getOperand(op->getOperand(0) == reduce.getRunning()[number] ? 1 : 0) : Value();
}

Value termOfSum(ir::ReduceOp reduce, size_t number) {
  return isa_and_present<arith::AddFOp>(combinerOf(reduce, number)) ? termOf(reduce, number)
                                                                    : Value();
}

arith::MulFOp productInSum(ir::ReduceOp reduce, size_t number) {
  Value term = termOfSum(reduce, number);
  return term && term.getParentBlock() == reduce.getBody() ? term.getDefiningOp<arith::MulFOp>()
                                                           : nullptr;
}

bool dependsOn(Value root, ValueRange values, Operation *scope) {
  const SetVector<Value> sources = sourcesOf(root, scope);
  return llvm::any_of(values, [&](Value value) { return sources.contains(value); });
}

ValueRange extentsOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, ValueRange>(op)
      .Case<ir::GenerateOp, ir::UpdateOp, ir::ReduceOp, ir::ContractOp>(
          [](auto loops) { return loops.getSizes(); });
}

SmallVector<int64_t> spanningAxes(ir::GenerateOp stage) {
  SmallVector<int64_t> axes;
  for (auto [axis, size] : llvm::enumerate(stage.getSizes()))
    if (!matchPattern(size, m_One()))
      axes.push_back(static_cast<int64_t>(axis));
  return axes;
}

} // namespace pliant
