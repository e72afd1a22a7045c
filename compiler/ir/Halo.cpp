//===- Halo.cpp - The rows of a tensor that a strip of windows reads ------===//

#include "compiler/ir/Halo.h"
#include "compiler/ir/SizeAnalysis.h"

using namespace mlir;

namespace pliant {

std::optional<Halo> haloOf(ir::GenerateOp producer, ir::GenerateOp reader) {
  // No window is as high. It keeps the arithmetic on rows from overflowing.
  constexpr int64_t kFarthest = 64;
  auto load = producer->hasOneUse() ? dyn_cast<ir::LoadOp>(*producer->user_begin()) : nullptr;
  if (!load || !isa<ir::ReduceOp>(load->getParentOp()) ||
      load->getParentOp()->getParentOp() != reader)
    return std::nullopt;
  SizeAnalysis sizes;
  const SmallVector<int64_t> from = spanningAxes(producer), to = spanningAxes(reader);
  for (size_t axis = 0; axis + 1 < std::min(from.size(), to.size()); ++axis) {
    const Size position = sizes.of(load.getIndex()[from[axis]]);
    const Size own = sizes.of(reader.getBody()->getArgument(to[axis]));
    if (position == own &&
        sizes.of(producer.getSizes()[from[axis]]) == sizes.of(reader.getSizes()[to[axis]]))
      continue;
    const int64_t stride = position.coefficientOf(*own.atom()).value_or(0).constant().value_or(0);
    const Range reach = (position - stride * own).range();
    if (stride < 1 || stride > kFarthest || !reach.within(-kFarthest, kFarthest))
      return std::nullopt;
    return Halo{axis + 1, stride, reach.lowest, reach.highest - reach.lowest + 1};
  }
  return std::nullopt;
}

} // namespace pliant
