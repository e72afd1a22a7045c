//===- Recurrent.h - Recurrent layers -------------------------------------===//
// One direction of one layer. The input's products for all steps are one
// contraction, and each step has one more, or two, on the state.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/Quantization.h"

namespace pliant {

using Activation = std::function<Scalar(Scalar)>;

struct RecurrentLayer {
  /// [step, batch, feature].
  Tensor input;
  /// [gate * hidden, feature] and [gate * hidden, hidden].
  Tensor inputWeights, stateWeights;
  /// [gate * hidden]. These and all that follow are optional.
  Tensor inputBias, stateBias;
  /// [batch, hidden]; zeros by default. Only an LSTM has a cell.
  Tensor initialState, initialCell;
  /// [batch]. Beyond its length, a sample's state stays and its outputs are 0.
  Tensor lengths;
  bool reverse = false;
  /// Not for a GRU. If these have scales, one or [gate * hidden], the weights are codes, and what
  /// they multiply is quantized to its range.
  Quantization inputQuantization = {}, stateQuantization = {};
};

struct Recurrence {
  /// [step, batch, hidden].
  Tensor outputs;
  Tensor state, cell;
};

Recurrence simpleRnn(const RecurrentLayer &layer, const Activation &activation);

struct GruOptions {
  /// Which part of the weights is whose. The default is ONNX's order; PyTorch's is 1, 0, 2.
  int update = 0, reset = 1, candidate = 2;
  /// Resets the state's product and not the state, as PyTorch does.
  bool resetAfterProduct = false;
  /// By default sigmoid and tanh.
  Activation gate = {}, activation = {};
};
Recurrence gru(const RecurrentLayer &layer, const GruOptions &options);

struct LstmOptions {
  /// The default is ONNX's order; PyTorch's is 0, 3, 1, 2.
  int input = 0, output = 1, forget = 2, candidate = 3;
  /// Optional, [3 * hidden]: the cell's weights in the input, output and forget gates.
  Tensor peepholes = {};
  /// The forget gate is 1 less the input gate.
  bool coupled = false;
  /// By default sigmoid, tanh and tanh.
  Activation gate = {}, activation = {}, cellActivation = {};
};
Recurrence lstm(const RecurrentLayer &layer, const LstmOptions &options);

} // namespace pliant
