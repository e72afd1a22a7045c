//===- GroupQueryOps.cpp - Attention against a cache of keys and values ---===//
// Each sample of the batch has its own length, and its new keys and values go
// into the cache right after those that it has. The cache may have spare rows,
// and grows if it has too few:
//
//   past      k0 k1 k2 .. .. ..      the sample has 5 tokens, of which 2 are new
//   present   k0 k1 k2 k3 k4  0      its queries are at positions 3 and 4
//
// A sliding cache keeps its size instead, and drops its oldest rows afterwards.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Growth.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/State.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Attention.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/Quantization.h"
#include "compiler/import/onnx/microsoft/Domain.h"

namespace pliant::onnx::microsoft {

namespace {

enum Input : uint8_t {
  Query,
  Key,
  Value,
  PastKey,
  PastValue,
  LastPositions,
  TotalLength,
  Cosines,
  Sines,
  Positions,
  Bias,
  Sinks,
  KeyScale,
  ValueScale,
  QueryNorm,
  KeyNorm,
  QueryLengths,
};

/// Where the tokens of each sample are.
struct Timeline {
  bool slides() const { return dropped.exists(); }
  /// The position of the token in row 0 of a sample's cache, before any more are dropped.
  Size origin(const Size &sample) const { return slides() ? origins.at({sample}).size() : 0; }

  /// At least the length of any sample.
  Size longest;
  /// The rows of the cache with the new tokens in it, and how many of those any query may see.
  Size capacity, reach;
  /// For each sample: its tokens, the position of its first query, and the rows that it has filled.
  Tensor lengths, firstQueries, filled;
  /// Only of a sliding cache, for each sample: see `origin`, and the rows that this call drops.
  Tensor origins, dropped;
};

/// How the keys or the values are stored: as they are, or as signed codes of 8 or 4 bits. The
/// latter have 8 added, and are two to a byte.
class CacheFormat {
public:
  CacheFormat(Node &node, llvm::StringRef attribute, Input scales, const Tensor &fresh)
      : dtype(fresh.dtype()), features(fresh.dim(3)), bits(node.attr("kv_cache_bit_width", 0)) {
    enum Scales : uint8_t { None, One, Many };
    auto kind = node.choice<Scales>(attribute,
                                    {{"NONE", None}, {"PER_TENSOR", One}, {"PER_CHANNEL", Many}});
    if (kind == None)
      return;
    if (bits != 4 && bits != 8)
      invalid("attribute 'kv_cache_bit_width' is {0}, but must be 4 or 8", bits);
    scale = reshape(node.input(scales), kind == One ? Shape() : Shape{fresh.dim(1), 1, features});
  }

  Tensor encode(const Tensor &x) const {
    if (!scale.exists())
      return cast(x, dtype);
    if (bits == 8)
      return quantize(x, {scale, {}}, DType::I8);
    Size bytes = divideEvenly(features, 2, "cannot pack {0} features in pairs");
    return repack(quantize(x, {scale, middleCode(bits)}, DType::U4), replaced(x.shape(), 3, bytes),
                  DType::U8);
  }

