//===- ImportOnnx.cpp - Walk a model's graphs, node by node ---------------===//
// Most nodes are one call into the op table. But a rank may depend on the data,
// as after an If that squeezes on one side, and ranks must be static. Such a
// node asks for a decision, and the walk forks:
//
//   y = If(c, squeeze(x), x); z = f(y)   =>   z = If(c, f(squeeze(x)), f(x))
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Function.h"
#include "compiler/import/Explain.h"
#include "compiler/import/Import.h"
#include "compiler/import/onnx/Defaults.h"
#include "compiler/import/onnx/Model.h"
#include "compiler/import/onnx/OpTable.h"
#include "compiler/import/onnx/Schema.h"
#include "compiler/import/onnx/ml/Domain.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

namespace pliant::onnx {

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

static Value addInput(const Declaration &declared, FunctionBuilder &function) {
  const auto &[signature, hasType, hasRank] = declared;
  if (!hasType)
    invalid("input '{0}' has no element type", signature.name);
  if (!hasRank && !signature.isSequence)
    unsupported("input '{0}' has no shape; declare its rank, and leave the sizes open",
                signature.name);
  Tensors tensors = function.addInput(signature);
  llvm::ArrayRef<Tensor> rest = tensors;
  return Layout::of(signature).takeValue(rest);
}

namespace {

/// How often the walk may fork, over the whole model.
constexpr int kMostForks = 256;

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
  /// Adds the model's inputs to `function`, and then `overridable`.
  GraphImporter(const Model &model, const Ports &overridable, FunctionBuilder &function)
      : model(model), mainInputs{nullptr, model.opset, nullptr} {
    for (const Declaration &input : model.graph.inputs)
      if (!model.graph.initializers.contains(input.signature.name))
        mainInputs.values[input.signature.name] = addInput(input, function);
    for (const ValueSignature &port : overridable) {
      const Default input(port, model.graph.initializers.at(port.name), function);
      mainInputs.values[port.name] = input.value;
      defaults.try_emplace(input.value.value(), input);
    }
  }

