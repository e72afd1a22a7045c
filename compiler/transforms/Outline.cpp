//===- Outline.cpp - Making a kernel of some stages -----------------------===//

#include "compiler/transforms/Outline.h"
#include "compiler/ir/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

namespace {

/// Brings the host's values into a kernel.
class Captures {
public:
  explicit Captures(Block *entry) : builder(OpBuilder::atBlockEnd(entry)) {}

  Value capture(Value value) {
    if (!mapping.contains(value))
      mapping.map(value, bringIn(value));
    return mapping.lookup(value);
  }

  OpBuilder builder;
  IRMapping mapping;
  SmallVector<Value> inputs;

private:
  Value bringIn(Value value) {
    Operation *op = value.getDefiningOp();
    if (isa_and_present<arith::ConstantOp>(op) || (isOnSizes(op) && ++copied <= kMostCopied)) {
      for (Value operand : op->getOperands())
        capture(operand);
      return builder.clone(*op, mapping)->getResult(0);
    }
    Location location = builder.getUnknownLoc();
    inputs.push_back(value);
    Value argument = builder.getInsertionBlock()->addArgument(value.getType(), location);
    if (auto type = dyn_cast<RankedTensorType>(value.getType()); type && !type.hasStaticShape()) {
      auto tied =
          llvm::map_to_vector(*sizeOperandsOf(value), [&](Value size) { return capture(size); });
      return ir::ReshapeOp::create(builder, location, type, argument, tied);
    }
    Range range = value.getType().isInteger(64) ? sizes.of(value).range() : Range{};
    if (range.lowest < 0)
      return argument;
    // Only the bounds that code generation can use, so that more kernels are equal.
    int64_t highest = range.highest <= 1              ? 1
                      : range.highest <= kLargestSize ? kLargestSize
                                                      : Range{}.highest;
    return ir::BindOp::create(builder, location, value.getType(), argument, 0, highest);
  }

  static bool isOnSizes(Operation *op) {
    return isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) &&
           cast<arith::ArithIntegerOverflowFlagsInterface>(op).hasNoSignedWrap();
  }

  /// The rest of a long chain of arithmetic stays on the host.
  static constexpr int kMostCopied = 256;

  SizeAnalysis sizes;
  int copied = 0;
};

} // namespace

StringAttr Outliner::intern(OwningOpRef<func::FuncOp> kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, OpPrintingFlags().printGenericOpForm().assumeVerified().useLocalScope());
  auto [entry, isNew] = kernelsByText.try_emplace(text);
  if (isNew) {
    kernel->setName("kernel_" + std::to_string(kernelsByText.size() - 1));
    entry->second = kernel->getNameAttr();
    module.push_back(kernel.release());
  }
  return entry->second;
}

void Outliner::outline(ArrayRef<Operation *> stages) {
  OpBuilder builder(stages.back());
  Location location = builder.getFusedLoc(
      llvm::map_to_vector(stages, [](Operation *stage) { return stage->getLoc(); }));
  OwningOpRef<func::FuncOp> kernel =
      func::FuncOp::create(location, "kernel", builder.getFunctionType({}, {}));
  kernel->setPrivate();
  auto isInside = [&](Operation *op) {
    return op && llvm::any_of(stages, [&](Operation *stage) { return stage->isAncestor(op); });
  };

  Captures captures(kernel->addEntryBlock());
  for (Operation *stage : stages)
    stage->walk<WalkOrder::PreOrder>([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (!isInside(operand.getDefiningOp()) &&
            !isInside(operand.getParentBlock()->getParentOp()))
          captures.capture(operand);
    });

  SmallVector<Value> results, returned, sizes;
  for (Operation *stage : stages) {
    captures.builder.clone(*stage, captures.mapping);
    // An update works in its buffers, so the order of launches now carries its meaning.
    if (auto update = dyn_cast<ir::UpdateOp>(stage))
      update->replaceAllUsesWith(update.getBuffers());
    for (Value result : stage->getResults())
      if (!llvm::all_of(result.getUsers(), isInside)) {
        results.push_back(result);
        returned.push_back(captures.mapping.lookup(result));
        llvm::append_range(sizes, *sizeOperandsOf(result));
      }
  }
  func::ReturnOp::create(captures.builder, location, returned);
  TypeRange types = ValueRange(returned).getTypes();
  FunctionType type = builder.getFunctionType(kernel->front().getArgumentTypes(), types);
  kernel->setType(type);

  auto launch = ir::LaunchOp::create(builder, location, type.getResults(),
                                     FlatSymbolRefAttr::get(intern(std::move(kernel))),
                                     captures.inputs, sizes, /*idle_if_zero=*/ValueRange());
  for (auto [result, replacement] : llvm::zip_equal(results, launch.getResults()))
    result.replaceAllUsesWith(replacement);
  for (Operation *stage : llvm::reverse(stages))
    stage->erase();
}

} // namespace pliant