  Tensor decode(const Tensor &stored) const {
    if (!scale.exists())
      return stored;
    if (bits == 8)
      return dequantize(stored, {scale, {}}, DType::F32);
    return dequantize(unpackRows(stored, bits, features, "the cache"), {scale, middleCode(bits)},
                      DType::F32);
  }

private:
  DType dtype;
  Size features;
  int64_t bits;
  Tensor scale;
};

} // namespace

/// The queries, keys and values, each as [batch, head, position, feature].
static Tensors headsOf(Node &node) {
  int64_t own = node.positive("num_heads"), shared = node.positive("kv_num_heads");
  Tensor x = requireFloats(node.input(Query), "the queries");
  if (!node.has(Key) && !node.has(Value))
    return split(splitHeads(x, own + 2 * shared), 1, {own, shared, shared});
  Tensor q = splitHeads(x, own), k = node.input(Key, Rank{3});
  Shape shape{q.dim(0), k.dim(1), q.dim(3) * shared};
  k = splitHeads(requireShape(k, shape, "the keys"), shared);
  return {q, k, splitHeads(requireShape(node.input(Value), shape, "the values"), shared)};
}

static int64_t windowOf(Node &node) {
  return std::min(node.attr("local_window_size", -1), kLargestSize);
}

/// `fresh` is the number of new keys: one for each query, or none if another node wrote the cache.
static Timeline timelineOf(Node &node, const Tensor &queries, const Size &fresh) {
  Size batch = queries.dim(0), steps = queries.dim(2), longest = node.count(TotalLength);
  Size room = node.has(PastKey) ? node.input(PastKey, Rank{4}).dim(2) : 0, window = windowOf(node);
  bool slides = node.flag("sliding_window_cache");
  check(equal(fresh, steps) | equal(fresh, 0), "found {0} keys for {1} queries", {fresh, steps});
  if (slides)
    check(inBounds(window - 1, room), "a sliding cache of {0} rows cannot hold a window of {1}",
          {room, window});
  else
    check(steps <= longest, "{0} queries exceed the total length of {1}", {steps, longest});
  // A full cache that slides drops all but the window at once.
  auto originAt = [&](const Size &length) {
    Size gap = max(room - window + 1, 1);
    return slides ? gap * ceilDiv(max(length - room, 0), gap) : 0;
  };
  auto perSample = [&](Input input, const std::string &what) {
    Tensor x = flattened(requireIntegers(node.input(input), what));
    return cast(requireShape(x, {batch}, what), DType::I64);
  };
  Tensor lasts = perSample(LastPositions, "seqlens_k");
  Tensor counts = node.has(QueryLengths) ? perSample(QueryLengths, "query_seqlens") : Tensor();

  Tensors all = generateAll({batch}, [&](const Index &i) {
    Size length = lasts.at(i).size() + 1;
    check(inBounds(length - 1, longest), "a sample has {0} tokens, but may have 1 to {1}",
          {length, longest});
    Size most = min(steps, length), valid = counts.exists() ? counts.at(i).size() : most;
    check(inBounds(valid, most + 1), "a sample has {0} queries, but may have 0 to {1}",
          {valid, most});
    Size earlier = length - min(valid, fresh), origin = originAt(earlier);
    check(earlier - origin <= room, "a sample has {0} earlier tokens, but the cache only {1}",
          {earlier, room});
    return Scalars{length, length - valid, earlier - origin, origin, originAt(length) - origin};
  });
  return {.longest = longest,
          .capacity = slides ? room + fresh : max(longest, room),
          .reach = slides ? room + fresh : longest,
          .lengths = all[0],
          .firstQueries = all[1],
          .filled = all[2],
          .origins = all[3],
          .dropped = slides ? all[4] : Tensor()};
}

static Tensor normalized(Node &node, const Tensor &x, Input weights, llvm::StringRef attribute) {
  double epsilon = node.attr(attribute, node.attr("qk_norm_epsilon", 1e-6));
  if (!node.has(QueryNorm) && !node.has(KeyNorm))
    return x;
  Tensor unit = rmsNormalize(x, {3}, epsilon);
  return unit * castLike(requireShape(node.input(weights), {x.dim(3)}, "the norm's weights"), unit);
}

/// `x` is the queries or the new keys.
static Tensor rotated(Node &node, const Tensor &x, const Timeline &timeline) {
  Pairing pairing = node.flag("rotary_interleaved") ? Pairing::Neighbours : Pairing::Halves;
  if (!node.flag("do_rotary")) {
    disregard(node, {Cosines, Sines, Positions});
    return x;
  }
  Tensor given = node.optionalInput(Positions);
  Size steps = node.input(Query).dim(1);
  if (given.exists())
    given = cast(requireShape(given, {x.dim(0), steps}, "the positions"), DType::I64);
  Scalar isPrompt = node.has(QueryLengths) ? false : equal(steps, timeline.longest);
  Tensor positions = generate({x.dim(0), x.dim(2)}, [&](const Index &i) -> Scalar {
    // Padding must not run past the tables.
    if (!given.exists())
      return min(timeline.firstQueries.at({i[0]}).size() + i[1], timeline.longest - 1);
    // All samples of a first prompt count up from the first position that is given.
    return select(isPrompt, given.at({0, 0}) + i[1], given.at(i));
  });
  auto angles = [&](Input table) {
    return gather(node.input(table, Rank{2}), positions, 0, BadIndex::Fail);
  };
  Tensor cosines = angles(Cosines);
  return rotatePairs(x, cosines, angles(Sines), pairing);
}

/// For a cache that a session keeps. Only the rows that a query may see are cleared.
static Tensor appendedInPlace(const Tensor &cache, const Tensor &fresh, const Timeline &timeline) {
  auto fewest = [&](const Index &i, Scalar least) { return min(least, timeline.filled.at(i)); };
  Size room = cache.dim(2);
  Size first = max(min(foldOver({cache.dim(0)}, Scalar(room), fewest).size(), room), 0);
  auto write = [&](const Index &i, llvm::ArrayRef<Buffer> out) {
    Index place = replaced(i, 2, first + i[2]);
    Size row = place[2] - timeline.filled.at({i[0]}).size();
    Scalar element = fresh.atIf(inBounds(row, fresh.dim(2)), replaced(i, 2, row));
    out[0].write(place, select(row < 0, out[0].read(place), element));
  };
  Shape rows = replaced(cache.shape(), 2, max(timeline.reach - first, 0));
  if (!growsAsState(cache, 2)) {
    check(timeline.reach <= room, "a cache of {0} rows cannot hold {1} tokens",
          {room, timeline.reach});
    return update({cache}, rows, write).front();
  }
  Store store = reserve(cache, 2, first, timeline.capacity);
  store.tensor = update({store.tensor}, rows, write).front();
  return prefixOf(store, timeline.capacity);
}

/// The cache of input `past`, with `fresh` written into it.
static Tensor appended(Node &node, Input past, const Tensor &fresh, const Timeline &timeline) {
  bool hasPast = node.has(PastKey) || node.has(PastValue);
  Shape shape = replaced(fresh.shape(), 2, hasPast ? node.input(PastKey).dim(2) : 0);
  Tensor cache = hasPast ? requireShape(node.input(past), shape, "the cache") : Tensor();
  if (hasPast && cache.dtype() != fresh.dtype())
    invalid("the cache is {0}, but must be {1}", cache.str(), nameOf(fresh.dtype()));
  if (hasPast && !timeline.slides() && isState(cache))
    return appendedInPlace(cache, fresh, timeline);
  return generate(replaced(shape, 2, timeline.capacity), [&](const Index &i) {
    Size row = i[2] - timeline.filled.at({i[0]}).size();
    Scalar element = fresh.atIf(inBounds(row, fresh.dim(2)), replaced(i, 2, row));
    return hasPast ? cache.atIf((row < 0) & (i[2] < shape[2]), i, element) : element;
  });
}

/// `length` elements along `axis` of `x`, from each sample's own start on, and zeros past the end.
static Tensor shifted(const Tensor &x, int64_t axis, const Tensor &starts, const Size &length) {
  return generate(replaced(x.shape(), axis, length), [&](const Index &i) {
    Size source = starts.at({i[0]}).size() + i[axis];
    return x.atIf(inBounds(source, x.dim(axis)), replaced(i, axis, source));
  });
}

/// The bias has a column for each position, whether or not the cache still holds it.
static Tensor biasFor(Node &node, const Tensor &scores, const Timeline &timeline) {
  Tensor bias = requireFloats(node.input(Bias, Rank{4}), "the bias");
  check(bias.dim(3) >= timeline.longest, "the bias has {0} keys, but needs {1}",
        {bias.dim(3), timeline.longest});
  if (!timeline.slides())
    return narrow(bias, 3, 0, timeline.reach);
  return shifted(broadcastTo(bias, replaced(scores.shape(), 3, bias.dim(3))), 3, timeline.origins,
                 timeline.reach);
}

/// [batch, 1, query, key]. A query that is padding sees what the last real one does.
static Tensor visibleKeys(Node &node, const Tensor &scores, const Timeline &timeline) {
  bool isCausal = node.flag("causal", true);
  int64_t window = windowOf(node);
  if (window >= 0 && !isCausal)
    invalid("attribute 'local_window_size' needs 'causal'");
  return generate(replaced(scores.shape(), 1, 1), [&](const Index &i) {
    Size last = timeline.lengths.at({i[0]}).size() - 1;
    if (isCausal)
      last = min(last, timeline.firstQueries.at({i[0]}).size() + i[2]);
    Size key = timeline.origin(i[0]) + i[3];
    return window < 0 ? key <= last : (key <= last) & (key > last - window);
  });
}

/// A smooth softmax has a sink whose score is 0.
static Tensor sinksOf(Node &node, const Tensor &scores) {
  bool isSmooth = node.attr("smooth_softmax", -1) == 1;
  if (node.has(Sinks))
    return unsqueeze(requireShape(node.input(Sinks), {scores.dim(1)}, "the sinks"), {1, 2});
  return isSmooth ? zeros({}, scores.dtype()) : Tensor();
}

static Tensors groupQueryAttention(Node &node) {
  Tensors heads = headsOf(node);
  Timeline timeline = timelineOf(node, heads[Query], heads[Key].dim(2));
  Tensor q = rotated(node, normalized(node, heads[Query], QueryNorm, "q_norm_epsilon"), timeline);
  Tensor k = rotated(node, normalized(node, heads[Key], KeyNorm, "k_norm_epsilon"), timeline);

  CacheFormat keyFormat(node, "k_quant_type", KeyScale, heads[Key]);
  CacheFormat valueFormat(node, "v_quant_type", ValueScale, heads[Value]);
  Tensor keys = appended(node, PastKey, keyFormat.encode(k), timeline);
  Tensor values = appended(node, PastValue, valueFormat.encode(heads[Value]), timeline);
  auto inUse = [&](const Tensor &cache) { return narrow(cache, 2, 0, timeline.reach); };
  auto kept = [&](const Tensor &cache) {
    return timeline.slides() ? shifted(cache, 2, timeline.dropped, node.input(PastKey).dim(2))
                             : cache;
  };

  Tensor scores = attentionScores(q, keyFormat.decode(inUse(keys)), scoreScale(node));
  scores = softCap(scores, node.attr("softcap", 0.0));
  if (node.has(Bias))
    scores = masked(scores, biasFor(node, scores, timeline));
  Tensor visible = visibleKeys(node, scores, timeline);
  Tensor weights = attentionWeights(masked(scores, visible), sinksOf(node, scores));
  Tensor y = attend(weights, valueFormat.decode(inUse(values)));

  Tensors results{mergeHeads(castLike(y, heads[Query])), kept(keys), kept(values)};
  int64_t shown = node.attr("qk_output", 0);
  if (shown < 0 || shown > 2)
    invalid("attribute 'qk_output' cannot be {0}", shown);
  if (timeline.slides())
    requireAttr(node, "qk_output", 0);
  if (shown != 0)
    results.push_back(castLike(shown == 1 ? select(visible, scores, 0) : weights, heads[Query]));
  return results;
}

Ops groupQueryOps() {
  return {{"com.microsoft.GroupQueryAttention", kAlways, groupQueryAttention}};
}

} // namespace pliant::onnx::microsoft