  Values importMain() {
    try {
      return importGraph(model.graph, mainInputs, nullptr);
    } catch (const RanksDiffer &) {
      // A signature has one rank for each output, so the declared one has to settle it.
      enforceDeclaredRanks = true;
      return importGraph(model.graph, mainInputs, nullptr);
    }
  }

private:
  /// `scope` holds the graph's inputs. For `outer`, see `Subgraph`.
  Values importGraph(const Graph &graph, Scope scope, Decisions *outer) {
    llvm::SaveAndRestore nested(depth, depth + 1);
    if (depth > kDeepestNesting)
      nestedTooDeeply();
    for (const auto &[name, initializer] : graph.initializers)
      if (!scope.values.contains(name))
        scope.values[name] = initializer.build();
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
          unsupported("{0}: ranks depend on the data in more than {1} ways", nodes.front().place(),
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

  static CompileError explain(const CompileError &error, const NodeDefinition &node,
                              const Scope &scope) {
    Strings operands;
    for (const std::string &name : node.inputs)
      if (const Value *value = scope.find(name))
        operands.push_back("'" + name + "' is " + value->str());
    return explained(error, node.place(), llvm::join(operands, "; "));
  }

  void importNode(const NodeDefinition &node, Scope &scope, Decisions &decisions) try {
    if (++imported > kMostNodes)
      tooManyNodes();
    Origin origin(node.place());
    Values inputs;
    for (const std::string &name : node.inputs)
      inputs.push_back(scope.lookUp(name));
    Attributes attributes = attributesOf(node, scope);

    Values outputs;
    if (auto function = model.functions.find(node.op); function != model.functions.end()) {
      outputs = call(function->second, inputs, std::move(attributes), decisions);
    } else {
      outputs = apply(node, scope.opset, inputs, attributes, decisions);
    }
    if (node.isSlope) {
      const Tensor rise = inputs[0].tensor(), run = inputs[1].tensor();
      outputs[0] = select(equal(rise, 0) & equal(run, 0), rise, outputs[0].tensor());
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

  Values apply(const NodeDefinition &node, int64_t opset, Values inputs,
               const Attributes &attributes, Decisions &decisions) {
    auto import = [&] {
      Node use(opset, inputs, attributes, outputCountOf(node), decisions);
      Values outputs = findOp(node.op)->import(use).values;
      requireNothingDropped(node, use);
      return outputs;
    };
    const Default *factor = defaultFactorOf(node, inputs);
    if (!factor)
      return import();
    // A product has a version for each case, so that the stored matrix is kept only as it is
    // packed.
    auto with = [&](const Tensor &matrix) {
      inputs[1] = matrix;
      return import();
    };
    return branchValues(
        factor->isGiven, [&] { return with(factor->given); }, [&] { return with(factor->stored); });
  }

  /// Null unless the node is a matrix product whose second factor is a default.
  const Default *defaultFactorOf(const NodeDefinition &node, llvm::ArrayRef<Value> inputs) const {
    if (defaults.empty() || (node.op != "MatMul" && node.op != "Gemm") || inputs.size() < 2 ||
        !inputs[1].exists())
      return nullptr;
    auto found = defaults.find(inputs[1].tensor().value());
    return found == defaults.end() ? nullptr : &found->second;
  }

  /// Outputs without a name at the end are as good as left out. Only Split has pieces for them.
  static size_t outputCountOf(const NodeDefinition &node) {
    size_t count = node.outputs.size();
    while (count > 1 && node.outputs[count - 1].empty() && node.op != "Split")
      --count;
    return count;
  }

  Attributes attributesOf(const NodeDefinition &node, const Scope &scope) {
    Attributes attributes = node.attributes;
    for (const auto &[name, graph] : node.graphs) {
      auto import = [this, graph, &scope](llvm::ArrayRef<Value> inputs, Decisions *decisions) {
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

  /// The graph gets either all its inputs, or those that have no initializer.
  static Scope bind(const Graph &graph, llvm::ArrayRef<Value> inputs, Scope scope) {
    llvm::SmallVector<llvm::StringRef> names;
    for (const Declaration &declared : graph.inputs)
      if (inputs.size() == graph.inputs.size() ||
          !graph.initializers.contains(declared.signature.name))
        names.push_back(declared.signature.name);
    if (inputs.size() != names.size())
      invalid("its graph takes {0} inputs, but gets {1}", names.size(), inputs.size());
    for (auto [name, value] : llvm::zip_equal(names, inputs))
      scope.values[name] = value;
    return scope;
  }

  const Model &model;
  Scope mainInputs;
  /// By their `value`.
  llvm::DenseMap<mlir::Value, Default> defaults;
  int depth = 0;
  int forks = 0;
  int64_t imported = 0;
  bool enforceDeclaredRanks = false;
};

} // namespace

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

static void addMain(const Model &model, const Ports &overridable, const FirstValues &firstValues,
                    const ImportOptions &options, Program &program) {
  FunctionBuilder function(program, "main", options.dimensions);
  for (const auto &[name, value] : firstValues)
    function.state().startFrom(name, value);
  Values outputs = GraphImporter(model, overridable, function).importMain();
  for (auto [declared, value] : llvm::zip_equal(model.graph.outputs, outputs))
    addOutput(declared, value, function);
  function.finish();
}

/// A model that compiles with constants is never refused for what a call might put in their place.
static void addOverridingMain(const Model &model, const FirstValues &firstValues,
                              const ImportOptions &options, Program &program) {
  std::string obstacle;
  auto warn = [&](const char *limit) {
    if (!obstacle.empty())
      options.warn(llvm::formatv("a call can override {0}, since otherwise: {1}", limit, obstacle));
  };
  const std::vector<Ports> attempts = overridablePorts(model);
  for (const Ports &ports : attempts) {
    try {
      addMain(model, ports, firstValues, options, program);
      return warn(ports.size() == attempts.front().size()
                      ? "an initializer only with a tensor of the same shape"
                      : "only the initializers that are floats, with tensors of the same shape");
    } catch (const CompileError &error) {
      obstacle = error.what();
    }
  }
  warn("no initializer");
}

static void compareOutputTypes(const Graph &graph, const FunctionSignature &compiled,
                               const ImportOptions &options) {
  for (auto [declared, actual] : llvm::zip_equal(graph.outputs, compiled.outputs))
    if (declared.hasType && declared.signature.dtype != actual.dtype)
      options.warn(llvm::formatv("output '{0}' is declared as {1}, but its node gives {2}",
                                 actual.name, nameOf(declared.signature.dtype),
                                 nameOf(actual.dtype)));
}

} // namespace pliant::onnx

llvm::json::Object pliant::importOnnx(ModelFiles &files, const ImportOptions &options,
                                      Program &program) {
  using namespace onnx;
  Model model = readModel(files);
  validate(model);
  if (options.offer)
    for (const NodeDefinition &node : model.graph.nodes)
      for (const std::string &name : node.outputs)
        if (!name.empty())
          options.offer(name, node.place());
  keep({options.kept.begin(), options.kept.end()}, model.graph);
  if (model.opset > kNewestOpset)
    options.warn(llvm::formatv("the model has opset {0}, and is read as opset {1}", model.opset,
                               kNewestOpset));
  for (const NodeDefinition &node : model.graph.nodes)
    if (node.op == ml::kZipMap)
      options.warn(node.place() + " gives a matrix with a column for each label, and not a map " +
                   "for each row, as if the model were exported with zipmap=False");

  const FirstValues firstValues = takeFirstValues(model, requestedTies(*program.module));
  addMain(model, {}, firstValues, options, program);
  compareOutputTypes(model.graph, program.signatures.back(), options);
  addOverridingMain(model, firstValues, options, program);
  return std::move(model.interface);
}
