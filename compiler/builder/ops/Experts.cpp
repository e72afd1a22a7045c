//===- Experts.cpp - Mixtures of experts ----------------------------------===//
#include "compiler/builder/ops/Experts.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Reductions.h"

namespace pliant {

Tensor Dispatch::distribute(const Tensor &x) const {
  requireEqual(choices[0], x.dim(0), "the router has {0} rows for {1} tokens");
  return generate({product(choices), x.dim(1)}, [&](const Index &i) {
    return x.at({floorDiv(order.positions.at({i[0]}).size(), choices[1]), i[1]});
  });
}

Tensor Dispatch::apply(const ExpertLayer &layer, const Tensor &x) const {
  const Tensor weights = requireRank(layer.weights, 3, "the weights");
  requireEqual(weights.dim(0), count, "the weights have {0} experts, but the router {1}");
  const Size terms =
      requireEqual(x.dim(1), weights.dim(2), "there are {0} features, but the weights expect {1}");
  Tensor bias;
  if (layer.bias.exists())
    bias = requireShape(layer.bias, firstOf(weights.shape(), 2), "the bias");
  return generate({x.dim(0), weights.dim(1)}, [&](const Index &i) {
    const Size expert = pickAmong(order.picks.at({i[0]}).size(), count);
    const Scalar sum =
        sumOfProducts({terms}, x, weights, atLeastF32(x.dtype()), [&](const Index &k) -> Factors {
          return {x.at({i[0], k[0]}), weights.at({expert, i[1], k[0]})};
        });
    return bias.exists() ? sum + cast(bias.at({expert, i[1]}), sum.dtype()) : sum;
  });
}

Tensor Dispatch::mix(const Tensor &x, const Tensor &shares) const {
  const Tensor rows = generate(joined({choices, x.dim(1)}), [&](const Index &i) {
    return x.at({order.places.at({i[0] * choices[1] + i[1]}).size(), i[2]});
  });
  return sum(rows * unsqueeze(castLike(shares, x), {2}), {1});
}

} // namespace pliant
