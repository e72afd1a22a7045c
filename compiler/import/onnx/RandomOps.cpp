//===- RandomOps.cpp - Random numbers -------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/Random.h"
#include "compiler/import/onnx/OpTable.h"

#include <bit>

namespace pliant::onnx {

/// Dropout's seed is an integer, and all others are floats.
template <typename Seed = double>
static Scalar keyOf(Node &node) {
  return node.hasAttr("seed") ? keyFromSeed(std::bit_cast<uint64_t>(node.attr<Seed>("seed")))
                              : freshKey();
}

using Distribution = Tensor (*)(Node &, const Shape &, DType);

static Tensor uniform(Node &node, const Shape &shape, DType dtype) {
  double low = node.attr("low", 0.0), high = node.attr("high", 1.0);
  return randomUniform(shape, dtype, keyOf(node)) * (high - low) + low;
}

static Tensor normal(Node &node, const Shape &shape, DType dtype) {
  return randomNormal(shape, dtype, keyOf(node)) * node.attr("scale", 1.0) + node.attr("mean", 0.0);
}

static Op::Import ofStatedShape(Distribution draw) {
  return [=](Node &node) {
    return draw(node, requireSizes(sizesOf(node.attr<Axes>("shape"))),
                node.dtype("dtype", DType::F32));
  };
}

static Op::Import likeInput(Distribution draw) {
  return [=](Node &node) {
    Tensor x = node.input(0);
    return draw(node, x.shape(), node.dtype("dtype", x.dtype()));
  };
}

static Tensor bernoulli(Node &node) {
  Tensor chances = atLeastF32(node.input(0));
  Tensor hits = randomUniform(chances.shape(), chances.dtype(), keyOf(node)) < chances;
  return cast(hits, node.dtype("dtype", node.input(0).dtype()));
}

static Tensor multinomial(Node &node) {
  Tensor draws = randomCategories(node.input(0), node.attr("sample_size", 1), keyOf(node));
  return cast(draws, node.dtype("dtype", DType::I32));
}

static Tensors dropout(Node &node) {
  Tensor x = node.input(0);
  Scalar training = node.has(2) ? node.input(2).item() : false;
  if (training.knownInteger() == 0)
    return {x, full(x.shape(), Scalar::integer(1, node.opset() >= 10 ? DType::Bool : x.dtype()))};

  DType wide = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  Scalar ratio = select(training, cast(node.has(1) ? node.input(1).item() : 0.5, wide), 0);
  check((ratio >= 0) & (ratio < 1), "the ratio must be at least 0 and less than 1");
  return dropout(x, ratio, [&] { return keyOf<int64_t>(node); });
}

Ops randomOps() {
  return {
      {"RandomUniform", SinceOpset{1}, ofStatedShape(uniform)},
      {"RandomUniformLike", SinceOpset{1}, likeInput(uniform)},
      {"RandomNormal", SinceOpset{1}, ofStatedShape(normal)},
      {"RandomNormalLike", SinceOpset{1}, likeInput(normal)},
      {"Bernoulli", SinceOpset{15}, bernoulli},
      {"Multinomial", SinceOpset{7}, multinomial},
      {"Dropout", SinceOpset{7}, dropout},
  };
}

} // namespace pliant::onnx
