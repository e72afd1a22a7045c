//===- RecurrentOps.cpp - RNN, GRU and LSTM -------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/Recurrent.h"
#include "compiler/import/onnx/OpTable.h"

namespace pliant::onnx {

using Activations = llvm::ArrayRef<Activation>;

namespace {

/// An attribute whose numbers go to the activations that need one, in order.
struct Parameters {
  double next(double fallback) { return used < values.size() ? values[used++] : fallback; }

  Floats values;
  size_t used = 0;
};

} // namespace

static Activation activationNamed(llvm::StringRef name, Parameters &alphas, Parameters &betas) {
  static const std::map<std::string, Scalar (*)(Scalar)> kPlain{{"relu", relu},
                                                                {"tanh", tanh},
                                                                {"sigmoid", sigmoid},
                                                                {"softsign", softsign},
                                                                {"softplus", softplus}};
  std::string key = name.lower();
  if (auto found = kPlain.find(key); found != kPlain.end())
    return found->second;
  if (key == "leakyrelu")
    return [alpha = alphas.next(0.01)](Scalar x) { return leakyRelu(x, alpha); };
  if (key == "thresholdedrelu")
    return [alpha = alphas.next(1)](Scalar x) { return thresholdedRelu(x, alpha); };
  if (key == "elu")
    return [alpha = alphas.next(1)](Scalar x) { return elu(x, alpha); };
  if (key == "affine")
    return [alpha = alphas.next(1), beta = betas.next(0)](Scalar x) { return alpha * x + beta; };
  if (key == "scaledtanh")
    return
        [alpha = alphas.next(1), beta = betas.next(1)](Scalar x) { return alpha * tanh(beta * x); };
  if (key == "hardsigmoid")
    return [alpha = alphas.next(0.2), beta = betas.next(0.5)](Scalar x) {
      return hardSigmoid(x, alpha, beta);
    };
  invalid("there is no activation '{0}'", name);
}

/// Those of all directions, end to end.
static std::vector<Activation> activationsOf(Node &node, const Strings &defaults,
                                             int64_t directions) {
  Strings names = node.attrOr("activations", defaults);
  if (names.size() == defaults.size() && directions == 2)
    llvm::append_range(names, Strings(names));
  // RNN's own default has two, even for one direction.
  if (names.size() < defaults.size() * directions ||
      names.size() > std::max<size_t>(defaults.size() * directions, 2))
    invalid("found {0} activations, but {1} are needed", names.size(),
            defaults.size() * directions);
  Parameters alphas{node.attrOr("activation_alpha", Floats())},
      betas{node.attrOr("activation_beta", Floats())};
  std::vector<Activation> all;
  for (const std::string &name : names)
    all.push_back(activationNamed(name, alphas, betas));
  return all;
}

static Activation clipped(Node &node, const Activation &activation) {
  if (!node.hasAttr("clip"))
    return activation;
  return [=, limit = node.attr<double>("clip")](Scalar x) {
    return activation(clamp(x, -limit, limit));
  };
}

namespace {

enum class Weights : uint8_t { Floats, Codes };

/// One of a node's directions.
struct Pass {
  /// This direction's part of an input. All but the weights are optional.
  Tensor part(size_t input, int64_t rank, int64_t axis = 0) const {
    if (input > 2 && !node.has(input))
      return {};
    Tensor x = node.input(input, Rank{rank});
    requireEqual(x.dim(axis), directions,
                 "input " + std::to_string(input) + " has {0} directions, but needs {1}");
    return pick(x, axis, number);
  }

  /// Codes are stored transposed.
  Tensor weights(size_t input) const {
    return encoding == Weights::Codes ? transpose(part(input, 3), {1, 0}) : part(input, 3);
  }
  /// The scale is input `first`, and the zero point the next.
  Quantization quantization(size_t first) const {
    if (encoding != Weights::Codes)
      return {};
    auto parameter = [&](size_t input) {
      return part(input, node.input(input).rank() > 1 ? 2 : 1);
    };
    return {parameter(first), parameter(first + 1)};
  }

