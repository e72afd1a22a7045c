//===- SequenceOps.cpp - Sequences and optionals --------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/import/onnx/OpTable.h"

namespace pliant::onnx {

static Sequence sequenceOf(Node &node) { return node.value(0).sequence(); }

static Sequence empty(Node &node) { return {node.dtype("dtype", DType::F32), {}}; }
static Sequence construct(Node &node) { return {node.input(0).dtype(), node.inputs()}; }
static Tensor length(Node &node) { return full({}, sequenceOf(node).length()); }

static Tensor itemAt(Node &node) {
  Size position = node.size(1);
  return sequenceOf(node).at(position, node.decideRank(sequenceOf(node).rankAt(position)));
}

static Sequence insert(Node &node) {
  Sequence sequence = sequenceOf(node);
  return node.has(2) ? sequence.insert(node.size(2), node.input(1)) : sequence.push(node.input(1));
}

static Sequence erase(Node &node) {
  return sequenceOf(node).erase(node.has(1) ? node.size(1) : -1);
}

static Tensor concatItems(Node &node) {
  int64_t axis = node.attr<int64_t>("axis");
  Sequence sequence = node.rankedSequence(0);
  return node.flag("new_axis") ? sequence.stack(axis) : sequence.concat(axis);
}

static Sequence splitToSequence(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = node.attr("axis", 0);
  if (!node.has(1) && !node.flag("keepdims", true))
    return unstack(x, axis);
  if (node.has(1) && node.input(1).rank() > 0)
    return splitToSequence(x, axis, requireIntegers(node.input(1), "the lengths"));

  Size given = node.has(1) ? node.size(1) : 1;
  check(given > 0, "a piece cannot have a size of {0}", {given});
  Size total = x.dim(axis), piece = max(min(given, kLargestSize), 1);
  Tensor lengths = generate({ceilDiv(total, piece)},
                            [&](const Index &i) { return min(piece, total - i[0] * piece); });
  return splitToSequence(x, axis, lengths);
}

static Value optional(Node &node) {
  if (node.has(0))
    return node.value(0).optional(true);
  const auto &type = node.attr<ValueSignature>("type");
  if (type.isSequence)
    return Value(Sequence(type.dtype, {})).optional(false);
  Shape shape;
  for (const Dimension &dimension : type.shape)
    shape.push_back(std::max<int64_t>(dimension.size, 0));
  return Value(zeros(shape, type.dtype)).optional(false);
}

static Tensor hasElement(Node &node) {
  return full({}, node.has(0) ? node.value(0).isPresent() : false);
}

static Value getElement(Node &node) {
  check(node.value(0).isPresent(), "the optional is empty");
  return node.value(0).unwrapped();
}

Ops sequenceOps() {
  return {
      {"SequenceEmpty", SinceOpset{11}, empty},
      {"SequenceConstruct", SinceOpset{11}, construct},
      {"SequenceLength", SinceOpset{11}, length},
      {"SequenceAt", SinceOpset{11}, itemAt},
      {"SequenceInsert", SinceOpset{11}, insert},
      {"SequenceErase", SinceOpset{11}, erase},
      {"ConcatFromSequence", SinceOpset{11}, concatItems},
      {"SplitToSequence", SinceOpset{11}, splitToSequence},
      {"Optional", SinceOpset{15}, optional},
      {"OptionalHasElement", SinceOpset{15}, hasElement},
      {"OptionalGetElement", SinceOpset{15}, getElement},
  };
}

} // namespace pliant::onnx
