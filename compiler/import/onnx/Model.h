//===- Model.h - What an .onnx file holds ---------------------------------===//
#pragma once

#include "compiler/import/ModelFiles.h"
#include "compiler/import/onnx/Node.h"

#include "llvm/Support/JSON.h"

#include <set>

namespace pliant::onnx {

struct Graph;

struct NodeDefinition {
  /// How a message names it.
  std::string place() const {
    if (name.empty() && !outputs.empty())
      return "the node that computes '" + outputs.front() + "' (" + op + ")";
    return "node '" + name + "' (" + op + ")";
  }
  Strings attributeNames() const {
    Strings names;
    llvm::append_range(names, llvm::make_first_range(attributes));
    llvm::append_range(names, llvm::make_first_range(graphs));
    llvm::append_range(names, llvm::make_first_range(references));
    return names;
  }

  std::string name;
  /// An op of another domain than the default is spelled "domain.Op", and an overload of a
  /// function "domain.Op:overload".
  std::string op;
  /// An empty name stands for an operand that was left out.
  Strings inputs, outputs;
  Attributes attributes;
  std::map<std::string, std::shared_ptr<const Graph>> graphs;
  /// Inside a function: the attributes that take their value from one of the caller's.
  std::map<std::string, std::string> references;
  /// What is wrong with its attributes, if anything. It is reported after all unsupported ops.
  std::string defect;
  /// Whether it is a Div whose 0 / 0 is 0: see `markSlopes`.
  bool isSlope = false;
};

/// An input or an output, as the file declares it.
struct Declaration {
  ValueSignature signature;
  bool hasType = false;
  bool hasRank = false;
};

struct Graph {
  std::vector<Declaration> inputs, outputs;
  std::map<std::string, Constant> initializers;
  std::vector<NodeDefinition> nodes;
};

struct Function {
  Graph body;
  /// Only its attributes are set.
  NodeDefinition defaults;
  /// The attributes that it declares or refers to.
  std::set<std::string> parameters;
  int64_t opset;
};

struct Model {
  Graph graph;
  /// Of the default domain.
  int64_t opset = 0;
  /// Whether an initializer that is also an input is a default. Before IR version 4, all had to be
  /// listed as inputs, and so that meant nothing.
  bool hasDefaults = false;
  /// By the `op` of their callers.
  std::map<std::string, Function> functions;
  /// If there are any, the values of these types were not read, and the model cannot be imported.
  std::set<std::string> unsupportedTypes;
  /// See `interfaceOf`.
  llvm::json::Object interface;
};

/// How deeply graphs and function calls may nest.
inline constexpr int kDeepestNesting = 64;
/// Functions that call others, and loops that are built again, make a small file into many nodes.
inline constexpr int64_t kMostNodes = 2'000'000;

[[noreturn]] inline void nestedTooDeeply() {
  unsupported("graphs and function calls are nested more than {0} deep", kDeepestNesting);
}
[[noreturn]] inline void tooManyNodes() {
  unsupported("with its functions inlined, the model has more than {0} nodes", kMostNodes);
}

/// Weights point into the files.
Model readModel(ModelFiles &files);

/// Refuses what can be refused without importing a node: a model that is past a limit, that needs
/// what Pliant lacks, or that has two meanings. Takes time in proportion to the file.
void validate(const Model &model);
/// Marks each Div that is part of a written-out atan2.
void markSlopes(Graph &graph);

} // namespace pliant::onnx
