//===- ControlOps.cpp - If, Loop, Scan and SequenceMap --------------------===//
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Nesting.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/onnx/OpTable.h"

namespace pliant::onnx {

using ValuesRef = llvm::ArrayRef<Value>;

static Scalar truthOf(const Value &value) {
  Tensor condition = value.tensor();
  if (condition.dtype() != DType::Bool)
    invalid("a condition must be a bool, but is {0}", condition.str());
  return condition.item();
}

static Values conditional(Node &node) {
  Scalar condition = truthOf(node.value(0));
  auto inlineChosen = [&] {
    return node.inlineGraph(node.decide(condition) ? "then_branch" : "else_branch");
  };
  if (condition.knownInteger() || node.hasDecided())
    return inlineChosen();
  try {
    return branchValues(
        condition, [&] { return node.importGraph("then_branch"); },
        [&] { return node.importGraph("else_branch"); });
  } catch (const RanksDiffer &) {
    return inlineChosen();
  }
}

namespace {

/// Collects one tensor from each trip, along a new first axis. Most often its shape is the same
/// whatever happens inside the loop, and one tensor grows. If not, a sequence does.
class ScanOutput {
public:
  /// `item` is from a dry run, whose own symbols are younger than `boundary`.
  ScanOutput(const Tensor &item, const Atom &boundary) : dtype(item.dtype()) {
    for (const Size &size : item.shape()) {
      bool isLocal = size.anyAtom([&](const Atom &symbol) { return symbol.id > boundary.id; });
      emptyShape.push_back(isLocal ? 0 : max(size, 0));
      varies |= isLocal;
    }
  }

  Value start() const { return varies ? Value(Sequence(dtype, {})) : empty(); }

  Value add(const Value &collected, const Tensor &item) const {
    if (varies)
      return collected.sequence().push(item);
    Tensor checked = requireShape(item, after(emptyShape, 1), "a scan output");
    return append(collected.tensor(), unsqueeze(checked, {0}));
  }

  Tensor finish(const Value &collected) const {
    if (!varies)
      return collected.tensor();
    Sequence items = collected.sequence();
    auto stacked = [&] { return Tensors{items.stack(0)}; };
    return branch(items.length() > 0, stacked, [&] { return Tensors{empty()}; }).front();
  }

  /// A tensor of which no more is known than of what `finish` gives.
  Tensor standIn() const {
    Shape shape = emptyShape;
    for (Size &size : llvm::MutableArrayRef(shape).take_front(varies ? shape.size() : 1))
      size = opaque(Size(0));
    return zeros(shape, dtype);
  }

private:
  Tensor empty() const { return zeros(emptyShape, dtype); }

