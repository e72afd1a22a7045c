//===- Elementwise.cpp - From a formula for one element to a row ----------===//

#include "compiler/import/mlir/Elementwise.h"
#include "compiler/builder/core/Assumptions.h"
#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/NarrowTypes.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/mlir/Types.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::text {

Scalar realOf(const Number &x) {
  if (x.isComplex())
    invalid("the operand must be real, but it is {0}", nameOf(x.dtype()));
  return x.real;
}

Formula real(Scalar (*function)(Scalar)) {
  return {1, [=](const Node &, Numbers x) { return function(realOf(x[0])); }};
}

Formula real(Scalar (*function)(Scalar, Scalar)) {
  return {2, [=](const Node &, Numbers x) { return function(realOf(x[0]), realOf(x[1])); }};
}

Formula complex(Number (*function)(const Number &)) {
  return {1, [=](const Node &, Numbers x) { return function(x[0]); }};
}

Formula complex(Number (*function)(const Number &, const Number &)) {
  return {2, [=](const Node &, Numbers x) { return function(x[0], x[1]); }};
}

Elements choose(const Node &, Numbers x) { return select(realOf(x[0]), x[1], x[2]); }

Elements convert(const Node &node, Numbers x) { return cast(x[0], node.resultDType()); }

Elements countLeadingZeros(const Node &node, Numbers x) {
  return leadingZeros(realOf(x[0])) - (bitWidth(x[0].dtype()) - bitWidth(node.resultDType()));
}

Scalar widened(Scalar x) { return isNarrow(x.dtype()) ? widenNarrow(x) : x; }

Scalar readAs(Scalar x, Reading reading) {
  switch (reading) {
  case Reading::AsDeclared:
    return widened(x);
  case Reading::Signed:
    return x.dtype() == DType::Bool ? -cast(x, DType::I8) : widened(asSigned(x));
  case Reading::Unsigned:
    return x.dtype() == DType::Bool ? cast(x, DType::U8) : widened(asUnsigned(x));
  case Reading::Raw:
    return x;
  }
  llvm_unreachable("unknown reading");
}

/// Undoes what `readAs` and `widenSizes` did. A float of another width is left for the walker to
/// complain of.
static Scalar store(Scalar x, DType declared) {
  if (declared == DType::Bool && isInteger(x.dtype()))
    return fromBits(x, declared);
  const bool converts = isFloat(declared) ? isNarrow(declared) : isInteger(x.dtype());
  return converts ? cast(x, declared) : x;
}

static Scalars compute(const Node &node, const Formula &formula, Reading reading,
                       llvm::SmallVector<Number> operands) {
  const Scalars reals = llvm::map_to_vector<4>(operands, [](const Number &x) { return x.real; });
  const std::optional<Scalars> sizes = reading == Reading::AsDeclared || reading == Reading::Signed
                                           ? widenSizes(reals)
                                           : std::nullopt;
  for (auto [x, real] : llvm::zip_equal(operands, sizes ? *sizes : reals))
    x.real = readAs(real, reading);

  Scalars parts = formula.compute(node, operands).parts;
  if (parts.size() == node.op->getNumResults())
    for (auto [i, part] : llvm::enumerate(parts))
      part = store(part, node.resultDType(static_cast<int64_t>(i)));
  return parts;
}

/// CHLO places the axes of the operand of lower rank with an attribute.
static void alignRanks(const Node &node, llvm::MutableArrayRef<Array> operands) {
  const Axes axes = node.integers("broadcast_dimensions");
  if (axes.empty() || operands.size() != 2 || operands[0].rank() == operands[1].rank())
    return;
  const bool firstIsLower = operands[0].rank() < operands[1].rank();
  Array &lower = operands[!firstIsLower];
  Shape shape(operands[firstIsLower].rank(), 1);
  for (auto [axis, size] : llvm::zip(axes, lower.shape()))
    shape[operands[firstIsLower].real.axis(axis)] = size;
  lower = lower.each([&](const Tensor &part) { return broadcastInto(part, shape, axes); });
}

static Shape commonShape(const Node &node, llvm::MutableArrayRef<Array> operands, Shapes shapes) {
  if (shapes == Shapes::Broadcast) {
    alignRanks(node, operands);
    return broadcastShapes(llvm::map_to_vector(operands, std::mem_fn(&Array::shape)));
  }
  const Array *model = llvm::max_element(
      operands, [](const Array &a, const Array &b) { return a.rank() < b.rank(); });
  for (const auto [i, x] : llvm::enumerate(operands))
    if (x.rank() > 0)
      x = x.each([&](const Tensor &part) {
        return requireShape(part, model->shape(), "operand " + std::to_string(i));
      });
  return model->shape();
}

Op elementwise(const std::string &name, Formula formula, Reading reading, Shapes shapes) {
  const auto operandsOf = [arity = formula.arity](const Node &node) {
    if (node.operandCount() != arity)
      invalid("it has {0} operands, but needs {1}", node.operandCount(), arity);
    return llvm::seq(arity);
  };
  const auto onElements = [=](const Node &node) {
    return compute(node, formula, reading, llvm::map_to_vector(operandsOf(node), [&](int64_t i) {
                     return node.number(i);
                   }));
  };
  const auto onTensors = [=](const Node &node) -> Tensors {
    if (!mlir::isa<mlir::TensorType>(node.resultType()))
      return llvm::map_to_vector<4>(onElements(node), [](Scalar x) { return full({}, x); });
    auto operands = llvm::map_to_vector(operandsOf(node), [&](int64_t i) { return node.array(i); });
    const Shape shape = commonShape(node, operands, shapes);
    return generateAll(shape, [&](const Index &i) {
      return compute(node, formula, reading, llvm::map_to_vector(operands, [&](const Array &x) {
                       return Number::of(llvm::map_to_vector(x.parts(), [&](const Tensor &part) {
                         return part.atBroadcast(i, shape);
                       }));
                     }));
    });
  };
  return {name, onTensors, onElements};
}

} // namespace pliant::text
