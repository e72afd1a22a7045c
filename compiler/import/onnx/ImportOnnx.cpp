//===- ImportOnnx.cpp - Walk a model's graphs, node by node ---------------===//
// Most nodes are one call into the op table. But a rank may depend on the data,
// as after an If that squeezes on one side, and ranks must be static. Such a
// node asks for a decision, and the walk forks:
//
//   y = If(c, squeeze(x), x); z = f(y)   =>   z = If(c, f(squeeze(x)), f(x))
//===----------------------------------------------------------------------===//
#include "compiler/builder/Control.h"
#include "compiler/builder/Function.h"
#include "compiler/import/Explain.h"
#include "compiler/import/Import.h"
#include "compiler/import/Unsupported.h"
#include "compiler/import/onnx/Model.h"
#include "compiler/import/onnx/OpTable.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

namespace pliant::onnx {

static void countUnsupportedOps(const Model &model, const Graph &graph, int64_t opset,
                                std::map<std::string, int> &counts) {
  for (const NodeDefinition &node : graph.nodes) {
    for (const auto &[name, subgraph] : node.graphs)
      countUnsupportedOps(model, *subgraph, opset, counts);
    if (model.functions.contains(node.op))
      continue;
    const Op *op = findOp(node.op);
    if (!op)
      ++counts[node.op];
    else if (opset < op->since.version)
      ++counts[node.op + " before opset " + std::to_string(op->since.version)];
  }
}

/// Says at once all that the model needs and Pliant lacks.
static void requireSupport(const Model &model) {
  Lacking lacking{{}, model.unsupportedTypes};
  countUnsupportedOps(model, model.graph, model.opset, lacking.ops);
  for (const auto &[name, function] : model.functions)
    countUnsupportedOps(model, function.body, function.opset, lacking.ops);
  lacking.report();
}

static void keep(const Strings &names, Graph &graph) {
  llvm::StringSet<> defined, returned;
  for (const NodeDefinition &node : graph.nodes)
    defined.insert_range(node.outputs);
  for (const Declaration &output : graph.outputs)
    returned.insert(output.signature.name);
  for (const std::string &name : names) {
    if (name.empty() || !defined.contains(name))
      invalid("cannot keep '{0}': no node of the main graph has an output of that name", name);
    if (returned.insert(name).second)
      graph.outputs.push_back({{.name = name}});
  }
}

namespace {

/// How often the walk may fork, over the whole model.
constexpr int kMostForks = 256;
/// Functions that call others, and loops that are built again, make a small file into many nodes.
constexpr int64_t kMostNodes = 2'000'000;

/// The names that a graph can see.
struct Scope {
  Scope nested() const { return {this, opset, callerAttributes}; }

  const Value *find(llvm::StringRef name) const {
    if (auto found = values.find(name); found != values.end())
      return &found->second;
    return parent ? parent->find(name) : nullptr;
  }

  Value lookUp(llvm::StringRef name) const {
    if (name.empty())
      return {};
    const Value *value = find(name);
    if (!value)
      invalid("'{0}' is not an input, an initializer or the output of an earlier node", name);
    return *value;
  }

  const Scope *parent;
  int64_t opset;
  /// Inside a function, the attributes of its call.
  const Attributes *callerAttributes;
  llvm::StringMap<Value> values;
};

class GraphImporter {
public:
  explicit GraphImporter(const Model &model) : model(model) {}

  Values importMain(const Scope &inputs) {
    try {
      return importGraph(model.graph, inputs.nested(), nullptr);
    } catch (const RanksDiffer &) {
      // A signature has one rank for each output, so the declared one has to settle it.
      enforceDeclaredRanks = true;
      return importGraph(model.graph, inputs.nested(), nullptr);
    }
  }

private:
  /// `scope` holds the graph's inputs. For `outer`, see `Subgraph`.
  Values importGraph(const Graph &graph, Scope scope, Decisions *outer) {
    llvm::SaveAndRestore nested(depth, depth + 1);
    if (depth > kDeepestNesting)
      unsupported("graphs and function calls are nested more than {0} deep", kDeepestNesting);
    for (const auto &[name, initializer] : graph.initializers)
      scope.values.try_emplace(name, initializer.build());
    if (!outer)
      return importForking(graph, graph.nodes, scope, {});
    for (const NodeDefinition &node : graph.nodes)
      importNode(node, scope, *outer);
    return outputsOf(graph, scope);
  }

