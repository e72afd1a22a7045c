//===- AttentionOps.cpp - Attention and rotary embeddings -----------------===//
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Attention.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/import/onnx/OpTable.h"

namespace pliant::onnx {

/// An input as [batch, head, position, feature]. At rank 3, the attribute `heads` says how many.
static Tensor withHeads(Node &node, size_t input, llvm::StringRef heads) {
  if (node.input(0).rank() == 3)
    return splitHeads(node.input(input), node.positive(heads));
  return node.input(input, Rank{4});
}

static Tensor likeFirstInput(Node &node, const Tensor &y) {
  Tensor rounded = castLike(y, node.input(0));
  return node.input(0).rank() == 3 ? mergeHeads(rounded) : rounded;
}

/// Hides the keys that causality, the sliding window or the cache's padding rule out.
static Tensor withinReach(Node &node, const Tensor &scores) {
  int64_t left = node.attr("left_window_size", -1);
  int64_t right = node.flag("is_causal") ? 0 : node.attr("right_window_size", -1);
  if (left < 0 && right < 0 && !node.has(6))
    return scores;
  Tensor lengths =
      node.has(6) ? requireShape(node.input(6), {scores.dim(0)}, "the lengths") : Tensor();
  return generate(scores.shape(), [&](const Index &i) {
    Size length = lengths.exists() ? lengths.at({i[0]}).size() : scores.dim(3);
    Size earlier = node.has(4) ? node.input(4).dim(2) : 0;
    Size ahead = i[3] - i[2] - (lengths.exists() ? length - scores.dim(2) : earlier);
    Scalar visible = lengths.exists() ? i[3] < length : true;
    if (left >= 0)
      visible = visible & (ahead >= -left);
    if (right >= 0)
      visible = visible & (ahead <= right);
    return select(visible, scores.at(i), Scalar::lowest(scores.dtype()));
  });
}

/// Since opset 24, a mask may stop short of the last keys, which it then hides.
static Tensor maskFor(Node &node, const Size &keys) {
  Tensor mask = node.input(3);
  if (node.opset() < 24 || mask.rank() == 0)
    return mask;
  if (mask.dtype() != DType::Bool && !isFloat(mask.dtype()))
    mask = cast(mask, DType::F32);
  Sizes none(mask.rank(), 0);
  check(mask.dim(-1) <= keys, "the mask has {0} keys, but there are only {1}",
        {mask.dim(-1), keys});
  return pad(mask, none, replaced(none, mask.rank() - 1, keys - mask.dim(-1)),
             Scalar::lowest(mask.dtype()));
}

static Tensors attention(Node &node) {
  Tensor q = withHeads(node, 0, "q_num_heads");
  Tensor k = withHeads(node, 1, "kv_num_heads"), v = withHeads(node, 2, "kv_num_heads");
  if (node.has(4) || node.has(5)) {
    k = concat({node.input(4), k}, 2);
    v = concat({node.input(5), v}, 2);
  }
  k = requireShape(k, replaced(k.shape(), 0, q.dim(0)), "the keys");
  v = requireShape(v, replaced(k.shape(), 3, v.dim(3)), "the values");

  Tensor scores =
      attentionScores(q, k, node.hasAttr("scale") ? node.attr<double>("scale") : Scalar());
  Tensor capped = softCap(scores, node.attr("softcap", 0.0));
  Tensor biased = withinReach(node, node.has(3) ? masked(capped, maskFor(node, k.dim(2))) : capped);
  bool isPrecise = node.dtype("softmax_precision", DType::F32) == DType::F64;
  Tensor weights =
      castLike(attentionWeights(isPrecise ? cast(biased, DType::F64) : biased), scores);

  std::array stages{scores, capped, biased, weights};
  int64_t shown = node.attr("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    invalid("attribute 'qk_matmul_output_mode' cannot be {0}", shown);
  return {likeFirstInput(node, attend(weights, v)), k, v, castLike(stages[shown], q)};
}

static Tensor rotaryEmbedding(Node &node) {
  Tensor x = withHeads(node, 0, "num_heads");
  Size rotated =
      node.attr("rotary_embedding_dim", 0) == 0 ? x.dim(3) : node.positive("rotary_embedding_dim");
  Size pairs = divideEvenly(rotated, 2, "cannot rotate an odd number of features, {0}");
  auto table = [&](size_t input) {
    Tensor cache = node.input(input);
    if (node.has(3))
      cache = gather(cache, node.input(3), 0, BadIndex::Fail);
    requireEqual(requireRank(cache, 3, "the cache at the positions").dim(2), pairs,
                 "the cache has {0} angles for {1} pairs of features");
    return cache;
  };
  Tensor cosines = table(1), sines = table(2);
  Pairing pairing = node.flag("interleaved") ? Pairing::Neighbours : Pairing::Halves;
  return likeFirstInput(node, rotatePairs(x, cosines, sines, pairing));
}

static Tensors linearAttention(Node &node) {
  auto heads = [&](size_t input, const Size &count) {
    Tensor x = node.input(input, Rank{3});
    x = requireShape(x, replaced(node.input(0, Rank{3}).shape(), 2, x.dim(2)),
                     "input " + std::to_string(input));
    return cast(splitHeads(x, count), DType::F32);
  };
  int64_t queryHeads = node.positive("q_num_heads"), keyHeads = node.positive("kv_num_heads");
  int64_t stateHeads = node.attr("v_num_heads", 0) == 0 ? keyHeads : node.positive("v_num_heads");
  int64_t outputHeads = std::max(queryHeads, stateHeads);
  Tensor q = repeatHeads(heads(0, queryHeads), 1, outputHeads);
  Tensor k = repeatHeads(heads(1, keyHeads), 1, stateHeads), v = heads(2, stateHeads);
  requireEqual(q.dim(3), k.dim(3), "a query has {0} features, but a key has {1}");

  auto [isGated, isDelta] =
      node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}},
                                                         {"linear", {false, false}}});
  Tensor decay = isGated ? exp(broadcastTo(heads(4, stateHeads), k.shape())) : Tensor();
  Tensor rate = isDelta ? broadcastTo(heads(5, node.input(5).dim(-1)), v.shape()) : Tensor();
  Shape shape{k.dim(0), stateHeads, k.dim(3), v.dim(3)};
  Tensor past = node.has(3) ? requireShape(node.input(3), shape, "the state")
                            : zeros(shape, node.input(0).dtype());

  auto read = [](const Tensor &state, const Tensor &vectors) {
    return contract(vectors, repeatHeads(state, 1, vectors.dim(1)), {{2}, {2}}, {{0, 1}, {0, 1}},
                    DType::F32);
  };
  Tensors items{zeros({q.dim(0), outputHeads, v.dim(3)}, DType::F32)};
  if (node.outputCount() > 2)
    items.push_back(past);
  Tensors last = iterate(
      q.dim(2), {cast(past, DType::F32)}, items, [&](const Size &token, const Tensors &before) {
        auto now = [&](const Tensor &x) { return pick(x, 2, token); };
        Tensor state = isGated ? before[0] * unsqueeze(now(decay), {3}) : before[0];
        Tensor change = now(v);
        if (isDelta) {
          Tensor error = change - read(state, now(k));
          change = now(rate) * error;
        }
        Tensor column = unsqueeze(now(k), {3});
        state = state + column * unsqueeze(change, {2});
        Tensors results{state, read(state, now(q)), castLike(state, past)};
        results.truncate(1 + items.size());
        return results;
      });

  double given = node.attr("scale", 0.0);
  Scalar scale = given != 0 ? given : rsqrt(cast(k.dim(3), DType::F32));
  Tensors results{likeFirstInput(node, moveAxis(last[1], 0, 2) * scale), castLike(last[0], past)};
  if (last.size() > 2)
    results.push_back(moveAxis(last[2], 0, 1));
  return results;
}

Ops attentionOps() {
  return {
      {"Attention", SinceOpset{23}, attention},
      {"RotaryEmbedding", SinceOpset{23}, rotaryEmbedding},
      {"LinearAttention", SinceOpset{27}, linearAttention},
  };
}

} // namespace pliant::onnx
