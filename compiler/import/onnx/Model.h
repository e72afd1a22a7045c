//===- Model.h - What an .onnx file holds ---------------------------------===//
#pragma once

#include "compiler/import/onnx/Node.h"

#include <set>

namespace pliant::onnx {

struct Graph;

struct NodeDefinition {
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
};

/// An input or an output, as the file declares it.
struct Declaration {
  ValueSignature signature;
  bool hasType = false;
  bool hasRank = false;
};

struct Graph {
  std::vector<Declaration> inputs, outputs;
  std::vector<std::pair<std::string, Constant>> initializers;
  std::vector<NodeDefinition> nodes;
};

struct Function {
  Graph body;
  /// Only its attributes are set.
  NodeDefinition defaults;
  int64_t opset;
};

struct Model {
  Graph graph;
  /// Of the default domain.
  int64_t opset = 0;
  /// By the `op` of their callers.
  std::map<std::string, Function> functions;
  /// If there are any, the values of these types were not read, and the model cannot be imported.
  std::set<std::string> unsupportedTypes;
};

/// How deeply graphs and function calls may nest.
inline constexpr int kDeepestNesting = 64;

/// `file` holds the contents of `path`. Weights point into it, or into mapped files beside it.
Model readModel(const std::string &path, const Bytes &file);

} // namespace pliant::onnx
