//===- Verifiers.cpp - The rules that passes and emitters rely on ---------===//

#include "compiler/ir/Pick.h"
#include "compiler/ir/Queries.h"
#include "compiler/ir/State.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pliant {

//===----------------------------------------------------------------------===//
// Rules that several ops share
//===----------------------------------------------------------------------===//

static bool isInsideFormula(Operation *op) {
  while ((op = op->getParentOp()))
    if (isa<ir::GenerateOp, ir::UpdateOp, ir::ReduceOp>(op))
      return true;
  return false;
}

static bool isInKernel(Operation *op) {
  auto function = op->getParentOfType<func::FuncOp>();
  return function && function.isPrivate();
}

static LogicalResult verifyOutsideFormulas(Operation *op) {
  return isInsideFormula(op) ? op->emitOpError("cannot be inside a formula") : success();
}

static LogicalResult verifyOnHost(Operation *op) {
  return isInKernel(op) ? op->emitOpError("cannot be in a kernel") : verifyOutsideFormulas(op);
}

/// That `op` gives `tensor` one of `sizes` for each axis, and none that its type contradicts.
static LogicalResult verifySizes(Operation *op, Value tensor, ValueRange sizes) {
  if (sizes.size() != rankOf(tensor))
    return op->emitOpError("needs a size for each axis of ") << tensor.getType();
  for (auto [size, stated] : llvm::zip_equal(sizes, cast<ShapedType>(tensor.getType()).getShape()))
    if (APInt given; ShapedType::isStatic(stated) && matchPattern(size, m_ConstantInt(&given)) &&
                     given.getSExtValue() != stated)
      return op->emitOpError("gives the size ")
             << given.getSExtValue() << " to an axis of size " << stated;
  return success();
}

/// Sizes are never read back from a tensor, so whatever works out an address needs them at hand.
static LogicalResult verifySizesAreTied(Operation *op, Value tensor) {
  if (cast<ShapedType>(tensor.getType()).hasStaticShape() || sizeOperandsOf(tensor))
    return success();
  return op->emitOpError("reads a dynamic tensor that no `pliant.reshape` has tied sizes to");
}

/// For the ops that give `source`'s elements other sizes.
static LogicalResult verifyResized(Operation *op, Value source, ValueRange sizes) {
  if (elementTypeOf(source) != elementTypeOf(op->getResult(0)))
    return op->emitOpError("cannot change the element type");
  return verifySizes(op, op->getResult(0), sizes);
}

static LogicalResult verifyAccess(Operation *op, Value tensor, ValueRange index, Type element) {
  if (index.size() != rankOf(tensor))
    return op->emitOpError("needs an index for each axis");
  if (const Type needed = computeType(elementTypeOf(tensor)); element != needed)
    return op->emitOpError("has an element of type ")
           << element << " where " << needed << " is due";
  return verifySizesAreTied(op, tensor);
}

static LogicalResult verifyBufferAccess(Operation *op, Value buffer, ValueRange index,
                                        Type element) {
  if (!isa<BlockArgument>(buffer) || !isa<ir::UpdateOp>(buffer.getParentBlock()->getParentOp()))
    return op->emitOpError("needs a buffer of the `pliant.update` around it");
  return verifyAccess(op, buffer, index, element);
}

/// That a body of `op` takes an index of `rank` and then `more`, and yields `yielded`.
static LogicalResult verifyBody(Operation *op, size_t rank, TypeRange more, TypeRange yielded,
                                unsigned region = 0) {
  Block &body = op->getRegion(region).front();
  SmallVector<Type> taken(rank, IntegerType::get(op->getContext(), 64));
  llvm::append_range(taken, more);
  if (!llvm::equal(body.getArgumentTypes(), taken))
    return op->emitOpError("needs a body that takes (") << taken << ")";
  if (body.empty() || !isa<ir::YieldOp>(body.back()) ||
      !llvm::equal(body.back().getOperandTypes(), yielded))
    return op->emitOpError("needs a body that yields (") << yielded << ")";
  return success();
}

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

LogicalResult ir::BroadcastOp::verify() {
  return getSizes().empty() ? emitOpError("needs at least one size") : success();
}

LogicalResult ir::BindOp::verify() {
  return getLowestAttr().getInt() > getHighestAttr().getInt() ? emitOpError("has an empty range")
                                                              : success();
}

LogicalResult ir::CheckOp::verify() {
  // The tile kernels may compute a factor several times, or not at all.
  return (*this)->getParentOfType<ir::ContractOp>() ? emitOpError("cannot be part of a factor")
                                                    : success();
}

