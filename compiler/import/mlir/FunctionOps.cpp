//===- FunctionOps.cpp - Calls, constants and assertions ------------------===//

#include "compiler/import/mlir/FunctionOps.h"
#include "compiler/builder/core/Assumptions.h"
#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/mlir/Types.h"

namespace pliant::text {

/// The first element of a constant, or a scalar attribute.
static Number firstNumberOf(mlir::Attribute constant, DType dtype) {
  const auto from = [&](const llvm::APInt &bits) {
    return fromBits(Scalar::integer(static_cast<int64_t>(bits.getZExtValue()), DType::U64),
                    partOf(dtype));
  };
  if (auto integer = mlir::dyn_cast<mlir::IntegerAttr>(constant))
    return from(integer.getValue());
  if (auto number = mlir::dyn_cast<mlir::FloatAttr>(constant))
    return from(number.getValue().bitcastToAPInt());
  if (auto pair = mlir::dyn_cast<mlir::ArrayAttr>(constant); pair && pair.size() == 2)
    return {firstNumberOf(pair[0], partOf(dtype)).real, firstNumberOf(pair[1], partOf(dtype)).real};
  auto dense = mlir::dyn_cast<mlir::DenseIntOrFPElementsAttr>(constant);
  if (!dense || !dense.isSplat() || dense.empty())
    unsupported("a constant here must be one number, but it is {0}", spelling(constant));
  return firstNumberOf(dense.getSplatValue<mlir::Attribute>(), dtype);
}

Number constantNumber(const Node &node, llvm::StringRef name) {
  auto typed = mlir::dyn_cast<mlir::TypedAttr>(node.attribute(name));
  return firstNumberOf(node.attribute(name),
                       typed ? leafDType(typed.getType()) : node.resultDType());
}

Array constantArray(const Node &node, llvm::StringRef name) {
  auto elements = mlir::dyn_cast<mlir::ElementsAttr>(node.attribute(name));
  if (!elements)
    return full({}, constantNumber(node, name));

  const DType dtype = dtypeOf(elements.getElementType());
  llvm::SmallVector<int64_t> shape(elements.getShapedType().getShape());
  if (!isComplex(dtype))
    return node.walker.source.tensorOf(elements);
  if (elements.isSplat() && !elements.empty())
    return full(Shape(shape.begin(), shape.end()), constantNumber(node, name));
  shape.push_back(2);
  return deinterleave(constant(partOf(dtype), shape, node.walker.source.weightOf(elements)));
}

Op constantOp(const std::string &name) {
  return {name,
          [](const Node &node) {
            const Array x = constantArray(node, "value");
            const bool hidden =
                node.walker.options.selfChecking && mlir::isa<mlir::TensorType>(node.resultType());
            return hidden ? x.each([](const Tensor &part) { return opaque(part); }) : x;
          },
          [](const Node &node) { return constantNumber(node, "value"); }};
}

Op identityOp(const std::string &name) {
  return {name, [](const Node &node) { return node.walker.partsOf(node.operands()); },
          [](const Node &node) { return node.walker.elementsOf(node.operands()); }};
}

Op inlineOp(const std::string &name, const std::function<mlir::Region &(const Node &)> &regionOf) {
  return {name,
          [=](const Node &node) {
            return node.walker.run(regionOf(node), node.walker.partsOf(node.operands()));
          },
          [=](const Node &node) {
            return node.walker.evaluate(regionOf(node), node.walker.elementsOf(node.operands()));
          }};
}

static Tensors chooseTensors(Walker &walker, const Choice &choice, size_t first) {
  if (first == choice.cases.size())
    return choice.otherwise ? walker.run(*choice.otherwise, {}) : Tensors();
  return walker.branch(
      choice.cases[first].first, [&] { return walker.run(*choice.cases[first].second, {}); },
      [&] { return chooseTensors(walker, choice, first + 1); });
}

/// A formula has no branches, so it computes all sides.
static Scalars chooseElements(Walker &walker, const Choice &choice) {
  Scalar open = true;
  llvm::SmallVector<Scalars> sides;
  for (const auto &[condition, region] : choice.cases) {
    sides.push_back(walker.evaluateIf(open & condition, *region, {}));
    open = open & ~condition;
  }
  Scalars chosen = choice.otherwise ? walker.evaluateIf(open, *choice.otherwise, {}) : Scalars();
  for (const auto &[which, side] : llvm::reverse(llvm::zip_equal(choice.cases, sides))) {
    if (side.size() != chosen.size())
      invalid("the branches have {0} and {1} values", side.size(), chosen.size());
    for (auto [result, own] : llvm::zip_equal(chosen, side))
      result = select(which.first, own, result);
  }
  return chosen;
}

Op choiceOp(const std::string &name, Choice (*choiceOf)(const Node &)) {
  return {name, [=](const Node &node) { return chooseTensors(node.walker, choiceOf(node), 0); },
          [=](const Node &node) { return chooseElements(node.walker, choiceOf(node)); }};
}

Array concatenateOperands(const Node &node, int64_t axis) {
  Tensors reals, imaginaries;
  for (int64_t i = 0; i < node.operandCount(); ++i) {
    const Array x = node.array(i);
    if (x.dtype() != node.array(0).dtype())
      invalid("cannot concatenate {0} and {1}", node.array(0).str(), x.str());
    reals.push_back(x.real);
    imaginaries.push_back(x.imaginary);
  }
  return {concat(reals, axis), node.array(0).isComplex() ? concat(imaginaries, axis) : Tensor()};
}

void require(const Node &node, Scalar condition, const std::string &message,
             llvm::ArrayRef<Size> values) {
  checkAndLearn(~node.walker.reached | condition, message, values);
}

static Elements assertion(const Node &node) {
  require(node, node.scalar(0), verbatim(node.word("msg")));
  return {};
}

static Elements poisonElements(const Node &node) { return zeroOf(node.resultDType()); }

Ops functionOps() {
  return {
      inlineOp("func.call", [](const Node &node) -> auto & { return node.callee("callee"); }),
      terminator("func.return"),
      {"cf.assert", {}, assertion},
      // Branches between blocks have become structured control flow by the time of the walk.
      terminator("cf.br"),
      terminator("cf.cond_br"),
      terminator("cf.switch"),
      {"ub.poison", [](const Node &node) { return placeholderFor(node.resultType()); },
       poisonElements},
  };
}

} // namespace pliant::text
