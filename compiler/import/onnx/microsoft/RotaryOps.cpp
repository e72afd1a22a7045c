//===- RotaryOps.cpp - Rotary embeddings ----------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Attention.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/import/onnx/microsoft/Domain.h"

namespace pliant::onnx::microsoft {

/// [batch, position] of input 0, which may have its heads between those.
static Shape tokensOf(Node &node) {
  Tensor x = node.input(0, MinRank{3});
  return {x.dim(0), x.dim(-2)};
}

/// Turns input 0 by the angles that `lookUp` takes from each of the tables, inputs 2 and 3.
static Tensor rotateBy(Node &node, llvm::function_ref<Tensor(const Tensor &)> lookUp) {
  requireAttr(node, "is_packed_batching", 0);
  if (double scale = node.attr("scale", 1.0); scale != 1)
    unsupported("attribute 'scale' is {0}, but only 1 is supported", scale);
  Tensor x = node.input(0, MinRank{3}), table = node.input(2, Rank{2});
  Size features = 2 * table.dim(1), count = node.attr("num_heads", 0);
  if (x.rank() == 3 && count == 0)
    count = divideEvenly(x.dim(2), features, "{0} features do not divide into heads of {1}");
  Tensor heads = x.rank() == 3 ? splitHeads(x, count) : requireRank(x, 4, "the input");
  int64_t rotated = node.attr("rotary_embedding_dim", 0);
  requireEqual(features, rotated == 0 ? heads.dim(3) : rotated,
               "the tables are for {0} features, but {1} are rotated");

  Tensor cosines = lookUp(table);
  Tensor sines = lookUp(requireShape(node.input(3), table.shape(), "the sines"));
  Pairing pairing = node.flag("interleaved") ? Pairing::Neighbours : Pairing::Halves;
  Tensor y = castLike(rotatePairs(heads, cosines, sines, pairing), x);
  return x.rank() == 3 ? mergeHeads(y) : y;
}

/// One position stands for those of a sequence that starts there.
static Tensor rotaryEmbedding(Node &node) {
  Tensor given = cast(requireIntegers(node.input(1), "the positions"), DType::I64);
  Tensor positions = given.rank() < 2 ? iota(tokensOf(node), 1, DType::I64) + given.item()
                                      : requireShape(given, tokensOf(node), "the positions");
  return rotateBy(node,
                  [&](const Tensor &table) { return gather(table, positions, 0, BadIndex::Fail); });
}

/// A token has a time, a row and a column, and each pair of features goes by one of those.
static Tensor multimodalRotaryEmbedding(Node &node) {
  constexpr int64_t kStreams = 3;
  Shape tokens = tokensOf(node);
  Tensor positions = requireShape(node.input(1), joined({Size(kStreams), tokens}), "the positions");
  Axes sections = node.ints("mrope_section", kStreams, 0, 0);
  int64_t layout = node.attr("mrope_layout", 0);
  if (layout != 0 && layout != 1)
    invalid("attribute 'mrope_layout' cannot be {0}", layout);
  auto streamOf = [&](const Size &pair) -> Scalar {
    if (layout == 0)
      return select(pair < sections[0], 0, select(pair < sections[0] + sections[1], 1, 2));
    Size turn = mod(pair, kStreams);
    Scalar section = select(equal(turn, 1), sections[1], sections[2]);
    return select(Scalar(floorDiv(pair, kStreams)) < section, turn, 0);
  };
  return rotateBy(node, [&](const Tensor &table) {
    Size pairs = requireEqual(table.dim(1), sections[0] + sections[1] + sections[2],
                              "the tables have {0} pairs, but 'mrope_section' has {1}");
    return generate(joined({tokens, pairs}), [&](const Index &i) {
      Scalar position = positions.at({streamOf(i[2]).size(), i[0], i[1]});
      auto [row, valid] = resolveIndex(position, table.dim(0), BadIndex::Fail);
      return table.atIf(valid, {row, i[2]});
    });
  });
}

Ops rotaryOps() {
  return {
      {"com.microsoft.RotaryEmbedding", kAlways, rotaryEmbedding},
      {"com.microsoft.MRotaryEmbedding", kAlways, multimodalRotaryEmbedding},
  };
}

} // namespace pliant::onnx::microsoft