LogicalResult ir::OpaqueOp::verify() {
  return isa<TensorType>(getType()) ? verifyOnHost(*this) : success();
}

LogicalResult ir::NonceOp::verify() { return verifyOnHost(*this); }

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

LogicalResult ir::WeightOp::verify() {
  return getIdAttr().getInt() < 0 ? emitOpError("has a negative id") : verifyOnHost(*this);
}

LogicalResult ir::ReshapeOp::verify() { return verifyResized(*this, getSource(), getSizes()); }

LogicalResult ir::GenerateOp::verify() {
  SmallVector<Type> elements;
  for (Value result : getResults()) {
    if (failed(verifySizes(*this, result, getSizes())))
      return failure();
    elements.push_back(computeType(elementTypeOf(result)));
  }
  llvm::SmallDenseSet<int64_t> seen;
  for (int64_t axis : getRows().value_or(ArrayRef<int64_t>()))
    if (axis < 0 || axis >= std::ssize(getSizes()) || !seen.insert(axis).second)
      return emitOpError("needs rows that are distinct axes");
  return success(succeeded(verifyOutsideFormulas(*this)) &&
                 succeeded(verifyBody(*this, getSizes().size(), {}, elements)));
}

LogicalResult ir::LoadOp::verify() {
  return verifyAccess(*this, getTensor(), getIndex(), getType());
}

LogicalResult ir::ReduceOp::verify() {
  return verifyBody(*this, getSizes().size(), getResultTypes(), getResultTypes());
}

/// That the operands of `op` after its `sizes` give each axis of its stage one role.
static LogicalResult verifyAxesAreListed(Operation *op, size_t sizes) {
  auto stage = cast<ir::GenerateOp>(op->getParentOp());
  SmallVector<Value> index;
  for (int64_t axis : spanningAxes(stage))
    index.push_back(stage.getBody()->getArgument(axis));
  const SmallVector<Value> listed(op->getOperands().drop_front(sizes));
  if (!std::ranges::is_permutation(index, listed))
    return op->emitOpError("needs each index of its stage once, but for those of size 1");
  return success();
}

/// That the factors agree with the roles of the axes.
static LogicalResult verifyRoles(ir::ContractOp sum) {
  ir::GenerateOp stage = sum.getParentOp();
  if (failed(verifyAxesAreListed(sum, sum.getSizes().size())))
    return failure();
  if (sum.getColumns().empty())
    return sum.emitOpError("needs columns");

  if (dependsOn(sum.getA(), sum.getColumns(), stage))
    return sum.emitOpError("has an A that depends on a column");
  const SetVector<Value> sourcesOfB = sourcesGiven(pickOf(sum), sum.getB(), stage);
  if (llvm::any_of(sum.getRows(), [&](Value row) { return sourcesOfB.contains(row); }))
    return sum.emitOpError("has a B that depends on a row");
  return success();
}

LogicalResult ir::ContractOp::verify() {
  if (!getType().isF32() && !getType().isF64() && !getType().isInteger(32))
    return emitOpError("needs sums of f32, f64 or i32");
  const Type byte = IntegerType::get(getContext(), 8);
  const bool hasBytes = getType().isInteger() && !getBody()->empty() &&
                        llvm::is_contained(getBody()->back().getOperandTypes(), byte);
  const Type factor = hasBytes ? byte : getType();
  if (failed(verifyBody(*this, getSizes().size(), {}, {factor, factor})))
    return failure();
  ir::GenerateOp stage = getParentOp();
  if (holds<ir::ReduceOp>(stage) || !llvm::hasSingleElement(stage.getOps<ir::ContractOp>()))
    return emitOpError("must be the only fold of its stage");
  if (llvm::any_of(getSizes(),
                   [&](Value size) { return size.getParentBlock() == stage.getBody(); }))
    return emitOpError("needs the same number of terms in every sum");
  return verifyRoles(*this);
}

