//===- Attention.cpp - Scaled dot-product attention -----------------------===//
#include "compiler/builder/ops/Attention.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Reductions.h"

namespace pliant {

Tensor repeatHeads(const Tensor &x, int64_t axis, const Size &heads) {
  axis = x.axis(axis);
  if (x.dim(axis) == heads)
    return x;
  Size run = divideEvenly(heads, x.dim(axis), "{0} heads cannot share {1} heads evenly");
  return generate(replaced(x.shape(), axis, heads),
                  [&](const Index &i) { return x.at(replaced(i, axis, floorDiv(i[axis], run))); });
}

/// `shared` in the dtype of the wide tensor `own`, with as many heads, unless `own` is broadcast.
static Tensor headsLike(const Tensor &own, const Tensor &shared) {
  bool hasHeads = own.rank() > 2 && shared.rank() > 2 && own.dim(-3) != 1;
  return castLike(hasHeads ? repeatHeads(shared, -3, own.dim(-3)) : shared, own);
}

Tensor attentionScores(const Tensor &queries, const Tensor &keys, Scalar scale) {
  Tensor q = atLeastF32(requireFloats(requireMinRank(queries, 2, "the queries"), "the queries"));
  Tensor k = headsLike(q, requireMinRank(keys, 2, "the keys"));
  scale = scale.exists() ? cast(scale, q.dtype()) : rsqrt(cast(max(q.dim(-1), 1), q.dtype()));
  return matmul(q, moveAxis(k, -1, -2)) * scale;
}

Tensor softCap(const Tensor &scores, double cap) {
  return cap > 0 ? tanh(scores / cap) * cap : scores;
}

Tensor masked(const Tensor &scores, const Tensor &mask) {
  Tensor spread = broadcastTo(mask, scores.shape());
  if (mask.dtype() == DType::Bool)
    return select(spread, scores, Scalar::lowest(scores.dtype()));
  return scores + castLike(spread, scores);
}

Tensor causalMask(const Size &queries, const Size &keys, const Size &offset) {
  return generate({queries, keys}, [&](const Index &i) { return i[1] <= i[0] + offset; });
}

Tensor attentionWeights(const Tensor &scores, const Tensor &sinks) {
  Scalar lowest = Scalar::lowest(scores.dtype());
  Tensor top = reduce(scores, {-1}, KeepDims, lowest, maxNumber);
  if (sinks.exists())
    top = max(top, castLike(sinks, scores));
  Tensor shift = select(equal(top, lowest), 0, top);
  Tensor powers = exp(scores - shift);
  Tensor totals = sum(powers, {-1}, KeepDims);
  if (sinks.exists())
    totals = totals + exp(castLike(sinks, scores) - shift);
  auto reciprocal = [](Scalar total) { return select(equal(total, 0), 0, 1 / total); };
  return powers * map(reciprocal, totals);
}

Tensor attend(const Tensor &weights, const Tensor &values) {
  return matmul(weights, headsLike(weights, requireMinRank(values, 2, "the values")));
}

Tensor rotatePairs(const Tensor &heads, const Tensor &cosines, const Tensor &sines,
                   Pairing pairing) {
  Tensor x = atLeastF32(requireFloats(heads, "the input"));
  Size pairs = requireEqual(cosines.dim(-1), sines.dim(-1), "found {0} cosines, but {1} sines");
  Size rotated = 2 * pairs;
  check(rotated <= x.dim(3), "cannot rotate {0} of {1} features", {rotated, x.dim(3)});
  Shape angles{x.dim(0), x.dim(2), pairs};
  Tensor cosine = castLike(broadcastTo(cosines, angles), x);
  Tensor sine = castLike(broadcastTo(sines, angles), x);

  // Gives each pair an axis of its own, on which the rotation is a formula without a choice.
  bool interleaved = pairing == Pairing::Neighbours;
  Shape rows = firstOf(x.shape(), 3);
  Tensor turned = generate(
      joined({rows, interleaved ? Shape{pairs, 2} : Shape{2, pairs}}), [&](const Index &i) {
        Size pair = i[interleaved ? 3 : 4], part = i[interleaved ? 4 : 3];
        auto feature = [&](const Size &which) {
          return x.at({i[0], i[1], i[2], interleaved ? 2 * pair + which : which * pairs + pair});
        };
        Index angle{i[0], i[2], pair};
        Scalar along = cosine.at(angle), across = sine.at(angle);
        along = along * feature(part);
        across = across * feature(1 - part);
        return select(equal(part, 0), along - across, along + across);
      });
  turned = reshape(turned, joined({rows, rotated}));
  return concat({turned, narrow(x, 3, rotated, x.dim(3) - rotated)}, 3);
}

Tensor splitHeads(const Tensor &x, const Size &heads) {
  check(heads > 0, "cannot have {0} heads", {heads});
  Size features = divideEvenly(requireRank(x, 3, "a tensor of packed heads").dim(2), heads,
                               "{0} features do not divide into {1} heads");
  return generate({x.dim(0), heads, x.dim(1), features},
                  [&](const Index &i) { return x.at({i[0], i[2], i[1] * features + i[3]}); });
}

Tensor mergeHeads(const Tensor &x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

} // namespace pliant
