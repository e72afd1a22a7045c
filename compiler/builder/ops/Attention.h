//===- Attention.h - Scaled dot-product attention -------------------------===//
// Queries, keys and values are [batch..., head, position, feature]. Keys and
// values may have fewer heads, each of which serves a run of the queries' heads.
//
//   Tensor scores = attentionScores(q, k, scale);
//   Tensor y = attend(attentionWeights(masked(scores, mask)), v);
//
// Results have the dtype of `atLeastF32`.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// [batch..., head, query, key]. If `scale` does not exist, it is `1 / sqrt(features)`.
Tensor attentionScores(const Tensor &queries, const Tensor &keys, Scalar scale = {});
/// Squeezes the scores smoothly to within `cap`, if that is positive.
Tensor softCap(const Tensor &scores, double cap);
/// A bool `mask` says which scores to keep, and any other is added. It broadcasts to the scores.
Tensor masked(const Tensor &scores, const Tensor &mask);
/// The bool mask, [query, key], of the keys at most `offset` past each query.
Tensor causalMask(const Size &queries, const Size &keys, const Size &offset = 0);
/// A softmax over the keys, in which a row with all keys masked gives zeros. The optional `sinks`
/// broadcast to the rows, and are the scores of one more key, which has no value.
Tensor attentionWeights(const Tensor &scores, const Tensor &sinks = {});
Tensor attend(const Tensor &weights, const Tensor &values);

/// Which features turn together: each with the one half the rotated features on, or with the next.
enum class Pairing : uint8_t { Halves, Neighbours };
/// The rotary embedding of [batch, head, position, feature]. `cosines` and `sines` broadcast to
/// [batch, position, pair], and the features past those pairs stay as they are.
Tensor rotatePairs(const Tensor &heads, const Tensor &cosines, const Tensor &sines,
                   Pairing pairing);

/// Repeats each head along `axis`, so that there are `heads`.
Tensor repeatHeads(const Tensor &x, int64_t axis, const Size &heads);
/// From [batch, position, head * feature] to [batch, head, position, feature], and back.
Tensor splitHeads(const Tensor &x, const Size &heads);
Tensor mergeHeads(const Tensor &x);

} // namespace pliant