LogicalResult ir::AttendOp::verify() {
  const Type real = getType();
  if (failed(verifyBody(*this, 2, {}, {real, real})) ||
      failed(verifyBody(*this, 1, real, real, 1)) || failed(verifyBody(*this, 1, {}, real, 2)) ||
      failed(verifyAxesAreListed(*this, 2)))
    return failure();
  ir::GenerateOp stage = getParentOp();
  if (holds<ir::ReduceOp, ir::ContractOp>(stage) || holds<ir::CheckOp>(*this))
    return emitOpError("must be the only fold of its stage, and cannot fail");
  auto yielded = [](Region &region) { return region.front().back().getOperands(); };
  for (Value shared : {yielded(getFactors())[1], yielded(getValue())[0]})
    if (dependsOn(shared, getRows(), stage))
      return emitOpError("has keys or values that depend on a row");
  if (dependsOn(yielded(getFactors())[0], getFactors().getArgument(0), stage))
    return emitOpError("has a query that depends on the key");
  for (Value weighing : llvm::concat<Value>(yielded(getFactors()), yielded(getLogit())))
    if (dependsOn(weighing, getColumn(), stage))
      return emitOpError("has weights that depend on the column");
  return success();
}

//===----------------------------------------------------------------------===//
// Updates in place
//===----------------------------------------------------------------------===//

LogicalResult ir::OwnOp::verify() {
  return success(succeeded(verifyOnHost(*this)) &&
                 succeeded(verifyResized(*this, getSource(), getSizes())) &&
                 succeeded(verifySizesAreTied(*this, getSource())));
}

LogicalResult ir::ReserveOp::verify() {
  if (getAxis() >= rankOf(getSource()) || rankOf(getStore()) != rankOf(getSource()) ||
      elementTypeOf(getStore()) != elementTypeOf(getSource()))
    return emitOpError("needs an axis of its source, and a store of that rank and element type");
  return success(succeeded(verifyOnHost(*this)) &&
                 succeeded(verifySizesAreTied(*this, getSource())));
}

LogicalResult ir::UpdateOp::verify() {
  auto isOwned = [](Value buffer) {
    auto sized = buffer.getDefiningOp<ir::ReshapeOp>();
    return sized ? isa_and_present<ir::ReserveOp>(sized.getSource().getDefiningOp())
                 : isa_and_present<ir::OwnOp>(buffer.getDefiningOp());
  };
  // A kernel gets its buffers from the launch.
  if (!isInKernel(*this) && !llvm::all_of(getBuffers(), isOwned))
    return emitOpError("needs buffers from `pliant.own`");
  return success(succeeded(verifyOutsideFormulas(*this)) &&
                 succeeded(verifyBody(*this, getSizes().size(), getResultTypes(), {})));
}

LogicalResult ir::ReadOp::verify() {
  return verifyBufferAccess(*this, getBuffer(), getIndex(), getType());
}

LogicalResult ir::WriteOp::verify() {
  return verifyBufferAccess(*this, getBuffer(), getIndex(), getValue().getType());
}

//===----------------------------------------------------------------------===//
// After fusion
//===----------------------------------------------------------------------===//

LogicalResult ir::LaunchOp::verify() {
  size_t axes = 0;
  for (Value result : getResults())
    axes += rankOf(result);
  if (axes != getSizes().size())
    return emitOpError("needs a size for each axis of each result");
  for (Value result : getResults())
    if (failed(verifySizes(*this, result, *sizeOperandsOf(result))))
      return failure();
  return verifyOnHost(*this);
}

static LogicalResult verifyStages(ir::LaunchOp launch, func::FuncOp kernel) {
  const auto formulas = llvm::to_vector(kernel.getOps<ir::GenerateOp>());
  const size_t updates = llvm::range_size(kernel.getOps<ir::UpdateOp>());
  if (updates != (formulas.empty() ? 1 : 0))
    return launch.emitOpError("needs a kernel of `pliant.generate` stages or of one update");
  auto rowAxes = llvm::map_range(formulas, [](ir::GenerateOp stage) {
    return stage.getRows().value_or(ArrayRef<int64_t>()).size();
  });
  if (formulas.size() > 1 && (*rowAxes.begin() == 0 || !llvm::all_equal(rowAxes)))
    return launch.emitOpError("needs a kernel whose stages share their rows");
  return success();
}

LogicalResult ir::LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getKernelAttr());
  if (!kernel || !kernel.isPrivate() || kernel.isExternal())
    return emitOpError("needs a private function named ") << getKernelAttr();
  if (!llvm::equal(getInputs().getTypes(), kernel.getArgumentTypes()) ||
      !llvm::equal(getResultTypes(), kernel.getResultTypes()))
    return emitOpError("does not match its kernel's type ") << kernel.getFunctionType();
  return verifyStages(*this, kernel);
}

LogicalResult ir::RetainOp::verify() { return verifyOnHost(*this); }

LogicalResult ir::ReleaseOp::verify() { return verifyOnHost(*this); }

} // namespace pliant
