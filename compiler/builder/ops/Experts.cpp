//===- Experts.cpp - Mixtures of experts ----------------------------------===//
#include "compiler/builder/ops/Experts.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Reductions.h"

namespace pliant {

Tensor forEachChoice(const Tensor &x, const Tensor &experts) {
  return broadcastInto(x, joined({experts.shape(), x.dim(1)}), {0, 2});
}

Tensor expertLayer(const Tensor &x, const ExpertLayer &layer, const Tensor &experts) {
  Tensor chosen = gather(layer.weights, experts, 0, BadIndex::Fail);
  Tensor y = contract(x, chosen, {{2}, {3}}, {{0, 1}, {0, 1}}, atLeastF32(x.dtype()));
  if (!layer.bias.exists())
    return y;
  Tensor bias = requireShape(layer.bias, firstOf(layer.weights.shape(), 2), "the bias");
  return y + castLike(gather(bias, experts, 0, BadIndex::Fail), y);
}

Tensor mixChoices(const Tensor &x, const Tensor &shares) {
  return sum(x * unsqueeze(castLike(shares, x), {2}), {1});
}

} // namespace pliant
