//===- WidenScatterSums.cpp - Keep the sums of a 16-bit scatter in f64 ----===//
// An update that adds to a 16-bit buffer would round after every term, and in bf16
// a count of ones would stop at 256. Its sums go to a wide buffer instead. Only
// the elements that get a term are visited, so a loop of small scatters into a
// large tensor stays linear:
//
//   for t: y[at t] += v[t]    =>    for t: wide[at t] = y[at t]
//                                   for t: wide[at t] += v[t]
//                                   for t: y[at t] = wide[at t]
//
// This is part of what a scatter means, so the reference has it too.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Known.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace pliant {

namespace {

/// `buffer[index] += term`.
struct Accumulation {
  Operation *write;
  Value term;
};

enum class Step : uint8_t { Fetch, Add, Store };

} // namespace

/// What `update` does, if that is only to add terms to a 16-bit buffer.
static std::optional<Accumulation> accumulationIn(ir::UpdateOp update) {
  Value buffer = update.getBody()->getArguments().back();
  Type element = elementTypeOf(buffer);
  if (update.getNumResults() != 1 || computeType(element) == element || !buffer.hasNUses(2))
    return std::nullopt;
  for (Operation *user : buffer.getUsers()) {
    auto write = dyn_cast<ir::WriteOp>(user);
    auto add = write ? write.getValue().getDefiningOp<arith::AddFOp>() : nullptr;
    for (unsigned side = 0; add && add->hasOneUse() && side < 2; ++side)
      if (auto old = add->getOperand(side).getDefiningOp<ir::ReadOp>();
          old && old->hasOneUse() && llvm::equal(old.getIndex(), write.getIndex()))
        return Accumulation{write, add->getOperand(1 - side)};
  }
  return std::nullopt;
}

static void widen(ir::UpdateOp scatter, const Accumulation &accumulation, Program &program) {
  Builder builder(program, scatter->getBlock());
  builder.ops.setInsertionPoint(scatter);
  builder.location = scatter.getLoc();
  Value result = scatter.getResult(0);
  DType dtype = elementTypeOf(result).isF16() ? DType::F16 : DType::BF16;
  Value sums = uninitialized(builder.sizes.shapeOf(result), DType::F64).value();

  SmallVector<Value> buffers{scatter.getBuffers().front(), sums};
  auto widened =
      builder.create<ir::UpdateOp>(ValueRange(buffers).getTypes(), scatter.getSizes(), buffers);
  Block &body = widened.getRegion().emplaceBlock();
  IRMapping arguments;
  for (BlockArgument argument : scatter.getBody()->getArguments())
    arguments.map(argument, body.addArgument(argument.getType(), builder.location));
  const Buffer narrow(body.getArguments().back(), dtype);
  const Buffer wide(body.addArgument(sums.getType(), builder.location), DType::F64);

  for (Step step : {Step::Fetch, Step::Add, Step::Store}) {
    IRMapping mapping = arguments;
    builder.ops.setInsertionPointToEnd(&body);
    for (Operation &op : scatter.getBody()->without_terminator())
      builder.ops.clone(op, mapping);
    auto write = cast<ir::WriteOp>(mapping.lookup(accumulation.write));
    const Builder::Inside inside(write->getBlock(), Builder::Inside::Kernel);
    builder.ops.setInsertionPoint(write);
    const Index at = builder.sizes.of(write.getIndex());
    const Scalar term(mapping.lookupOrDefault(accumulation.term), DType::F32);
    if (step == Step::Fetch)
      wide.write(at, cast(narrow.read(at), DType::F64));
    else if (step == Step::Add)
      wide.write(at, wide.read(at) + cast(term, DType::F64));
    else
      narrow.write(at, cast(wide.read(at), dtype));
    write.erase();
  }
  builder.ops.setInsertionPointToEnd(&body);
  builder.create<ir::YieldOp>(ValueRange());
  result.replaceAllUsesWith(widened.getResult(0));
}

void widenScatterSums(Program &program) {
  program.module->walk([&](ir::UpdateOp update) {
    if (std::optional<Accumulation> accumulation = accumulationIn(update)) {
      widen(update, *accumulation, program);
      update.erase();
    }
  });
}

} // namespace pliant
