//===- Slopes.cpp - Find the quotients that belong to an atan2 ------------===//
// ONNX has no atan2, so PyTorch's exporters write it out:
//
//   angle = Atan(Div(y, x));   Where(Less(x, 0), angle + or - pi, angle)
//
// At the origin that divides 0 by 0, where atan2 gives 0. A spectrum is 0 there
// only if its transform is accurate, so a vocoder would turn to NaN in Pliant and
// not in an engine with more rounding noise.
//===----------------------------------------------------------------------===//

#include "compiler/import/onnx/Model.h"

#include "llvm/ADT/StringMap.h"

namespace pliant::onnx {

void markSlopes(Graph &graph) {
  llvm::StringMap<NodeDefinition *> producers;
  auto producerOf = [&](const NodeDefinition *node, size_t input, llvm::StringRef op) {
    NodeDefinition *found =
        node && input < node->inputs.size() ? producers.lookup(node->inputs[input]) : nullptr;
    return found && found->op == op && !found->inputs.empty() ? found : nullptr;
  };
  for (NodeDefinition &node : graph.nodes) {
    if (node.op == "Where") {
      const NodeDefinition *side = producerOf(&node, 0, "Less");
      NodeDefinition *slope = producerOf(producerOf(&node, 2, "Atan"), 0, "Div");
      if (side && slope && side->inputs.front() == slope->inputs.back())
        slope->isSlope = true;
    }
    if (node.outputs.size() == 1 && llvm::is_contained({"Less", "Atan", "Div"}, node.op))
      producers[node.outputs.front()] = &node;
  }
}

} // namespace pliant::onnx
