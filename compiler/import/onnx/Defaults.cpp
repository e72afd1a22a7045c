//===- Defaults.cpp - Initializers that a call may override ---------------===//
#include "compiler/import/onnx/Defaults.h"

#include "compiler/builder/core/Control.h"

namespace pliant::onnx {

Default::Default(const ValueSignature &port, const Constant &initializer, FunctionBuilder &function)
    : stored(initializer.build()) {
  const Tensors parts = function.addInput(port);
  isGiven = parts[0].item();
  given = parts[1];
  value = branch(isGiven, [&] { return Tensors{given}; }, [&] { return Tensors{stored}; }).front();
}

/// An input that takes only tensors just like `initializer`.
static ValueSignature portLike(const std::string &name, const Constant &initializer) {
  ValueSignature port{.name = name, .dtype = initializer.dtype, .isOptional = true};
  for (const int64_t size : initializer.shape)
    port.shape.push_back({size, ""});
  return port;
}

/// The same, with the sizes open that the declaration leaves open.
static ValueSignature portFor(const Declaration &declared, const Constant &initializer) {
  ValueSignature port = portLike(declared.signature.name, initializer);
  const std::vector<Dimension> &shape = declared.signature.shape;
  auto admits = [](const Dimension &stated, const Dimension &actual) {
    return stated.size == Dimension::kDynamic || stated.size == actual.size;
  };
  if (declared.signature.isSequence ||
      (declared.hasType && declared.signature.dtype != port.dtype) ||
      (declared.hasRank && !llvm::equal(shape, port.shape, admits)))
    invalid("input '{0}' is declared as {1}, but its initializer is {2}", port.name,
            declared.signature.spellType(), port.spellType());
  port.shape = declared.hasRank ? shape : std::vector<Dimension>(port.shape.size());
  return port;
}

std::vector<Ports> overridablePorts(const Model &model) {
  if (!model.hasDefaults)
    return {};
  Ports asDeclared, ofFixedShape, floats;
  for (const Declaration &input : model.graph.inputs) {
    const auto found = model.graph.initializers.find(input.signature.name);
    if (found == model.graph.initializers.end())
      continue;
    const auto &[name, initializer] = *found;
    asDeclared.push_back(portFor(input, initializer));
    ofFixedShape.push_back(portLike(name, initializer));
    if (isFloat(initializer.dtype))
      floats.push_back(ofFixedShape.back());
  }
  std::vector<Ports> attempts{asDeclared, ofFixedShape, floats};
  llvm::erase_if(attempts, std::mem_fn(&Ports::empty));
  return attempts;
}

FirstValues takeFirstValues(Model &model, llvm::ArrayRef<TieRequest> ties) {
  FirstValues values;
  for (Declaration &input : model.graph.inputs) {
    const auto found = model.graph.initializers.find(input.signature.name);
    auto isOfInput = [&](const TieRequest &tie) { return tie.input == input.signature.name; };
    if (found == model.graph.initializers.end() || llvm::none_of(ties, isOfInput))
      continue;
    input = {portFor(input, found->second), /*hasType=*/true, /*hasRank=*/true};
    input.signature.isOptional = false;
    values.insert(model.graph.initializers.extract(found));
  }
  return values;
}

} // namespace pliant::onnx
