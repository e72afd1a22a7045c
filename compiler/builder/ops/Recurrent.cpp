//===- Recurrent.cpp - Recurrent layers -----------------------------------===//
#include "compiler/builder/ops/Recurrent.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/QuantizedProducts.h"

namespace pliant {

namespace {

/// What the three kinds of layer share. Gates and states are [batch, ...], and at least f32.
class Cell {
public:
  Cell(const RecurrentLayer &layer, int64_t gates)
      : layer(layer), steps(requireRank(layer.input, 3, "the input").dim(0)),
        batch(layer.input.dim(1)),
        hidden(requireRank(layer.stateWeights, 2, "the state's weights").dim(1)),
        width(hidden * gates), dtype(atLeastF32(requireFloats(layer.input, "the input").dtype())),
        stateWeights(requireShape(layer.stateWeights, {width, hidden}, "the state's weights")),
        stateBias(orZeros(layer.stateBias, {width}, "the state's bias")) {}

  Tensor orZeros(const Tensor &x, const Shape &shape, const std::string &what) const {
    return x.exists() ? cast(requireShape(x, shape, what), dtype) : zeros(shape, dtype);
  }
  Tensor initial(const Tensor &x) const { return orZeros(x, {batch, hidden}, "the initial state"); }

  /// One gate's part of the last axis.
  Tensor gate(const Tensor &x, int number) const { return narrow(x, -1, hidden * number, hidden); }

  /// The state's share in all gates, or in one.
  Tensor fromState(const Tensor &state) const {
    return times(state, stateWeights, layer.stateQuantization) + stateBias;
  }
  Tensor fromState(const Tensor &state, int number) const {
    Tensor weights = narrow(stateWeights, 0, hidden * number, hidden);
    return contract(state, weights, {{1}, {1}}, {}, dtype) + gate(stateBias, number);
  }

  /// `step` gets the input's share in all gates and the states, the first of which is the output.
  Recurrence run(const Tensors &start,
                 llvm::function_ref<Tensors(const Tensor &, const Tensors &)> step) const {
    Tensor weights =
        requireShape(layer.inputWeights, {width, layer.input.dim(2)}, "the input's weights");
    Tensor shares = times(layer.input, weights, layer.inputQuantization);
    // Each step has to go over its share anyway, so adding the bias there saves a pass.
    Tensor bias = orZeros(layer.inputBias, {width}, "the input's bias");
    Tensor lengths = checkedLengths();
    Tensors last =
        iterate(steps, start, {start.front()}, [&](const Size &trip, const Tensors &states) {
          Size time = layer.reverse ? steps - 1 - trip : trip;
          Tensors next = step(pick(shares, 0, time) + bias, states);
          Tensor output = next.front();
          if (lengths.exists()) {
            Tensor active = lengths > Scalar(time);
            output = select(active, output, 0);
            for (auto [state, before] : llvm::zip_equal(next, states))
              state = select(active, state, before);
          }
          next.push_back(output);
          return next;
        });
    for (Tensor &result : last)
      result = castLike(result, layer.input);
    Tensor outputs = last.pop_back_val();
    return {layer.reverse ? reverse(outputs, {0}) : outputs, last[0],
            last.size() > 1 ? last[1] : Tensor()};
  }

  const RecurrentLayer &layer;
  Size steps, batch, hidden, width;

private:
  Tensor times(const Tensor &x, const Tensor &weights, const Quantization &quantization) const {
    if (!quantization.scale.exists())
      return contract(x, weights, {{-1}, {1}}, {}, dtype);
    return scaledProduct(quantizeToRange(x), {transpose(weights, {1, 0}), quantization});
  }

  /// As [batch, 1].
  Tensor checkedLengths() const {
    if (!layer.lengths.exists())
      return {};
    Tensor lengths = requireShape(layer.lengths, {batch}, "the lengths");
    return generate({batch, 1}, [&](const Index &i) {
      Size length = lengths.at({i[0]}).size();
      check(inBounds(length, steps + 1), "a length of {0} does not fit in {1} steps",
            {length, steps});
      return length;
    });
  }

  DType dtype;
  Tensor stateWeights, stateBias;
};

} // namespace

static Tensor gated(const Activation &activation, const Tensor &x) {
  return activation ? map(activation, x) : sigmoid(x);
}

static Tensor activated(const Activation &activation, const Tensor &x) {
  return activation ? map(activation, x) : tanh(x);
}

Recurrence simpleRnn(const RecurrentLayer &layer, const Activation &activation) {
  Cell cell(layer, 1);
  return cell.run({cell.initial(layer.initialState)},
                  [&](const Tensor &input, const Tensors &state) {
                    return Tensors{activated(activation, input + cell.fromState(state[0]))};
                  });
}

Recurrence gru(const RecurrentLayer &layer, const GruOptions &options) {
  Cell cell(layer, 3);
  return cell.run({cell.initial(layer.initialState)}, [&](const Tensor &input,
                                                          const Tensors &states) {
    const Tensor &state = states[0];
    Tensor shares = options.resetAfterProduct ? cell.fromState(state) : Tensor();
    auto share = [&](int number) {
      return shares.exists() ? cell.gate(shares, number) : cell.fromState(state, number);
    };
    auto gate = [&](int number) {
      return gated(options.gate, cell.gate(input, number) + share(number));
    };
    Tensor update = gate(options.update), reset = gate(options.reset);
    Tensor memory = options.resetAfterProduct ? reset * share(options.candidate)
                                              : cell.fromState(reset * state, options.candidate);
    Tensor candidate = activated(options.activation, cell.gate(input, options.candidate) + memory);
    Tensor fresh = (1 - update) * candidate;
    return Tensors{fresh + update * state};
  });
}

Recurrence lstm(const RecurrentLayer &layer, const LstmOptions &options) {
  enum Peephole : uint8_t { Input, Output, Forget };
  Cell cell(layer, 4);
  Tensor peepholes = cell.orZeros(options.peepholes, {cell.hidden * 3}, "the peepholes");
  Tensors start{cell.initial(layer.initialState), cell.initial(layer.initialCell)};
  return cell.run(start, [&](const Tensor &input, const Tensors &states) {
    Tensor sums = input + cell.fromState(states[0]);
    auto gate = [&](int number, Peephole peephole, const Tensor &memory) {
      Tensor x = cell.gate(sums, number);
      return gated(options.gate,
                   options.peepholes.exists() ? x + cell.gate(peepholes, peephole) * memory : x);
    };
    Tensor admitted = gate(options.input, Input, states[1]);
    Tensor kept =
        (options.coupled ? 1 - admitted : gate(options.forget, Forget, states[1])) * states[1];
    Tensor memory =
        kept + admitted * activated(options.activation, cell.gate(sums, options.candidate));
    Tensor shown = gate(options.output, Output, memory);
    return Tensors{shown * activated(options.cellActivation, memory), memory};
  });
}

} // namespace pliant
