//===- StateOps.cpp - Layers that carry a state of fixed size -------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/import/onnx/microsoft/Domain.h"

namespace pliant::onnx::microsoft {

/// ONNX has taken over these two in their plain forms.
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
  // The size of a chunk is a hint for GPUs, and an update rule may need neither gate.
  disregard(node, "chunk_size");
  disregard(node, {4, 5});
  return findOp("LinearAttention")->import(node);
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