  RecurrentLayer layer(int64_t gates, bool reverse) const {
    int64_t stateAxis = node.flag("layout") ? 1 : 0;
    RecurrentLayer layer{.input = moveAxis(node.input(0, Rank{3}), stateAxis, 0),
                         .inputWeights = weights(1),
                         .stateWeights = weights(2),
                         .initialState = part(5, 3, stateAxis),
                         .initialCell = part(6, 3, stateAxis),
                         .lengths = node.optionalInput(4),
                         .reverse = reverse,
                         .inputQuantization = quantization(8),
                         .stateQuantization = quantization(10)};
    Size hidden = layer.stateWeights.dim(1);
    if (node.hasAttr("hidden_size"))
      hidden = requireEqual(hidden, node.positive("hidden_size"),
                            "the weights have a hidden size of {0}, but 'hidden_size' is {1}");
    if (node.has(3)) {
      Size width = hidden * gates;
      Tensor biases = requireShape(part(3, 2), {2 * width}, "the bias");
      layer.inputBias = narrow(biases, 0, 0, width);
      layer.stateBias = narrow(biases, 0, width, width);
    }
    return layer;
  }

  Node &node;
  int64_t number, directions;
  Weights encoding;
};

} // namespace

/// As in ONNX Runtime, a sample without any step ends in zeros, and not in its initial state.
static Tensor lastOutput(const RecurrentLayer &layer, const Tensor &state) {
  if (!layer.initialState.exists() && !layer.initialCell.exists())
    return state;
  return generate(state.shape(), [&](const Index &i) {
    Size steps = layer.lengths.exists() ? layer.lengths.at({i[0]}).size() : layer.input.dim(0);
    return select(steps > 0, state.at(i), 0);
  });
}

static Tensors
recurrent(Node &node, Weights encoding, int64_t gates, const Strings &defaultActivations,
          llvm::function_ref<Recurrence(const Pass &, const RecurrentLayer &, Activations)> run) {
  using Reversals = llvm::SmallVector<bool, 2>;
  auto reversals = node.choice<Reversals>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  int64_t directions = std::ssize(reversals);
  std::vector<Activation> activations = activationsOf(node, defaultActivations, directions);

  Tensors outputs, states, cells;
  for (int64_t number = 0; number < directions; ++number) {
    Pass pass{node, number, directions, encoding};
    RecurrentLayer layer = pass.layer(gates, reversals[number]);
    Recurrence result =
        run(pass, layer, Activations(activations).drop_front(number * defaultActivations.size()));
    outputs.push_back(result.outputs);
    states.push_back(lastOutput(layer, result.state));
    if (result.cell.exists())
      cells.push_back(lastOutput(layer, result.cell));
  }
  Tensors results{stack(outputs, 1), stack(states, 0)};
  if (!cells.empty())
    results.push_back(stack(cells, 0));
  if (node.flag("layout"))
    for (Tensor &result : results)
      result = moveAxis(result, -2, 0);
  return results;
}

static Tensors rnn(Node &node) {
  return recurrent(node, Weights::Floats, 1, {"Tanh"},
                   [&](const Pass &, const RecurrentLayer &layer, Activations f) {
                     return simpleRnn(layer, clipped(node, f[0]));
                   });
}

static Tensors gru(Node &node) {
  return recurrent(node, Weights::Floats, 3, {"Sigmoid", "Tanh"},
                   [&](const Pass &, const RecurrentLayer &layer, Activations f) {
                     return gru(layer, {.resetAfterProduct = node.flag("linear_before_reset"),
                                        .gate = clipped(node, f[0]),
                                        .activation = clipped(node, f[1])});
                   });
}

/// As in ONNX Runtime, the cell itself is not clipped on its way to the output.
static Tensors lstm(Node &node, Weights encoding) {
  return recurrent(node, encoding, 4, {"Sigmoid", "Tanh", "Tanh"},
                   [&](const Pass &pass, const RecurrentLayer &layer, Activations f) {
                     return lstm(layer, {.peepholes = pass.part(7, 2),
                                         .coupled = node.flag("input_forget"),
                                         .gate = clipped(node, f[0]),
                                         .activation = clipped(node, f[1]),
                                         .cellActivation = f[2]});
                   });
}

Ops recurrentOps() {
  return {
      {"RNN", SinceOpset{7}, rnn},
      {"GRU", SinceOpset{7}, gru},
      {"LSTM", SinceOpset{7}, [](Node &node) { return lstm(node, Weights::Floats); }},
      {"com.microsoft.DynamicQuantizeLSTM", SinceOpset{0},
       [](Node &node) { return lstm(node, Weights::Codes); }},
  };
}

} // namespace pliant::onnx
