//===- RaggedMask.cpp - A `ragged_dot`, as JAX spells it out for a CPU ----===//
#include "compiler/import/stablehlo/RaggedMask.h"

#include "compiler/builder/core/Known.h"

namespace pliant::text::hlo {

using mlir::Value;

namespace {

/// Each question may be put of a null value, and is then answered with no.
class Matcher {
public:
  explicit Matcher(Walker &walker) : walker(walker) {}

  /// The op that makes `value`, if it is `name` or the dynamic form of that.
  std::optional<Node> madeBy(Value value, llvm::StringRef name) const {
    mlir::Operation *op = value ? value.getDefiningOp() : nullptr;
    llvm::StringRef own = op ? op->getName().getStringRef() : "";
    const bool matches = own.consume_front("stablehlo.") &&
                         (own == name || (own.consume_front("dynamic_") && own == name));
    return matches ? std::optional(Node(op, walker)) : std::nullopt;
  }

  /// What `value` is a broadcast of, onto these `axes`.
  Value broadcastOnto(Value value, const Axes &axes) const {
    const std::optional<Node> node = madeBy(value, "broadcast_in_dim");
    return node && node->integers("broadcast_dimensions") == axes ? node->operand(0) : Value();
  }

  /// What the vector `value` is the start of.
  Value prefixOf(Value value) const {
    const std::optional<Node> node = madeBy(value, "slice");
    const bool isPrefix =
        node && node->integers("start_indices") == Axes{0} && node->integers("strides") == Axes{1};
    return isPrefix ? node->operand(0) : Value();
  }

  bool isZeros(Value value) const {
    if (const Value whole = prefixOf(value))
      return isZeros(whole);
    if (const Value number = broadcastOnto(value, {}))
      value = number;
    const Tensors parts = walker.partsOf(value);
    const std::optional<Scalar> element =
        parts.size() == 1 && parts[0].count() == 1 ? knownElement(parts[0], 0) : std::nullopt;
    return element && (element->knownInteger() == 0 || element->knownFloat() == 0.0);
  }

  /// Both sides of `value`, if it compares them in `direction`.
  std::pair<Value, Value> sidesOf(Value value, llvm::StringRef direction) const {
    const std::optional<Node> node = madeBy(value, "compare");
    if (!node || node->word("comparison_direction") != direction)
      return {};
    return {node->operand(0), node->operand(1)};
  }

  /// Whether each of `starts` is the one of `ends` before it, and the first 0.
  bool areStartsFor(Value starts, Value ends) const {
    const std::optional<Node> node = madeBy(starts, "concatenate");
    return node && ends && node->operandCount() == 2 && node->array(0).dim(0) == 1 &&
           isZeros(node->operand(0)) && prefixOf(node->operand(1)) == ends &&
           node->array(1).dim(0) + 1 == walker.arrayOf(ends).dim(0);
  }

private:
  Walker &walker;
};

} // namespace

std::optional<Groups> groupsMasking(Value value, Walker &walker) {
  const Matcher match(walker);
  const std::optional<Node> choice = match.madeBy(value, "select");
  const std::optional<Node> both = choice ? match.madeBy(choice->operand(0), "and") : std::nullopt;
  if (!both || !match.isZeros(choice->operand(2)))
    return std::nullopt;
  const auto [starts, position] = match.sidesOf(both->operand(0), "LE");
  const auto [samePosition, spreadEnds] = match.sidesOf(both->operand(1), "LT");
  const Value ends = match.broadcastOnto(spreadEnds, {0});
  const std::optional<Node> positions = match.madeBy(position, "iota");
  const std::optional<Node> copies = match.madeBy(choice->operand(1), "broadcast_in_dim");
  if (!positions || position != samePosition || !copies ||
      llvm::is_contained(copies->integers("broadcast_dimensions"), 0) ||
      !match.areStartsFor(match.broadcastOnto(starts, {0}), ends))
    return std::nullopt;
  const int64_t axis = positions->integer("iota_dimension");
  const Tensor bounds = walker.partsOf(ends).front();
  // A narrower position could wrap around.
  const bool isWide = bounds.dtype() == DType::I32 || bounds.dtype() == DType::I64;
  const bool hasEach = bounds.dim(0) == choice->array(1).dim(0) && bounds.dim(0).constant() > 0;
  return axis > 0 && isWide && hasEach ? std::optional(Groups{axis - 1, bounds}) : std::nullopt;
}

} // namespace pliant::text::hlo
