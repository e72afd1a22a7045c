//===- StateOps.cpp - Layers that carry a state of fixed size -------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/Attention.h"
#include "compiler/import/onnx/microsoft/Domain.h"

namespace pliant::onnx::microsoft {

/// ONNX has taken over its plain form.
static Results causalConv(Node &node) {
  requireAttr(node, "ndim", 1);
  requireAttr(node, "state_channels_last", -1);
  for (const char *name : {"channels_last", "input_channel_offset", "input_channels",
                           "state_length", "state_update_capacity", "state_window"})
    requireAttr(node, name, 0);
  return findOp("CausalConvWithState")->import(node);
}

static Results linearAttention(Node &node) {
  requireAttr(node, "state_window", 0);
  // The size of a chunk is a hint for GPUs.
  disregard(node, "chunk_size");
  Attributes attributes{{"q_num_heads", node.positive("q_num_heads")},
                        {"kv_num_heads", node.positive("kv_num_heads")},
                        {"scale", node.attr("scale", 0.0)},
                        {"update_rule", node.attrOr<std::string>("update_rule", "gated_delta")}};
  Tensors inputs;
  for (size_t index = 0; index < 6; ++index)
    inputs.push_back(node.optionalInput(index));

  // The keys may have fewer heads than the values, which only their width tells.
  Size features = splitHeads(node.input(0), node.positive("q_num_heads")).dim(3);
  Size keyHeads = divideEvenly(node.input(1, Rank{3}).dim(2), features,
                               "keys of {0} features do not divide into heads of {1}");
  inputs[1] =
      mergeHeads(repeatHeads(splitHeads(inputs[1], keyHeads), 1, node.positive("kv_num_heads")));
  return importStandard("LinearAttention", inputs, std::move(attributes));
}

/// The logarithm of the decay, and the rate of the update.
static Tensors linearAttentionGate(Node &node) {
  Tensor a = requireFloats(node.input(0, Rank{3}), "the input");
  Tensor steps = map(softplus, plusBias(node, 1, atLeastF32(a)));
  Tensor rates = castLike(requireShape(node.input(2), {a.dim(2)}, "the scale"), steps);
  Tensors results{castLike(steps * rates, a)};
  if (node.has(3))
    results.push_back(sigmoid(requireShape(node.input(3), a.shape(), "input 3")));
  return results;
}

Ops stateOps() {
  return {
      {"com.microsoft.CausalConvWithState", kAlways, causalConv},
      {"com.microsoft.LinearAttention", kAlways, linearAttention},
      {"com.microsoft.LinearAttentionGate", kAlways, linearAttentionGate},
  };
}

} // namespace pliant::onnx::microsoft
