//===- SharedConstant.cpp - One weight for many uses ----------------------===//

#include "compiler/builder/core/SharedConstant.h"
#include "compiler/builder/core/Builder.h"

namespace pliant {

Tensor SharedConstant::build() const {
  if (const std::optional<int64_t> known = *id) {
    Builder &builder = Builder::current();
    const Shape sizes(shape.begin(), shape.end());
    return {builder.compute<ir::WeightOp>(builder.tensorType(sizes, dtype), *known), dtype};
  }
  Tensor first = constant(dtype, shape, data);
  if (auto weight = first.value().getDefiningOp<ir::WeightOp>())
    *id = weight.getIdAttr().getInt();
  return first;
}

} // namespace pliant
