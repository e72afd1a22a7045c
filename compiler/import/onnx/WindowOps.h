//===- WindowOps.h - What the quantized convolutions share with Conv ------===//
#pragma once

#include "compiler/import/onnx/Node.h"

namespace pliant::onnx {

/// Convolves as the attributes of `node` say. The result has the dtype of `atLeastF32`.
Tensor convolveAs(Node &node, const Tensor &x, const Tensor &weights);

} // namespace pliant::onnx
