//===- Experts.h - Mixtures of experts ------------------------------------===//
// Each token goes through a few chosen experts, and only those are computed.
// Between the layers, a tensor is [token, choice, feature]:
//
//   Tensor hidden = expertLayer(forEachChoice(x, experts), up, experts);
//   Tensor y = mixChoices(expertLayer(activation(hidden), down, experts), shares);
//
// Results have the dtype of `atLeastF32`.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

struct ExpertLayer {
  /// [expert, output, input].
  Tensor weights;
  /// Optional, [expert, output].
  Tensor bias;
};

/// Repeats each row of [token, feature] for each of its `experts`, which are [token, choice].
Tensor forEachChoice(const Tensor &x, const Tensor &experts);
/// The caller makes sure that the `experts` exist.
Tensor expertLayer(const Tensor &x, const ExpertLayer &layer, const Tensor &experts);
/// Sums over the choices, with the weights `shares`, which are [token, choice].
Tensor mixChoices(const Tensor &x, const Tensor &shares);

} // namespace pliant
