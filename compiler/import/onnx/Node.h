//===- Node.h - One use of an ONNX operator, as its import sees it --------===//
// Nothing here depends on the file format, so any source of ONNX operators can
// feed the op table.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/SharedConstant.h"
#include "compiler/import/onnx/Values.h"

#include <set>
#include <variant>

namespace pliant::onnx {

/// The dtype of a `TensorProto.DataType`, if Pliant has it.
std::optional<DType> dtypeWithCode(int64_t code);

using Constant = SharedConstant;

/// The answers that an import has been given so far; see `Node::decide`.
struct Decisions {
  bool decide(Scalar condition);
  bool hasAnswer() const { return used < answers.size(); }

  llvm::SmallVector<bool> answers;
  size_t used = 0;
};

/// Thrown when the answers run out. Whoever walks the graph then builds a branch on `condition`,
/// and imports the node and all that follows on each side, with one more answer.
struct Undecided : std::exception {
  explicit Undecided(Scalar condition) : condition(condition) {}

  Scalar condition;
};

struct Subgraph {
  /// Imports the graph at the current place. `decisions` is null if the graph has a region to
  /// itself, and otherwise belongs to the node in whose place it stands.
  std::function<Values(llvm::ArrayRef<Value> inputs, Decisions *decisions)> import;
  size_t outputCount;
};

using Floats = llvm::SmallVector<double, 4>;
using Strings = std::vector<std::string>;
using Attribute = std::variant<int64_t, double, std::string, Axes, Floats, Strings, Constant,
                               ValueSignature, Subgraph>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct MinRank {
  int64_t rank;
};
struct Rank {
  int64_t rank;
};

class Node {
public:
  Node(int64_t opset, Values inputs, Attributes attributes, size_t outputCount,
       Decisions &decisions)
      : version(opset), operands(std::move(inputs)), attributes(std::move(attributes)),
        results(outputCount), decisions(decisions) {}

  int64_t opset() const { return version; }
  size_t outputCount() const { return results; }

  llvm::ArrayRef<Value> values() const { return operands; }
  bool has(size_t index) const { return index < operands.size() && operands[index].exists(); }
  /// These are errors if the input was left out.
  const Value &value(size_t index) const;
  Tensor input(size_t index) const { return value(index).tensor(); }
  Tensor input(size_t index, Rank rank) const;
  Tensor input(size_t index, MinRank rank) const;
  /// A sequence whose items share a known rank, if need be by a decision.
  Sequence rankedSequence(size_t index);
  /// An integer input with one element.
  Size size(size_t index) const;
  /// An integer input with one element, which must not be negative.
  Size count(size_t index) const;
  /// At least one.
  Tensors inputs() const;
  Tensor optionalInput(size_t index) const { return has(index) ? input(index) : Tensor(); }
  /// A list of integers that was an attribute in early opsets, and is an input in later ones.
  std::optional<Sizes> list(llvm::StringRef attribute, size_t index) const;

  bool hasAttr(llvm::StringRef name) const { return attributes.contains(name); }
  template <typename T>
  bool holds(llvm::StringRef name) const {
    return hasAttr(name) && std::holds_alternative<T>(attributes.find(name)->second);
  }
  /// An error if the attribute is missing or of another type.
  template <typename T>
  const T &attr(llvm::StringRef name) const {
    const T *typed = std::get_if<T>(&attribute(name));
    if (!typed)
      invalid("attribute '{0}' has the wrong type", name);
    return *typed;
  }
  template <typename T>
  T attrOr(llvm::StringRef name, const T &fallback) const {
    return hasAttr(name) ? attr<T>(name) : fallback;
  }
  int64_t attr(llvm::StringRef name, int fallback) const { return attrOr<int64_t>(name, fallback); }
  double attr(llvm::StringRef name, double fallback) const { return attrOr(name, fallback); }
  bool flag(llvm::StringRef name, bool fallback = false) const {
    return attrOr<int64_t>(name, fallback) != 0;
  }
  /// Checks that an integer is at least 1, and small enough to multiply.
  int64_t positive(llvm::StringRef name, std::optional<int64_t> fallback = std::nullopt) const;
  /// Checks that there are `count` integers, each at least `least`.
  Axes ints(llvm::StringRef name, size_t count, int64_t fallback, int64_t least) const;
  /// An attribute that holds a `TensorProto.DataType`.
  DType dtype(llvm::StringRef name, std::optional<DType> fallback = std::nullopt) const;

  /// The meaning of a string attribute. The first option is the default.
  template <typename T>
  T choice(llvm::StringRef name,
           std::initializer_list<std::pair<llvm::StringRef, T>> options) const {
    auto spellings = llvm::to_vector(llvm::make_first_range(options));
    return options.begin()[chosenAmong(name, spellings)].second;
  }

  /// Whether `condition` holds, for an op whose result's rank depends on it. If only the run will
  /// tell, this node and the rest of its graph are compiled once for each answer.
  bool decide(Scalar condition) { return decisions.decide(condition); }
  /// The same for a rank itself, which may be up to 6.
  int64_t decideRank(const Size &rank);
  /// Whether `decide` has an answer waiting, from an earlier attempt at this node.
  bool hasDecided() const { return decisions.hasAnswer(); }
  /// Imports a graph attribute in this node's place, outside any region.
  Values inlineGraph(llvm::StringRef name) { return attr<Subgraph>(name).import({}, &decisions); }
  /// Imports a graph attribute as the whole of a region.
  Values importGraph(llvm::StringRef name, llvm::ArrayRef<Value> inputs = {}) const {
    return attr<Subgraph>(name).import(inputs, nullptr);
  }

  /// Whether the op's import has looked at the value of an attribute, or of an input.
  bool hasRead(llvm::StringRef name) const { return attributesRead.contains(name); }
  bool hasRead(size_t index) const { return inputsRead.contains(index); }

private:
  const Attribute &attribute(llvm::StringRef name) const;
  size_t chosenAmong(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> spellings) const;

  int64_t version;
  Values operands;
  Attributes attributes;
  size_t results;
  Decisions &decisions;
  mutable std::set<std::string, std::less<>> attributesRead;
  mutable std::set<size_t> inputsRead;
};

} // namespace pliant::onnx
