//===- QuantizationOps.cpp - Quantization, and quantized products ---------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Quantization.h"
#include "compiler/import/onnx/OpTable.h"
#include "compiler/import/onnx/WindowOps.h"

namespace pliant::onnx {

static Quantization quantizationOf(Node &node) {
  auto spread = [&](size_t input) {
    return spreadParameter(node.input(input), node.input(0), node.attr("axis", 1),
                           node.attr("block_size", 0));
  };
  return {spread(1), node.has(2) ? spread(2) : Tensor()};
}

static Tensor quantizeLinear(Node &node) {
  Quantization quantization = quantizationOf(node);
  DType given = quantization.scale.dtype();
  DType precision = !isFloat(given) ? DType::F64 : bitWidth(given) < 16 ? DType::F32 : given;
  quantization.scale = cast(quantization.scale, node.dtype("precision", precision));
  DType dtype = node.dtype("output_dtype", node.has(2) ? node.input(2).dtype() : DType::U8);
  return quantize(node.input(0), quantization, dtype, node.flag("saturate", true));
}

static Tensor dequantizeLinear(Node &node) {
  return dequantize(node.input(0), quantizationOf(node),
                    node.dtype("output_dtype", node.input(1).dtype()));
}

static Tensors dynamicQuantizeLinear(Node &node) {
  auto [codes, quantization] = quantizeToRange(requireFloats(node.input(0), "the input"));
  return {codes, quantization.scale, quantization.zero};
}

/// Shapes a scale or a zero point for one operand of a product.
using Spread = Tensor (*)(const Tensor &parameter, const Tensor &x);

static Tensor perTensor(const Tensor &parameter, const Tensor &) {
  return full({}, parameter.item());
}
static Tensor perColumn(const Tensor &parameter, const Tensor &x) {
  return parameter.rank() > 1 ? parameter : spreadParameter(parameter, x, -1);
}
static Tensor perRow(const Tensor &parameter, const Tensor &x) {
  return parameter.rank() > 1 ? parameter : spreadParameter(parameter, x, -2);
}
static Tensor perFilter(const Tensor &parameter, const Tensor &x) {
  return spreadParameter(parameter, x, 0);
}

/// An operand, less its optional zero point.
static Tensor centered(Node &node, size_t operand, size_t zero, Spread spread) {
  const Tensor x = node.input(operand);
  const Tensor point = node.has(zero) ? spread(node.input(zero), x) : Tensor();
  // The sums of 8-bit floats are floats.
  return isFloat(x.dtype()) ? dequantize(x, {full({}, Scalar::floating(1, DType::F32)), point},
                                         DType::F32)
                            : centered(x, point);
}

static Tensor matMulInteger(Node &node) {
  Tensor a = centered(node, 0, 2, perRow);
  return matmul(a, centered(node, 1, 3, perColumn));
}

static Tensor convInteger(Node &node) {
  Tensor x = centered(node, 0, 2, perTensor);
  return convolveAs(node, x, centered(node, 1, 3, perFilter));
}

/// Inputs 6 and 7 are the result's scale and zero point.
static Tensor requantize(Node &node, const Tensor &sums, const Tensor &scales) {
  return requantize(sums, scales, {perTensor(node.input(6), sums), perTensor(node.input(7), sums)});
}

static Tensor qLinearMatMul(Node &node) {
  Tensor a = centered(node, 0, 2, perRow), b = centered(node, 3, 5, perColumn);
  Tensor sums = matmul(a, b), rowScales = perRow(node.input(1), a);
  return requantize(node, sums, rowScales * perColumn(node.input(4), b));
}

static Tensor qLinearConv(Node &node) {
  Tensor x = centered(node, 0, 2, perTensor);
  Tensor sums = convolveAs(node, x, centered(node, 3, 5, perFilter));
  if (node.has(8))
    sums = sums + perChannel(node.input(8), sums, "the bias");
  Scalar inputScale = node.input(1).item();
  return requantize(node, sums, spreadParameter(node.input(4), sums, 1) * inputScale);
}

Ops quantizationOps() {
  return {
      {"QuantizeLinear", SinceOpset{10}, quantizeLinear},
      {"DequantizeLinear", SinceOpset{10}, dequantizeLinear},
      {"DynamicQuantizeLinear", SinceOpset{11}, dynamicQuantizeLinear},
      {"MatMulInteger", SinceOpset{10}, matMulInteger},
      {"ConvInteger", SinceOpset{10}, convInteger},
      {"QLinearMatMul", SinceOpset{10}, qLinearMatMul},
      {"QLinearConv", SinceOpset{10}, qLinearConv},
  };
}

} // namespace pliant::onnx
