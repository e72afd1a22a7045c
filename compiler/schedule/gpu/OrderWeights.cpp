//===- OrderWeights.cpp - Store weights as tiles read them ----------------===//
// A tile copies a factor in whole chunks only if its lines are evenly spaced. A
// channels-last convolution sums in another order than its filters are stored in:
//
//   sum_{i,j,c} x[n,h+i,w+j,c] k[o,c,i,j]    =>    t[o,i,j,c] = k[o,c,i,j]
//                                                  sum_{i,j,c} x[n,h+i,w+j,c] t[o,i,j,c]
//
// Expects: terms in their final order.
// Ensures: each copy is a formula of weights, for folding.
// Leaves:  a CPU's weights, which are packed instead.
//===----------------------------------------------------------------------===//

#include "compiler/analysis/Stages.h"
#include "compiler/schedule/Schedule.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

/// The loops that B depends on, if B is a weight whose index those permute.
static std::optional<Loops> loopsPermuting(ir::LoadOp load, const ProductLoops &product) {
  SizeAnalysis &sizes = product.sizes;
  const Sizes index = sizes.of(load.getIndex()), shape = sizes.shapeOf(load.getTensor());
  Loops loops;
  for (const Loop &loop : llvm::concat<const Loop>(product.batch, product.columns, product.terms))
    if (const Size *axis = llvm::find(index, sizes.of(loop.index));
        axis != index.end() && shape[axis - index.begin()] == sizes.of(loop.extent))
      loops.push_back(loop);
  const bool isWhole =
      std::ssize(loops) == llvm::count_if(shape, [](const Size &it) { return it != 1; });
  return isWhole ? std::optional(loops) : std::nullopt;
}

static void orderWeightOf(const Contraction &contraction) {
  SizeAnalysis sizes;
  const ProductLoops product(contraction, sizes);
  ir::LoadOp load = product.loadOf(contraction.b);
  if (!load || !load.getTensor().getDefiningOp<ir::WeightOp>() ||
      (product.strideAlong(load, product.terms) && product.strideAlong(load, product.columns)))
    return;
  const std::optional<Loops> loops = loopsPermuting(load, product);
  if (!loops)
    return;

  OpBuilder builder(product.stage);
  const Location location = load.getTensor().getLoc();
  const auto shape = llvm::map_to_vector(
      *loops, [&](const Loop &loop) { return *sizes.of(loop.extent).constant(); });
  const auto extents = llvm::map_to_vector(
      shape, [&](int64_t size) { return constantI64(builder, location, size); });
  auto copy = ir::GenerateOp::create(builder, location, load.getTensor().getType().clone(shape),
                                     extents, nullptr);
  Block *body = builder.createBlock(&copy.getRegion(), {}, ValueRange(extents).getTypes(),
                                    SmallVector<Location>(extents.size(), location));
  const auto index = llvm::map_to_vector(*loops, std::mem_fn(&Loop::index));
  const Sizes symbols = sizes.of(index);
  const auto source = llvm::map_to_vector(load.getIndex(), [&](Value i) -> Value {
    const Size *found = llvm::find(symbols, sizes.of(i));
    return found == symbols.end() ? constantI64(builder, location, 0)
                                  : body->getArgument(found - symbols.begin());
  });
  Value element =
      ir::LoadOp::create(builder, location, load.getType(), load.getTensor(), source, Value());
  ir::YieldOp::create(builder, location, element);
  load.getTensorMutable().assign(copy.getResult(0));
  load.getIndexMutable().assign(index);
}

void orderWeights(Program &program, const Target &target) {
  if (target.gpu)
    for (ir::GenerateOp formula : formulasOf(*program.module))
      if (std::optional<Contraction> contraction = contractionOf(formula))
        orderWeightOf(*contraction);
}

} // namespace pliant
