//===- WidenFilters.cpp - Widen a window's bytes once in each call --------===//
// A depthwise convolution of codes widens each weight again for each pixel, which is a
// quarter of its ops. A small kernel does that ahead of it, so the module keeps the bytes:
//
//   y[p,c] = sum_t x[p+t,c] * i32(w[t,c])    =>    v = i32(w);  y[p,c] = sum_t x[p+t,c] * v[t,c]
//
// Expects: constants folded for the last time.
// Leaves:  a weight whose copy would not stay in the first cache.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Known.h"
#include "compiler/ir/Queries.h"
#include "compiler/transforms/FindContractions.h"
#include "compiler/transforms/Passes.h"

namespace pliant {

namespace arith = mlir::arith;

static constexpr int64_t kMostElements = 6 << 10;

static void widen(mlir::Value factor, ir::GenerateOp stage, Program &program) {
  mlir::Operation *extension = factor.getDefiningOp();
  auto load = mlir::isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(extension)
                  ? extension->getOperand(0).getDefiningOp<ir::LoadOp>()
                  : nullptr;
  if (!load || !load.getType().isInteger(8) || !load.getTensor().getDefiningOp<ir::WeightOp>() ||
      bytesIn(load.getTensor()) > kMostElements)
    return;
  auto isRepeatedAlong = [&](int64_t axis) {
    return !dependsOn(load, stage.getBody()->getArgument(axis), stage);
  };
  if (llvm::none_of(spanningAxes(stage), isRepeatedAlong))
    return;

  Builder builder(program, stage);
  const Tensor bytes(load.getTensor(),
                     dtypeOf(load.getType(), mlir::isa<arith::ExtUIOp>(extension)));
  const Tensors wide = generateKernel(
      bytes.shape(), [&](const Index &i) { return Scalars{cast(bytes.at(i), DType::I32)}; });
  builder.ops.setInsertionPoint(load);
  factor.replaceAllUsesWith(builder.create<ir::LoadOp>(factor.getType(), wide.front().value(),
                                                       load.getIndex(), load.getGuard()));
}

void widenFilters(Program &program) {
  for (ir::GenerateOp stage : formulasOf(*program.module))
    if (const std::optional<SumOfProducts> sum = sumOfProductsIn(stage);
        sum && mlir::isa<ir::ReduceOp>(sum->op) && sum->b.getType().isInteger(32))
      widen(sum->b, stage, program);
}

} // namespace pliant