  /// Imports the remaining `nodes`, the first of them with these `decisions`.
  Values importForking(const Graph &graph, llvm::ArrayRef<NodeDefinition> nodes, Scope &scope,
                       Decisions decisions) {
    for (; !nodes.empty(); nodes.consume_front(), decisions = {}) {
      try {
        importNode(nodes.front(), scope, decisions);
      } catch (const Undecided &question) {
        if (++forks > kMostForks)
          unsupported("{0}: ranks depend on the data in more than {1} ways", placeOf(nodes.front()),
                      kMostForks);
        auto assuming = [&](bool answer) {
          Decisions extended{decisions.answers};
          extended.answers.push_back(answer);
          Scope side = scope.nested();
          return importForking(graph, nodes, side, extended);
        };
        return branchValues(
            question.condition, [&] { return assuming(true); }, [&] { return assuming(false); });
      }
    }
    return outputsOf(graph, scope);
  }

  Values outputsOf(const Graph &graph, const Scope &scope) const {
    Values outputs;
    for (const auto &[signature, hasType, hasRank] : graph.outputs) {
      Value value = scope.lookUp(signature.name);
      if (!value.exists())
        invalid("output '{0}' has no value", signature.name);
      if (enforceDeclaredRanks && &graph == &model.graph && hasRank && !value.isSequence() &&
          value.unwrapped().tensor().rank() != std::ssize(signature.shape))
        invalid("output '{0}' is {1}, but is declared with rank {2}", signature.name, value.str(),
                signature.shape.size());
      outputs.push_back(value);
    }
    return outputs;
  }

  static std::string placeOf(const NodeDefinition &node) {
    if (node.name.empty() && !node.outputs.empty())
      return "the node that computes '" + node.outputs.front() + "' (" + node.op + ")";
    return "node '" + node.name + "' (" + node.op + ")";
  }

  static CompileError explain(const CompileError &error, const NodeDefinition &node,
                              const Scope &scope) {
    Strings operands;
    for (const std::string &name : node.inputs)
      if (const Value *value = scope.find(name))
        operands.push_back("'" + name + "' is " + value->str());
    return explained(error, placeOf(node), llvm::join(operands, "; "));
  }

  void importNode(const NodeDefinition &node, Scope &scope, Decisions &decisions) try {
    if (++imported > kMostNodes)
      unsupported("with its functions inlined, the model has more than {0} nodes", kMostNodes);
    Origin origin(placeOf(node));
    Values inputs;
    for (const std::string &name : node.inputs)
      inputs.push_back(scope.lookUp(name));
    Attributes attributes = attributesOf(node, scope);

    Values outputs;
    if (auto function = model.functions.find(node.op); function != model.functions.end()) {
      outputs = call(function->second, inputs, std::move(attributes), decisions);
    } else {
      Node use(scope.opset, inputs, std::move(attributes), node.outputs.size(), decisions);
      outputs = findOp(node.op)->import(use).values;
    }
    for (auto [index, name] : llvm::enumerate(node.outputs)) {
      if (name.empty())
        continue;
      if (index >= outputs.size() || !outputs[index].exists())
        invalid("it has no output {0} to call '{1}'", index, name);
      scope.values[name] = outputs[index];
    }
  } catch (const RanksDiffer &error) {
    throw RanksDiffer(error.kind, explain(error, node, scope).what());
  } catch (const CompileError &error) {
    throw explain(error, node, scope);
  }

