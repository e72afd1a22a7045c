//===- Validate.cpp - Refuse a model before importing it ------------------===//
#include "compiler/import/Unsupported.h"
#include "compiler/import/onnx/Model.h"
#include "compiler/import/onnx/OpTable.h"
#include "compiler/import/onnx/ml/Domain.h"

#include "llvm/ADT/StringSet.h"

namespace pliant::onnx {

/// This says more than that the model has strings, since an option of its exporter removes them.
static void requireNumbersAsLabels(const NodeDefinition &node) {
  const auto found = node.attributes.find("classlabels_strings");
  if (found == node.attributes.end() || node.op == ml::kZipMap)
    return;
  if (const auto *labels = std::get_if<Strings>(&found->second); labels && !labels->empty())
    unsupported("{0}: its labels are strings, such as '{1}', which are not supported; train on "
                "integer labels, or give skl2onnx the option nocl=True, which numbers the classes",
                node.place(), labels->front());
}

namespace {

/// Visits each graph that the main one can reach, once, however often it is called.
class Validator {
public:
  explicit Validator(const Model &model) : model(model), lacking{{}, model.unsupportedTypes} {}

  void run() {
    const Extent whole = visit(model.graph, model.opset, 1);
    lacking.report();
    if (whole.nodes > kMostNodes)
      tooManyNodes();
    if (!defect.empty())
      invalid("{0}", defect);
  }

private:
  /// Of a graph, with its functions inlined.
  struct Extent {
    int64_t nodes = 0;
    int depth = 1;
  };

  /// `level` is 1 for the main graph. Functions that call themselves end at its limit.
  Extent visit(const Graph &graph, int64_t opset, int level) {
    if (level > kDeepestNesting)
      nestedTooDeeply();
    if (auto known = extents.find(&graph); known != extents.end()) {
      if (level + known->second.depth - 1 > kDeepestNesting)
        nestedTooDeeply();
      return known->second;
    }

    checkNames(graph);
    Extent extent{std::ssize(graph.nodes)};
    auto include = [&](const Graph &inner, int64_t innerOpset) {
      const Extent part = visit(inner, innerOpset, level + 1);
      extent = {std::min(extent.nodes + part.nodes, kMostNodes + 1),
                std::max(extent.depth, part.depth + 1)};
    };
    for (const NodeDefinition &node : graph.nodes) {
      if (!node.defect.empty())
        note(node.place() + ": " + node.defect);
      for (const auto &[name, subgraph] : node.graphs)
        include(*subgraph, opset);
      auto callee = model.functions.find(node.op);
      if (callee == model.functions.end()) {
        checkSupport(node, opset);
        continue;
      }
      const Function &function = callee->second;
      checkCall(node, function);
      include(function.body, function.opset);
      for (const auto &[name, subgraph] : function.defaults.graphs)
        include(*subgraph, function.opset);
    }
    return extents[&graph] = extent;
  }

  void checkSupport(const NodeDefinition &node, int64_t opset) {
    requireNumbersAsLabels(node);
    const Op *op = findOp(node.op);
    if (!op)
      ++lacking.ops[node.op];
    else if (opset < op->since.version)
      ++lacking.ops[node.op + " before opset " + std::to_string(op->since.version)];
  }

  void checkCall(const NodeDefinition &node, const Function &function) {
    if (!function.defaults.defect.empty())
      note(node.place() + ": in the function's defaults, " + function.defaults.defect);
    for (const std::string &name : node.attributeNames())
      if (!function.parameters.contains(name))
        note(node.place() + ": the function has no attribute '" + name + "'");
  }

  void checkNames(const Graph &graph) {
    llvm::StringSet<> defined;
    for (const Declaration &input : graph.inputs)
      if (const std::string &name = input.signature.name;
          !name.empty() && !defined.insert(name).second)
        note("two inputs are called '" + name + "'");
    defined.insert_range(llvm::make_first_range(graph.initializers));
    for (const NodeDefinition &node : graph.nodes)
      for (const std::string &name : node.outputs)
        if (!name.empty() && !defined.insert(name).second)
          note(node.place() + ": another value of its graph is called '" + name + "' already");
  }

  void note(const std::string &problem) {
    if (defect.empty())
      defect = problem;
  }

  const Model &model;
  Lacking lacking;
  llvm::DenseMap<const Graph *, Extent> extents;
  /// The first one found.
  std::string defect;
};

} // namespace

void validate(const Model &model) { Validator(model).run(); }

} // namespace pliant::onnx
