//===- QuantizationOps.cpp - Quantization, and quantized products ---------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Quantization.h"
#include "compiler/import/onnx/OpTable.h"
#include "compiler/import/onnx/WindowOps.h"

namespace pliant::onnx {

static Tensor requireDType(const Tensor &x, DType dtype, llvm::StringRef what) {
  if (x.dtype() != dtype)
    invalid("{0} must be {1}, but is {2}", what, nameOf(dtype), x.str());
  return x;
}

/// It has the dtype of the codes and the shape of `scale`. Tools write one number with any rank.
static Tensor requireZeroPoint(const Tensor &zero, const Tensor &scale, DType codes) {
  requireDType(zero, codes, "the zero point");
  if (zero.rank() == scale.rank())
    return requireShape(zero, scale.shape(), "the zero point");
  check(equal(zero.count(), 1) & equal(scale.count(), 1),
        "the zero point must have the shape of the scale");
  return reshape(zero, scale.shape());
}

static Quantization quantizationOf(Node &node, DType codes) {
  auto spread = [&](const Tensor &parameter) {
    return spreadParameter(parameter, node.input(0), node.attr("axis", 1),
                           node.attr("block_size", 0));
  };
  const Tensor scale = node.input(1);
  return {spread(scale),
          node.has(2) ? spread(requireZeroPoint(node.input(2), scale, codes)) : Tensor()};
}

static Tensor quantizeLinear(Node &node) {
  DType dtype = node.dtype("output_dtype", node.has(2) ? node.input(2).dtype() : DType::U8);
  Quantization quantization = quantizationOf(node, dtype);
  DType given = quantization.scale.dtype();
  DType precision = !isFloat(given) ? DType::F64 : bitWidth(given) < 16 ? DType::F32 : given;
  quantization.scale = cast(quantization.scale, node.dtype("precision", precision));
  return quantize(node.input(0), quantization, dtype, node.flag("saturate", true));
}

static bool isByteFloat(DType dtype) { return isFloat(dtype) && bitWidth(dtype) <= 8; }

static Tensor dequantizeLinear(Node &node) {
  const Tensor codes = node.input(0), scale = requireFloats(node.input(1), "the scale");
  if (!isInteger(codes.dtype()) && !isByteFloat(codes.dtype()))
    invalid("the codes must be integers or floats of up to 8 bits, but are {0}", codes.str());
  return dequantize(codes, quantizationOf(node, codes.dtype()),
                    node.dtype("output_dtype", scale.dtype()));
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
/// `terms` is the one of the last two axes that the product sums over, and `other` the other.
static Tensor perSum(const Tensor &parameter, const Tensor &x, int64_t terms, int64_t other) {
  if (parameter.rank() <= 1 && x.rank() > 1)
    return spreadParameter(parameter, x, other);
  const Size along = x.rank() > 1 ? parameter.dim(terms) : parameter.count();
  check(equal(along, 1),
        "a scale or a zero point must be the same for all terms of a sum, but there are {0}",
        {along});
  return x.rank() > 1 ? parameter : reshape(parameter, {});
}
static Tensor perColumn(const Tensor &parameter, const Tensor &x) {
  return perSum(parameter, x, -2, -1);
}
static Tensor perRow(const Tensor &parameter, const Tensor &x) {
  return perSum(parameter, x, -1, -2);
}
static Tensor perFilter(const Tensor &parameter, const Tensor &x) {
  return spreadParameter(parameter, x, 0);
}

/// An operand of bytes, less its optional zero point.
static Tensor centered(Node &node, size_t operand, size_t zero, Spread spread) {
  const Tensor x = node.input(operand);
  if (bitWidth(x.dtype()) != 8 || x.dtype() == DType::Bool)
    invalid("a quantized factor must have 8 bits, but is {0}", x.str());
  const Tensor point = node.has(zero)
                           ? spread(requireDType(node.input(zero), x.dtype(), "the zero point"), x)
                           : Tensor();
  // The sums of 8-bit floats are floats.
  return isFloat(x.dtype())
             ? dequantize(x, {full({}, Scalar::floating(1, DType::F32)), point}, DType::F32)
             : centered(x, point);
}

static void requireIntegerFactors(Node &node, size_t first, size_t second) {
  for (size_t operand : {first, second})
    requireIntegers(node.input(operand), "a quantized factor");
}

static Tensor matMulInteger(Node &node) {
  requireIntegerFactors(node, 0, 1);
  Tensor a = centered(node, 0, 2, perRow);
  return matmul(a, centered(node, 1, 3, perColumn));
}

static Tensor convInteger(Node &node) {
  requireIntegerFactors(node, 0, 1);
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
  requireIntegerFactors(node, 0, 3);
  Tensor x = centered(node, 0, 2, perTensor);
  Tensor sums = convolveAs(node, x, centered(node, 3, 5, perFilter));
  if (node.has(8))
    sums = sums + perChannel(requireDType(node.input(8), DType::I32, "the bias"), sums, "the bias");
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
