//===- IntegerOps.cpp - Operators on 8-bit tensors ------------------------===//
// Most have each quantized operand as three inputs: the codes, the scale and an
// optional zero point. The result's scale and zero point follow those.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/QuantizedProducts.h"
#include "compiler/builder/ops/Reductions.h"
#include "compiler/import/onnx/microsoft/Domain.h"

namespace pliant::onnx::microsoft {

/// One scale and one zero point, which has the dtype of `codes`, from input `first` on.
static Quantization quantizationAt(Node &node, size_t first, const Tensor &codes) {
  Tensor scale = full({}, requireFloats(node.input(first), "a scale").item());
  if (!node.has(first + 1))
    return {scale, zeros({}, codes.dtype())};
  Tensor zero = node.input(first + 1);
  if (zero.dtype() != codes.dtype())
    invalid("input {0} is a zero point of {1}, but the codes are {2}", first + 1, zero.str(),
            codes.str());
  return {scale, full({}, zero.item())};
}

/// The values of the operand whose codes are input `first`.
static Tensor valuesAt(Node &node, size_t first) {
  Tensor codes = requireIntegers(node.input(first), "the codes");
  return dequantize(codes, quantizationAt(node, first + 1, codes), DType::F32);
}

/// `y` as codes like `model`, with the scale and zero point from input `first` on.
static Tensor encoded(Node &node, const Tensor &y, size_t first, const Tensor &model) {
  return quantize(y, quantizationAt(node, first, model), model.dtype());
}

//===----------------------------------------------------------------------===//
// Operators that are defined on the values
//===----------------------------------------------------------------------===//

static Op::Import onValues(Tensor (*compute)(Node &, const Tensor &)) {
  return
      [=](Node &node) { return encoded(node, compute(node, valuesAt(node, 0)), 3, node.input(0)); };
}

static Op::Import onValues(Scalar (*combine)(Scalar, Scalar)) {
  return [=](Node &node) {
    Tensor a = valuesAt(node, 0), b = valuesAt(node, 3);
    return encoded(node, map(combine, a, b), 6, node.input(0));
  };
}

static Tensor leakyReluOf(Node &node, const Tensor &x) {
  return map(leakyRelu, x, node.attr("alpha", 0.01));
}

static Tensor sigmoidOf(Node &, const Tensor &x) { return sigmoid(x); }

/// Before opset 13, a softmax was over all the axes from 'axis' on.
static Tensor softmaxOf(Node &node, const Tensor &x) {
  int64_t axis = x.axis(node.attr("axis", -1));
  return softmax(x, node.attr<int64_t>("opset") < 13 ? axesFrom(axis, x) : Axes{axis});
}

static Tensor averagePoolOf(Node &node, const Tensor &x) {
  return withChannelsFirst(x, node.flag("channels_last"), [&](const Tensor &image) {
    return asStandard("AveragePool", {image}, windowAttributes(node));
  });
}

static Tensor qLinearWhere(Node &node) {
  Tensor x = valuesAt(node, 1), y = valuesAt(node, 4);
  return encoded(node, select(node.input(0), x, y), 7, node.input(1));
}

/// Here the result's scale and zero point come first.
static Tensor qLinearConcat(Node &node) {
  Tensors parts;
  for (size_t first = 2; first == 2 || first < node.values().size(); first += 3)
    parts.push_back(encoded(node, valuesAt(node, first), 0, node.input(first)));
  return concat(parts, node.attr<int64_t>("axis"));
}

//===----------------------------------------------------------------------===//
// Operators that sum the codes
//===----------------------------------------------------------------------===//

static Tensor quantizedMean(Node &node, const Tensor &codes, const Axes &axes, ReducedAxes keep) {
  auto [scale, zero] = quantizationAt(node, 1, requireIntegers(codes, "the codes"));
  Size count = 1;
  for (int64_t axis : axes)
    count = count * codes.dim(axis);
  Tensor sums = sum(centered(codes, zero), axes, keep);
  return requantize(sums, scale / cast(count, scale.dtype()), quantizationAt(node, 3, codes));
}

static Tensor qLinearGlobalAveragePool(Node &node) {
  return withChannelsFirst(node.input(0), node.flag("channels_last"), [&](const Tensor &codes) {
    return quantizedMean(node, codes, axesFrom(2, codes), KeepDims);
  });
}

static Tensor qLinearReduceMean(Node &node) {
  Tensor codes = node.input(0);
  Axes axes = node.attrOr("axes", Axes());
  return quantizedMean(node, codes, axes.empty() ? axesFrom(0, codes) : axes,
                       node.flag("keepdims", true) ? KeepDims : DropDims);
}

static Tensor qLinearConv(Node &node) {
  return withChannelsFirst(node.input(0), node.flag("channels_last"), [&](const Tensor &codes) {
    Tensors inputs{codes};
    for (size_t index = 1; index <= 8; ++index)
      inputs.push_back(node.optionalInput(index));
    return asStandard("QLinearConv", inputs, windowAttributes(node));
  });
}

/// Without a scale for it, the result is floats.
static Tensor qGemm(Node &node) {
  auto factor = [&](size_t first, llvm::StringRef transposed) {
    Tensor codes = node.input(first, Rank{2});
    return Quantized{node.flag(transposed) ? transpose(codes, {1, 0}) : codes,
                     {node.input(first + 1), node.optionalInput(first + 2)}};
  };
  Quantized a = factor(0, "transA"), b = factor(3, "transB");
  Tensor sums = integerProduct(a, b), scale = productScale(a, b) * node.attr("alpha", 1.0);
  if (node.has(6))
    sums = sums + broadcastTo(node.input(6), sums.shape());
  if (node.has(7))
    return requantize(sums, scale, quantizationAt(node, 7, a.codes));
  return castLike(sums, scale) * scale;
}

static Tensor matMulIntegerToFloat(Node &node) {
  Tensor y = scaledProduct({node.input(0), {node.input(2), node.optionalInput(4)}},
                           {node.input(1), {node.input(3), node.optionalInput(5)}});
  return castLike(plusBias(node, 6, y), node.input(2));
}

static Tensor dynamicQuantizeMatMul(Node &node) {
  Tensor x = requireFloats(node.input(0), "the input");
  Tensor y = scaledProduct(quantizeToRange(atLeastF32(x)),
                           {node.input(1), {node.input(2), node.optionalInput(3)}});
  return castLike(plusBias(node, 4, y), x);
}

static Tensor nhwcMaxPool(Node &node) {
  return withChannelsFirst(node.input(0), true, [&](const Tensor &image) {
    return asStandard("MaxPool", {image}, windowAttributes(node));
  });
}

Ops integerOps() {
  return {
      // ONNX Runtime had these two for 4 and 16 bits before ONNX did.
      {"com.microsoft.QuantizeLinear", kAlways,
       [](Node &node) { return asStandard("QuantizeLinear", node); }},
      {"com.microsoft.DequantizeLinear", kAlways,
       [](Node &node) { return asStandard("DequantizeLinear", node); }},

      {"com.microsoft.QLinearAdd", kAlways, onValues(operator+)},
      {"com.microsoft.QLinearMul", kAlways, onValues(operator*)},
      {"com.microsoft.QLinearLeakyRelu", kAlways, onValues(leakyReluOf)},
      {"com.microsoft.QLinearSigmoid", kAlways, onValues(sigmoidOf)},
      {"com.microsoft.QLinearSoftmax", kAlways, onValues(softmaxOf)},
      {"com.microsoft.QLinearAveragePool", kAlways, onValues(averagePoolOf)},
      {"com.microsoft.QLinearWhere", kAlways, qLinearWhere},
      {"com.microsoft.QLinearConcat", kAlways, qLinearConcat},

      {"com.microsoft.QLinearGlobalAveragePool", kAlways, qLinearGlobalAveragePool},
      {"com.microsoft.QLinearReduceMean", kAlways, qLinearReduceMean},
      {"com.microsoft.QLinearConv", kAlways, qLinearConv},
      {"com.microsoft.QGemm", kAlways, qGemm},
      {"com.microsoft.MatMulIntegerToFloat", kAlways, matMulIntegerToFloat},
      {"com.microsoft.DynamicQuantizeMatMul", kAlways, dynamicQuantizeMatMul},
      {"com.microsoft.NhwcMaxPool", kAlways, nhwcMaxPool},
  };
}

} // namespace pliant::onnx::microsoft
