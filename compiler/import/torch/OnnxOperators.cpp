//===- OnnxOperators.cpp - torch.operator "onnx.*" ------------------------===//
// torch-mlir keeps an ONNX node as it is: attributes get the prefix
// "torch.onnx.", and graphs become regions, in the order of their names.
//===----------------------------------------------------------------------===//
#include "compiler/import/mlir/Queries.h"
#include "compiler/import/onnx/OpTable.h"
#include "compiler/import/torch/Interpreter.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::torch {

using llvm::StringRef;

static onnx::Value toOnnx(const Value &value) {
  if (value.is<None>())
    return {};
  onnx::Value content = value.is<Tensor>()   ? onnx::Value(value.tensor())
                        : value.is<Scalar>() ? onnx::Value(full({}, value.number()))
                                             : onnx::Value(value.sequence());
  return value.isOptional() ? content.optional(value.isPresent()) : content;
}

static Value fromOnnx(const onnx::Value &value) {
  if (!value.exists())
    return {};
  onnx::Value content = value.unwrapped();
  Value result = content.isSequence() ? Value(content.sequence()) : content.tensor();
  if (const auto *sequence = result.as<Sequence>())
    if (const Tensors *items = sequence->knownItems(); items && !items->empty())
      result = Value::listOf(*items);
  return value.isOptional() ? result.optional(value.isPresent()) : result;
}

template <typename List, typename Element, typename Convert>
static std::optional<List> listOf(mlir::ArrayAttr array, Convert convert) {
  if (!llvm::all_of(array, llvm::IsaPred<Element>))
    return std::nullopt;
  auto converted = llvm::map_range(array.getAsRange<Element>(), convert);
  return List(converted.begin(), converted.end());
}

static onnx::Attribute toOnnx(mlir::Attribute attribute, const text::Source &source) {
  auto realOf = [](mlir::FloatAttr real) { return real.getValueAsDouble(); };
  auto textOf = [](mlir::StringAttr text) { return text.str(); };
  if (auto integer = mlir::dyn_cast<mlir::IntegerAttr>(attribute))
    return integerOf(integer);
  if (auto real = mlir::dyn_cast<mlir::FloatAttr>(attribute))
    return realOf(real);
  if (auto text = mlir::dyn_cast<mlir::StringAttr>(attribute))
    return textOf(text);
  if (auto elements = mlir::dyn_cast<mlir::ElementsAttr>(attribute))
    return onnx::Constant{text::dtypeOf(elements.getElementType()),
                          Axes(elements.getShapedType().getShape()), source.weightOf(elements)};
  if (auto array = mlir::dyn_cast<mlir::ArrayAttr>(attribute)) {
    if (auto integers = listOf<Axes, mlir::IntegerAttr>(array, integerOf))
      return *integers;
    if (auto reals = listOf<onnx::Floats, mlir::FloatAttr>(array, realOf))
      return *reals;
    if (auto texts = listOf<onnx::Strings, mlir::StringAttr>(array, textOf))
      return *texts;
  }
  unsupported("{0} is not an ONNX attribute", text::spelling(attribute));
}

/// An op may have a version of its own. Otherwise its function has one.
static int64_t opsetOf(mlir::Operation *op) {
  for (; op; op = op->getParentOp())
    for (StringRef name : {"torch.onnx_meta.version", "torch.onnx_meta.opset_version"})
      if (auto version = op->getAttrOfType<mlir::IntegerAttr>(name))
        return integerOf(version);
  return onnx::kNewestOpset;
}

Values Interpreter::onnxOperator(const Use &use) {
  StringRef name = operatorName(use.op).split('.').second;
  const onnx::Op *op = onnx::findOp(name);
  if (opsetOf(use.op) < op->since.version)
    unsupported("it is supported from opset {0} on", op->since.version);

  auto allToOnnx = [&](const Values &values) {
    return llvm::map_to_vector<2>(values,
                                  [&](const Value &x) { return toOnnx(memory.snapshot(x)); });
  };
  auto allFromOnnx = [&](llvm::ArrayRef<onnx::Value> values, mlir::TypeRange types) {
    Values converted;
    for (const onnx::Value &value : values)
      converted.push_back(fromOnnx(value));
    for (auto [value, type] : llvm::zip(converted, types))
      value = held(value, type);
    return converted;
  };

  onnx::Attributes attributes;
  for (mlir::NamedAttribute attribute : use.op->getAttrs())
    if (StringRef key = attribute.getName(); key.consume_front("torch.onnx."))
      attributes.emplace(key, toOnnx(attribute.getValue(), source));
  for (mlir::Region &region : use.op->getRegions()) {
    if (region.empty() || region.front().empty())
      invalid("a region must be one block that ends in a terminator");
    auto import = [&](llvm::ArrayRef<onnx::Value> inputs, Decisions *outer) {
      const Memory atEntry = memory;
      Values results = importRegion(region, allFromOnnx(inputs, region.getArgumentTypes()), outer);
      if (memory.differsFrom(atEntry))
        unsupported("the region of an ONNX op cannot write to a value from outside it");
      return allToOnnx(results);
    };
    const char *role = region.getRegionNumber() == 0 ? "else_branch" : "then_branch";
    attributes.emplace(name == "If" ? role : "body",
                       onnx::Subgraph{import, region.front().back().getNumOperands()});
  }

  onnx::Node node(opsetOf(use.op), allToOnnx(use.operands), std::move(attributes),
                  use.op->getNumResults(), use.decisions);
  return allFromOnnx(op->import(node).values, use.op->getResultTypes());
}

} // namespace pliant::torch
