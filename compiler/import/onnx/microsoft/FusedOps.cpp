//===- FusedOps.cpp - Activations, and products with their neighbours -----===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Activations.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/import/onnx/microsoft/Domain.h"

namespace pliant::onnx::microsoft {

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

/// Input 0 plus the optional bias of input 1.
static Tensor biased(Node &node) {
  return plusBias(node, 1, atLeastF32(requireFloats(node.input(0), "the input")));
}

static Op::Import afterBias(Scalar (*activation)(Scalar)) {
  return [=](Node &node) { return castLike(map(activation, biased(node)), node.input(0)); };
}

static Tensor quickGelu(Node &node) {
  double alpha = node.attr("alpha", 1.702);
  return map([&](Scalar x) { return swish(x, alpha); }, requireFloats(node.input(0), "the input"));
}

static Tensor biasSplitGelu(Node &node) {
  Tensor x = biased(node);
  Size half = divideEvenly(x.dim(-1), 2, "cannot halve {0} features");
  Tensor gate = map(gelu, narrow(x, -1, half, half));
  return castLike(narrow(x, -1, 0, half) * gate, node.input(0));
}

static Tensor biasAdd(Node &node) {
  Tensor x = biased(node);
  return castLike(x + castLike(requireShape(node.input(2), x.shape(), "the skipped input"), x),
                  node.input(0));
}

static Tensor gatedAdd(Node &node) {
  Tensor x = node.input(0, MinRank{1}), y = requireShape(node.input(1), x.shape(), "input 1");
  return x + y * requireShape(node.input(2), replaced(x.shape(), x.axis(-1), 1), "the gate");
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

static Tensor fusedMatMul(Node &node) {
  auto factor = [&](size_t input, const std::string &name) {
    Tensor x = atLeastF32(node.input(input));
    if (node.flag("transBatch" + name))
      x = moveAxis(requireMinRank(x, 3, name), 0, -2);
    return node.flag("trans" + name) && x.rank() > 1 ? moveAxis(x, -1, -2) : x;
  };
  Tensor a = factor(0, "A"), y = matmul(a, factor(1, "B"));
  double alpha = node.attr("alpha", 1.0);
  return castLike(alpha == 1 ? y : y * alpha, node.input(0));
}

/// Applies the operator of ONNX that the attribute 'activation' names, if there is one.
static Tensor activated(Node &node, const Tensor &y, Attributes parameters) {
  static constexpr llvm::StringRef kActivations[] = {
      "Clip", "Elu",     "HardSigmoid", "HardSwish", "LeakyRelu", "Relu",
      "Selu", "Sigmoid", "Softplus",    "Softsign",  "Tanh",      "ThresholdedRelu"};
  auto name = node.attrOr<std::string>("activation", "");
  if (name.empty())
    return y;
  if (!llvm::is_contained(kActivations, name))
    unsupported("the activation '{0}' is not supported", name);
  return asStandard(name, {y}, std::move(parameters));
}

static Tensor fusedGemm(Node &node) {
  Attributes parameters;
  for (std::string name : {"alpha", "beta", "gamma"})
    if (node.hasAttr("activation_" + name))
      parameters[name] = node.attr<double>("activation_" + name);
  // With a 'beta' of 0, Gemm has no use for C.
  disregard(node, {2});
  return activated(node, asStandard("Gemm", node), std::move(parameters));
}

/// Input 3 is added before the activation.
static Tensor fusedConv(Node &node) {
  static const std::map<std::string, Strings> kParameters{
      {"Clip", {"min", "max"}}, {"HardSigmoid", {"alpha", "beta"}}, {"LeakyRelu", {"alpha"}}};
  Floats values = node.attrOr("activation_params", Floats());
  Attributes parameters;
  if (auto found = kParameters.find(node.attrOr<std::string>("activation", ""));
      found != kParameters.end()) {
    if (values.size() != found->second.size())
      invalid("attribute 'activation_params' has {0} values, but needs {1}", values.size(),
              found->second.size());
    for (auto [name, value] : llvm::zip_equal(found->second, values))
      parameters[name] = value;
  }
  Tensor y = asStandard("Conv", node);
  if (node.has(3))
    y = y + requireShape(node.input(3), y.shape(), "the added input");
  return activated(node, y, std::move(parameters));
}

/// The weights have their input channels last too.
static Tensor nhwcConv(Node &node) {
  return withChannelsFirst(node.input(0), true, [&](const Tensor &image) {
    Tensor weights = moveAxis(node.input(1, MinRank{3}), -1, 1);
    return asStandard("Conv", {image, weights, node.optionalInput(2)}, windowAttributes(node));
  });
}

Ops fusedOps() {
  return {
      {"com.microsoft.Gelu", kAlways, [](Node &node) { return asStandard("Gelu", node); }},
      {"com.microsoft.BiasGelu", kAlways, afterBias(gelu)},
      {"com.microsoft.FastGelu", kAlways, afterBias(geluTanh)},
      {"com.microsoft.QuickGelu", kAlways, quickGelu},
      {"com.microsoft.BiasSplitGelu", kAlways, biasSplitGelu},
      {"com.microsoft.BiasAdd", kAlways, biasAdd},
      {"com.microsoft.GatedAdd", kAlways, gatedAdd},

      {"com.microsoft.FusedMatMul", kAlways, fusedMatMul},
      {"com.microsoft.TransposeMatMul", kAlways, fusedMatMul},
      {"com.microsoft.FusedGemm", kAlways, fusedGemm},
      {"com.microsoft.FusedConv", kAlways, fusedConv},
      {"com.microsoft.NhwcConv", kAlways, nhwcConv},
  };
}

} // namespace pliant::onnx::microsoft
