//===- Experts.cpp - Mixtures of experts ----------------------------------===//
#include "compiler/builder/ops/Experts.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/GroupedProducts.h"
#include "compiler/builder/ops/Reductions.h"

namespace pliant {

Tensor forEachChoice(const Tensor &x, const Tensor &experts) {
  return broadcastInto(x, joined({experts.shape(), x.dim(1)}), {0, 2});
}

Tensor expertLayer(const Tensor &x, const ExpertLayer &layer, const Tensor &experts) {
  const Tensor &weights = layer.weights;
  const Size terms =
      requireEqual(x.dim(2), weights.dim(2), "there are {0} features, but the weights expect {1}");
  Tensor bias;
  if (layer.bias.exists())
    bias = requireShape(layer.bias, firstOf(weights.shape(), 2), "the bias");
  return generate(joined({experts.shape(), weights.dim(1)}), [&](const Index &i) {
    const Size expert = pickAmong(experts.at({i[0], i[1]}).size(), weights.dim(0), Picks::Mixed);
    const Scalar sum =
        sumOfProducts({terms}, x, weights, atLeastF32(x.dtype()), [&](const Index &k) -> Factors {
          return {x.at({i[0], i[1], k[0]}), weights.at({expert, i[2], k[0]})};
        });
    return bias.exists() ? sum + cast(bias.at({expert, i[2]}), sum.dtype()) : sum;
  });
}

Tensor mixChoices(const Tensor &x, const Tensor &shares) {
  return sum(x * unsqueeze(castLike(shares, x), {2}), {1});
}

} // namespace pliant
