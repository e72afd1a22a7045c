//===- Experts.h - Mixtures of experts ------------------------------------===//
// Each token goes through a few chosen experts, and only those are computed.
// Between the layers, a tensor has a row for each token's each choice, and the rows
// are in order of their experts:
//
//   const Dispatch rows(experts, count);
//   Tensor hidden = rows.apply(up, rows.distribute(x));
//   Tensor y = rows.mix(rows.apply(down, activation(hidden)), shares);
//
// Results have the dtype of `atLeastF32`.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/GroupedProducts.h"

namespace pliant {

struct ExpertLayer {
  /// [expert, output, input].
  Tensor weights;
  /// Optional, [expert, output].
  Tensor bias;
};

class Dispatch {
public:
  /// `experts` is [token, choice], and is checked to be below `count`.
  Dispatch(const Tensor &experts, const Size &count)
      : choices(experts.shape()), count(count), order(orderPicks(experts, count)) {}

  /// Repeats each row of [token, feature] for each of its choices.
  Tensor distribute(const Tensor &x) const;
  Tensor apply(const ExpertLayer &layer, const Tensor &x) const;
  /// Sums over each token's choices, with the weights `shares`, which are [token, choice].
  Tensor mix(const Tensor &x, const Tensor &shares) const;

private:
  Shape choices;
  Size count;
  Ordering order;
};

} // namespace pliant
