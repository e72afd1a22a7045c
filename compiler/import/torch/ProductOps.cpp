//===- ProductOps.cpp - Matrix products, attention and recurrent layers ---===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/Attention.h"
#include "compiler/builder/ops/Einsum.h"
#include "compiler/builder/ops/GroupedProducts.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Random.h"
#include "compiler/builder/ops/Recurrent.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/import/torch/Promotion.h"

namespace pliant::torch {

/// Unlike `matmul`, `bmm` does not broadcast.
static Tensor batchProduct(const Tensor &a, const Tensor &b) {
  if (a.rank() != 3 || b.rank() != 3)
    return matmul(a, b);
  return contract(a, b, {{2}, {1}}, {{0}, {0}}, a.dtype());
}

/// `beta * self + alpha * product`, where a `beta` of 0 ignores even NaN.
static Tensor addProduct(Call &call, const Tensor &unscaled) {
  auto scaled = [&](const Tensor &x, size_t index) {
    return call.number(index).knownFloat() == 1.0 ? x : x * asFactor(call.number(index), x.dtype());
  };
  Tensor product = scaled(unscaled, 4);
  if (call.number(3).knownFloat() == 0.0)
    return product;
  return product + broadcastTo(scaled(call.tensor(0), 3), product.shape());
}

static Tensor linear(Call &call) {
  Tensor x = call.tensor(0), weights = call.tensor(1);
  if (x.dtype() != weights.dtype() || weights.rank() > 2)
    invalid("cannot apply the weights {0} to {1}", weights.str(), x.str());
  Tensor product = contract(x, weights, {{-1}, {-1}}, {}, x.dtype());
  return call.has(2) ? product + call.tensor(2) : product;
}

/// `(a, b, ends, bias, dtype)`. The groups are ranges of whichever axis a matrix has in place of a
/// batch. PyTorch leaves undefined what is after the last one, and here it is 0.
static Tensor groupedProduct(Call &call) {
  Tensor a = call.tensor(0), b = call.tensor(1);
  auto isMatrices = [](const Tensor &x) { return x.rank() == 2 || x.rank() == 3; };
  if (!isMatrices(a) || !isMatrices(b) || a.dtype() != b.dtype())
    invalid("cannot multiply groups of {0} by {1}", a.str(), b.str());
  if (call.has(2) != (a.rank() == 2 || b.rank() == 2))
    invalid("there must be offsets if, and only if, an operand has 2 dimensions");
  if (call.has(3))
    unsupported("a bias is not supported, as in PyTorch");
  DType dtype = call.dtype(4, a.dtype());
  if (!call.has(2))
    return contract(a, b, {{2}, {1}}, {{0}, {0}}, dtype);

  Tensor ends = requireRank(call.tensor(2), 1, "the offsets");
  if (b.rank() == 3)
    return contractGroupsOfRows(a, b, {{1}, {1}}, {}, {0, ends}, 0, dtype);
  if (a.rank() == 3)
    return transpose(contractGroupsOfRows(b, a, {{0}, {2}}, {}, {1, ends}, 0, dtype), {1, 0});
  return contractGroupsOfTerms(a, b, {{1}, {0}}, {}, {1, ends}, dtype);
}

/// PyTorch sums integers in i64 along an axis that only one operand has. The program declares it.
static Tensor einsumOf(Call &call) {
  Tensors operands = call.tensors(1);
  for (Tensor &x : operands)
    x = convert(x, call.expected.dtype.value_or(x.dtype()));
  return einsum(call.value(0).text(), operands);
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

/// The result, and the logarithm of each row's sum of powers.
static Tensors attention(Call &call, const Tensor &mask, size_t dropoutAt, size_t scaleAt) {
  Tensor scores = attentionScores(call.tensor(0), call.tensor(1),
                                  call.has(scaleAt) ? call.number(scaleAt) : Scalar());
  if (call.flag(dropoutAt + 1))
    scores = masked(scores, causalMask(scores.dim(-2), scores.dim(-1)));
  if (mask.exists())
    scores = masked(scores, mask);
  Tensor weights = dropout(attentionWeights(scores), call.real(dropoutAt))[0];
  return {castLike(attend(weights, call.tensor(2)), call.tensor(0)),
          logSumExp(scores, {-1}, DropDims)};
}

//===----------------------------------------------------------------------===//
// Recurrent layers
//===----------------------------------------------------------------------===//

using RunLayer = Recurrence (*)(const RecurrentLayer &);

/// `(input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first)`
static Import recurrent(RunLayer run) {
  return [=](Call &call) {
    Tensors initial = call.value(1).is<Tensor>() ? Tensors{call.tensor(1)} : call.tensors(1);
    Tensors parameters = call.tensors(2);
    int64_t layers = call.integer(4), directions = call.flag(7) ? 2 : 1,
            each = call.flag(3) ? 4 : 2;
    if (call.flag(6) && call.real(5) != 0)
      unsupported("a recurrent layer with dropout is not supported; call eval() on the model");
    if (layers < 1 || std::ssize(parameters) / (directions * each) != layers ||
        std::ssize(parameters) % (directions * each) != 0 || initial.empty())
      unsupported("{0} parameters do not make {1} layers without projections", parameters.size(),
                  layers);
    for (const Tensor &state : initial)
      requireEqual(requireRank(state, 3, "the initial state").dim(0), layers * directions,
                   "there are {0} initial states for {1} layers and directions");

    Tensor x = call.flag(8) ? moveAxis(call.tensor(0), 0, 1) : call.tensor(0);
    Tensors states, cells;
    for (int64_t layer = 0; layer < layers; ++layer) {
      Tensors outputs;
      for (int64_t direction = 0; direction < directions; ++direction) {
        int64_t number = layer * directions + direction;
        Tensors own(llvm::ArrayRef(parameters).slice(number * each, each));
        own.resize(4);
        Recurrence result = run({x, own[0], own[1], own[2], own[3], pick(initial[0], 0, number),
                                 initial.size() > 1 ? pick(initial[1], 0, number) : Tensor(),
                                 Tensor(), direction == 1});
        outputs.push_back(castLike(result.outputs, x));
        states.push_back(castLike(result.state, x));
        cells.push_back(castLike(result.cell.exists() ? result.cell : result.state, x));
      }
      x = concat(outputs, 2);
    }
    return Tensors{call.flag(8) ? moveAxis(x, 0, 1) : x, stack(states, 0), stack(cells, 0)};
  };
}

Ops productOps() {
  using Layer = const RecurrentLayer &;
  return {
      {"matmul mm mv dot", [](Call &call) { return matmul(call.tensor(0), call.tensor(1)); }},
      {"bmm", [](Call &call) { return batchProduct(call.tensor(0), call.tensor(1)); }},
      {"addmm addmv baddbmm",
       [](Call &call) { return addProduct(call, batchProduct(call.tensor(1), call.tensor(2))); }},
      {"addbmm",
       [](Call &call) {
         return addProduct(call, sum(batchProduct(call.tensor(1), call.tensor(2)), {0}));
       }},
      {"linear", linear},
      {"_grouped_mm transformers.grouped_mm_fallback", groupedProduct},
      {"einsum", einsumOf},
      {"scaled_dot_product_attention",
       [](Call &call) { return attention(call, call.optionalTensor(3), 4, 6)[0]; }},
      {"_scaled_dot_product_flash_attention_for_cpu",
       [](Call &call) { return attention(call, call.optionalTensor(5), 3, 6); }},
      {"lstm.input", recurrent([](Layer layer) {
         return lstm(layer, {.input = 0, .output = 3, .forget = 1, .candidate = 2});
       })},
      {"gru.input", recurrent([](Layer layer) {
         return gru(layer, {.update = 1, .reset = 0, .resetAfterProduct = true});
       })},
      {"rnn_tanh.input",
       recurrent([](Layer layer) { return simpleRnn(layer, [](Scalar x) { return tanh(x); }); })},
      {"rnn_relu.input", recurrent([](Layer layer) { return simpleRnn(layer, relu); })},
  };
}

} // namespace pliant::torch
