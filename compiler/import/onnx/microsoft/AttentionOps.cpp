//===- AttentionOps.cpp - Multi-head attention ----------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Attention.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/QuantizedProducts.h"
#include "compiler/import/onnx/microsoft/Domain.h"

namespace pliant::onnx::microsoft {

namespace {

/// Each is [batch, head, position, feature].
struct Heads {
  /// Puts the keys and values of earlier calls before these.
  void prepend(const Tensor &pastKeys, const Tensor &pastValues) {
    keys = concat({pastKeys, keys}, 2);
    values = concat({pastValues, values}, 2);
  }

  Tensor queries, keys, values;
};

} // namespace

/// The bool mask, which broadcasts to `scores`, of the keys that are not padding. A vector holds
/// where each sample's keys end, and if it has twice that many elements, then where they start.
static Tensor unpaddedKeys(const Tensor &mask, const Tensor &scores) {
  Size batch = scores.dim(0), keys = scores.dim(3);
  if (requireIntegers(mask, "the mask").rank() == 2)
    return broadcastInto(mask, {batch, 1, 1, keys}, {0, 3}) > 0;
  if (mask.rank() == 3)
    return unsqueeze(requireShape(mask, {batch, scores.dim(2), keys}, "the mask"), {1}) > 0;
  if (mask.rank() != 1)
    unsupported("the mask is {0}, but only ranks 1 to 3 are supported", mask.str());

  Size length = mask.dim(0);
  Scalar hasStarts = equal(length, 2 * batch);
  // The longest form goes on with sums of the lengths, which say nothing new.
  check(equal(length, batch) | hasStarts | equal(length, 3 * batch + 2),
        "a mask of {0} elements does not fit a batch of {1}", {length, batch});
  Tensor bounds = cast(mask, DType::I64);
  return generate({batch, 1, 1, keys}, [&](const Index &i) {
    Scalar start = bounds.atIf(hasStarts, {batch + i[0]});
    return (Scalar(i[3]) >= start) & (Scalar(i[3]) < bounds.at({i[0]}));
  });
}

/// `mask` and `bias` are optional. Padding only lowers a score, so a sample that is all padding
/// still has a result. `fresh` is the number of keys that are not from earlier calls.
static Tensor maskedScores(Node &node, const Heads &heads, const Size &fresh, const Tensor &mask,
                           const Tensor &bias) {
  Tensor keys =
      requireShape(heads.keys, replaced(heads.queries.shape(), 2, heads.keys.dim(2)), "the keys");
  Tensor scores = attentionScores(heads.queries, keys, scoreScale(node));
  if (bias.exists())
    scores = masked(scores, requireRank(requireFloats(bias, "the bias"), 4, "the scores' bias"));
  Scalar penalty = Scalar::floating(node.attr("mask_filter_value", -10000.0), scores.dtype());
  if (mask.exists())
    scores = masked(scores, select(unpaddedKeys(mask, scores), 0, penalty));
  if (!node.flag("unidirectional"))
    return scores;
  Size queries = scores.dim(2);
  check(equal(queries, fresh) | equal(queries, 1),
        "unidirectional attention needs a new key for each of {0} queries, but has {1}",
        {queries, fresh});
  return masked(scores, causalMask(queries, scores.dim(3), scores.dim(3) - queries));
}

static Tensor attended(const Tensor &scores, const Heads &heads) {
  Tensor values = requireShape(heads.values, replaced(heads.keys.shape(), 3, heads.values.dim(3)),
                               "the values");
  return mergeHeads(castLike(attend(attentionWeights(scores), values), values));
}

/// `projected` has the queries, keys and values side by side. The optional `past`, like the second
/// result, has keys and values stacked.
static Tensors selfAttention(Node &node, const Tensor &projected, const Tensor &mask,
                             const Tensor &past, const Tensor &bias) {
  requireAttr(node, "do_rotary", 0);
  requireAttr(node, "past_present_share_buffer", 0);
  Sizes widths = node.hasAttr("qkv_hidden_sizes")
                     ? sizesOf(node.ints("qkv_hidden_sizes", 3, 1, 1))
                     : Sizes(3, divideEvenly(projected.dim(2), 3,
                                             "{0} columns are not queries, keys and values"));
  Tensors parts = split(projected, 2, widths);
  int64_t count = node.positive("num_heads");
  Heads heads{splitHeads(parts[0], count), splitHeads(parts[1], count),
              splitHeads(parts[2], count)};
  if (past.exists()) {
    requireEqual(requireRank(past, 5, "the past").dim(0), 2,
                 "the past has {0} parts, but needs keys and values");
    heads.prepend(pick(past, 0, 0), pick(past, 0, 1));
  }
  Tensors results{attended(maskedScores(node, heads, projected.dim(1), mask, bias), heads)};
  if (node.outputCount() > 1)
    results.push_back(stack({heads.keys, heads.values}, 0));
  return results;
}

static Tensors attention(Node &node) {
  Tensor x = requireFloats(node.input(0, Rank{3}), "the input");
  Tensor projected = plusBias(node, 2, matmul(x, node.input(1, Rank{2})));
  // 'rotary_embedding_dim' means nothing without 'do_rotary'.
  disregard(node, "rotary_embedding_dim");
  return selfAttention(node, projected, node.optionalInput(3), node.optionalInput(4),
                       node.optionalInput(5));
}

static Tensors qAttention(Node &node) {
  Tensor sums = scaledProduct({node.input(0, Rank{3}), {node.input(3), node.optionalInput(6)}},
                              {node.input(1, Rank{2}), {node.input(4), node.optionalInput(7)}});
  return selfAttention(node, castLike(plusBias(node, 2, sums), node.input(3)),
                       node.optionalInput(5), node.optionalInput(8), {});
}

/// The first three inputs, with the bias of input 3. Keys and values that already have their heads
/// are from an earlier call, and have their bias too.
static Heads separateHeads(Node &node) {
  int64_t count = node.positive("num_heads");
  // [batch, position, head, part, feature].
  auto packed = [&](size_t input, int64_t parts, int64_t part) {
    Tensor x = node.input(input, Rank{5});
    x = requireShape(x, {x.dim(0), x.dim(1), count, parts, x.dim(4)}, "the packed input");
    return transpose(pick(x, 3, part), {0, 2, 1, 3});
  };
  auto own = [&](size_t input) { return splitHeads(node.input(input), count); };
  bool isCached = node.has(1) && node.input(1).rank() == 4;
  Heads heads;
  if (!node.has(1))
    heads = {packed(0, 3, 0), packed(0, 3, 1), packed(0, 3, 2)};
  else if (!node.has(2))
    heads = {own(0), packed(1, 2, 0), packed(1, 2, 1)};
  else if (isCached)
    heads = {own(0), node.input(1), node.input(2, Rank{4})};
  else
    heads = {own(0), own(1), own(2)};
  if (!node.has(3))
    return heads;

  Size width = heads.queries.dim(3) * count;
  Tensors biases = split(node.input(3, Rank{1}), 0, {width, width, heads.values.dim(3) * count});
  auto plus = [&](const Tensor &x, const Tensor &bias) {
    return x + broadcastTo(splitHeads(unsqueeze(bias, {0, 1}), count), x.shape());
  };
  if (isCached)
    return {plus(heads.queries, biases[0]), heads.keys, heads.values};
  return {plus(heads.queries, biases[0]), plus(heads.keys, biases[1]),
          plus(heads.values, biases[2])};
}

static Tensors multiHeadAttention(Node &node) {
  Heads heads = separateHeads(node);
  Size fresh = heads.keys.dim(2);
  if (node.has(6) || node.has(7))
    heads.prepend(node.input(6), node.input(7));
  Tensor scores = maskedScores(node, heads, fresh, node.optionalInput(4), node.optionalInput(5));
  return {attended(scores, heads), heads.keys, heads.values, castLike(scores, heads.queries)};
}

Ops attentionOps() {
  return {
      {"com.microsoft.Attention", kAlways, attention},
      {"com.microsoft.QAttention", kAlways, qAttention},
      {"com.microsoft.MultiHeadAttention", kAlways, multiHeadAttention},
  };
}

} // namespace pliant::onnx::microsoft