  DType dtype;
  Shape emptyShape{0};
  bool varies = false;
};

} // namespace

/// `body` returns the carried values and then `outputCount` tensors to be stacked.
static Values scanningLoop(ValuesRef carried, size_t outputCount, TripTest test, TripBody body) {
  size_t count = carried.size();
  std::vector<ScanOutput> outputs;
  auto findOutputs = [&] {
    const Atom &boundary = *opaque(Size(0)).atom();
    return loopValues(Values(carried), test, [&](const Size &trip, const Values &state) {
      Values results = body(trip, state);
      outputs.clear();
      for (const Value &item : llvm::drop_begin(results, count))
        outputs.emplace_back(item.tensor(), boundary);
      results.truncate(count);
      return results;
    });
  };
  // A dry run within each dry run would double the work at every level of nesting.
  if (inDryRun()) {
    Values last = findOutputs();
    for (const ScanOutput &output : outputs)
      last.push_back(output.standIn());
    return last;
  }
  if (outputCount > 0)
    dryRun(findOutputs);

  Values initial(carried);
  for (const ScanOutput &output : outputs)
    initial.push_back(output.start());
  auto testCarried = [&](const Size &trip, ValuesRef state) {
    return test(trip, Values(state.take_front(count)));
  };
  auto collect = [&](const Size &trip, ValuesRef state) {
    Values results = body(trip, Values(state.take_front(count)));
    for (auto [index, output] : llvm::enumerate(outputs))
      results[count + index] = output.add(state[count + index], results[count + index].tensor());
    return results;
  };
  Values last = loopValues(initial, testCarried, collect);
  for (auto [index, output] : llvm::enumerate(outputs))
    last[count + index] = output.finish(last[count + index]);
  return last;
}

static size_t scanOutputCount(Node &node, size_t carriedCount) {
  size_t total = node.attr<Subgraph>("body").outputCount;
  if (total < carriedCount)
    invalid("the body has {0} outputs, but needs at least {1}", total, carriedCount);
  return total - carriedCount;
}

static Values loop(Node &node) {
  std::optional<Size> limit = node.has(0) ? std::optional(node.size(0)) : std::nullopt;
  // The condition is carried like the other values. The specification ignores the body's if the
  // node has none, but ONNX's own evaluator and ONNX Runtime heed it.
  Values carried{full({}, node.has(1) ? truthOf(node.value(1)) : true)};
  for (size_t index = 2; index < node.values().size(); ++index)
    carried.push_back(node.value(index));

  auto test = [&](const Size &trip, ValuesRef state) {
    Scalar wanted = truthOf(state[0]);
    return limit ? wanted & (trip < *limit) : wanted;
  };
  auto body = [&](const Size &trip, ValuesRef state) {
    Values inputs{full({}, trip)};
    llvm::append_range(inputs, state);
    Values results = node.importGraph("body", inputs);
    results[0] = full({}, truthOf(results[0]));
    return results;
  };
  Values results = scanningLoop(carried, scanOutputCount(node, carried.size()), test, body);
  return Values(llvm::drop_begin(results));
}

/// Runs the body once for each slice along axis 0 of `scanned`.
static Values scanSlices(Node &node, ValuesRef states, const Tensors &scanned) {
  Size length = scanned.front().dim(0);
  for (const Tensor &x : scanned)
    length = requireEqual(length, x.dim(0), "the scanned inputs have lengths {0} and {1}");
  Values results = scanningLoop(
      states, scanOutputCount(node, states.size()),
      [&](const Size &trip, ValuesRef) { return trip < length; },
      [&](const Size &trip, ValuesRef state) {
        Values inputs(state);
        for (const Tensor &x : scanned)
          inputs.push_back(pick(x, 0, trip));
        return node.importGraph("body", inputs);
      });
  for (Value &output : llvm::drop_begin(results, states.size()))
    output = requireShape(output.tensor(), replaced(output.tensor().shape(), 0, length), "a scan");
  return results;
}

static size_t scannedCount(Node &node, size_t available) {
  int64_t count = node.attr<int64_t>("num_scan_inputs");
  if (count < 1 || std::cmp_greater(count, available))
    invalid("cannot scan {0} of {1} inputs", count, available);
  return count;
}

static Tensor reversedIf(bool backward, const Tensor &x) { return backward ? reverse(x, {0}) : x; }

/// In opset 8, every operand has a batch axis, and each sample has a length of its own.
static Values scanBatches(Node &node) {
  Size batch = node.input(1, MinRank{1}).dim(0);
  ValuesRef operands = node.values().drop_front();
  size_t inputCount = scannedCount(node, operands.size());
  size_t stateCount = operands.size() - inputCount;
  Axes directions = node.ints("directions", inputCount, 0, 0);
  Size longest = node.input(1 + stateCount, MinRank{2}).dim(1);

  auto scanSample = [&](const Size &sample, ValuesRef) {
    auto ofSample = [&](size_t input) {
      Tensor x = node.input(input);
      requireEqual(batch, x.dim(0), "the inputs have batch sizes {0} and {1}");
      return pick(x, 0, sample);
    };
    Size length = node.has(0) ? cast(ofSample(0).item(), DType::I64).size() : longest;
    check(inBounds(length, longest + 1), "a length of {0} does not fit in {1}", {length, longest});
    Values states;
    Tensors scanned;
    for (size_t index = 0; index < stateCount; ++index)
      states.push_back(ofSample(1 + index));
    for (auto [index, backward] : llvm::enumerate(directions))
      scanned.push_back(
          reversedIf(backward, slice(ofSample(1 + stateCount + index), 0, 0, length)));

    Values results = scanSlices(node, states, scanned);
    for (Value &output : llvm::drop_begin(results, stateCount)) {
      Tensor items = output.tensor();
      output = generate(replaced(items.shape(), 0, longest),
                        [&](const Index &i) { return items.atIf(i[0] < items.dim(0), i); });
    }
    return results;
  };
  return scanningLoop(
      {}, scanOutputCount(node, 0), [&](const Size &sample, ValuesRef) { return sample < batch; },
      scanSample);
}

static Values scan(Node &node) {
  if (node.opset() < 9)
    return scanBatches(node);
  size_t inputCount = scannedCount(node, node.values().size());
  size_t stateCount = node.values().size() - inputCount;
  size_t outputCount = scanOutputCount(node, stateCount);
  Axes inputAxes = node.ints("scan_input_axes", inputCount, 0, -kLargestRank);
  Axes inputDirections = node.ints("scan_input_directions", inputCount, 0, 0);
  Axes outputAxes = node.ints("scan_output_axes", outputCount, 0, -kLargestRank);
  Axes outputDirections = node.ints("scan_output_directions", outputCount, 0, 0);

  Tensors scanned;
  for (auto [index, axis, backward] : llvm::enumerate(inputAxes, inputDirections))
    scanned.push_back(reversedIf(backward, moveAxis(node.input(stateCount + index), axis, 0)));
  Values results = scanSlices(node, node.values().take_front(stateCount), scanned);
  for (auto [output, axis, backward] :
       llvm::zip(llvm::drop_begin(results, stateCount), outputAxes, outputDirections))
    output = moveAxis(reversedIf(backward, output.tensor()), 0, axis);
  return results;
}

static Values sequenceMap(Node &node) {
  Size length = node.value(0).sequence().length();
  Values operands(node.values());
  for (auto [index, input] : llvm::enumerate(operands))
    if (input.isSequence()) {
      input = node.rankedSequence(index);
      requireEqual(length, input.sequence().length(), "the sequences have {0} and {1} items");
    }
  auto mapItem = [&](const Size &position) {
    Values inputs;
    for (const Value &input : operands)
      inputs.push_back(input.isSequence() ? input.sequence().at(position) : input);
    return node.importGraph("body", inputs);
  };

  Values initial;
  dryRun([&] {
    for (const Value &item : mapItem(opaque(Size(0))))
      initial.push_back(Sequence(item.tensor().dtype(), {}));
  });
  auto collect = [&](const Size &position, ValuesRef state) {
    Values next;
    for (auto [collected, item] : llvm::zip(state, mapItem(position)))
      next.push_back(collected.sequence().push(item.tensor()));
    return next;
  };
  auto remains = [&](const Size &position, ValuesRef) { return position < length; };
  return loopValues(initial, remains, collect);
}

Ops controlOps() {
  return {
      {"If", SinceOpset{1}, conditional},
      {"Loop", SinceOpset{1}, loop},
      {"Scan", SinceOpset{8}, scan},
      {"SequenceMap", SinceOpset{17}, sequenceMap},
  };
}

} // namespace pliant::onnx