  Attributes attributesOf(const NodeDefinition &node, const Scope &scope) {
    Attributes attributes = node.attributes;
    for (const auto &[name, graph] : node.graphs) {
      auto import = [this, graph, &scope](llvm::ArrayRef<Value> inputs, Decisions *decisions) {
        if (inputs.size() != graph->inputs.size())
          invalid("its graph takes {0} inputs, but gets {1}", graph->inputs.size(), inputs.size());
        return importGraph(*graph, bind(*graph, inputs, scope.nested()), decisions);
      };
      attributes[name] = Subgraph{import, graph->outputs.size()};
    }
    for (const auto &[name, source] : node.references)
      if (scope.callerAttributes && scope.callerAttributes->contains(source))
        attributes[name] = scope.callerAttributes->at(source);
    return attributes;
  }

  Values call(const Function &function, Values inputs, Attributes attributes,
              Decisions &decisions) {
    if (inputs.size() > function.body.inputs.size())
      invalid("the function takes {0} inputs, but gets {1}", function.body.inputs.size(),
              inputs.size());
    inputs.resize(function.body.inputs.size());
    Scope scope{nullptr, function.opset, &attributes};
    attributes.merge(attributesOf(function.defaults, scope));
    return importGraph(function.body, bind(function.body, inputs, scope.nested()), &decisions);
  }

  static Scope bind(const Graph &graph, llvm::ArrayRef<Value> inputs, Scope scope) {
    for (auto [declared, value] : llvm::zip_equal(graph.inputs, inputs))
      scope.values[declared.signature.name] = value;
    return scope;
  }

  const Model &model;
  int depth = 0;
  int forks = 0;
  int64_t imported = 0;
  bool enforceDeclaredRanks = false;
};

} // namespace

static Scope addInputs(const Model &model, FunctionBuilder &function) {
  llvm::StringSet<> constants;
  for (const auto &[name, initializer] : model.graph.initializers)
    constants.insert(name);

  Scope scope{nullptr, model.opset, nullptr};
  for (const auto &[signature, hasType, hasRank] : model.graph.inputs) {
    if (constants.contains(signature.name))
      continue;
    if (!hasType)
      invalid("input '{0}' has no element type", signature.name);
    if (!hasRank && !signature.isSequence)
      unsupported("input '{0}' has no shape; declare its rank, and leave the sizes open",
                  signature.name);
    Tensors tensors = function.addInput(signature);
    llvm::ArrayRef<Tensor> rest = tensors;
    scope.values[signature.name] = Layout::of(signature).takeValue(rest);
  }
  return scope;
}

static void addOutput(const Declaration &declared, const Value &value, FunctionBuilder &function) {
  Origin origin("output '" + declared.signature.name + "'");
  Layout layout = Layout::of(value);
  if (declared.hasType)
    layout.isOptional = declared.signature.isOptional;
  Tensors tensors;
  layout.appendTensors(value, tensors);
  std::vector<Dimension> itemShape(layout.itemRank.value_or(0));
  if (layout.hasAnyRank)
    itemShape.push_back({.label = ValueSignature::kAnyRank});
  function.addOutput({.name = declared.signature.name,
                      .shape = itemShape,
                      .isSequence = layout.isSequence,
                      .isOptional = layout.isOptional},
                     tensors);
}

} // namespace pliant::onnx

void pliant::importOnnx(const std::string &path, const Bytes &file, const ImportOptions &options,
                        Program &program) {
  using namespace onnx;
  Model model = readModel(path, file);
  requireSupport(model);
  keep({options.kept.begin(), options.kept.end()}, model.graph);
  if (model.opset > kNewestOpset)
    options.warn(llvm::formatv("the model has opset {0}, and is read as opset {1}", model.opset,
                               kNewestOpset));

  FunctionBuilder function(program, "main", options.dimensions);
  Values outputs = GraphImporter(model).importMain(addInputs(model, function));
  for (auto [declared, value] : llvm::zip_equal(model.graph.outputs, outputs))
    addOutput(declared, value, function);
  function.finish();
}
