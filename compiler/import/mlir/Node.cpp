//===- Node.cpp - One op of the source, as its import sees it -------------===//

#include "compiler/import/mlir/Node.h"
#include "compiler/builder/core/Assumptions.h"
#include "compiler/import/mlir/Types.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace pliant::text {

using llvm::StringRef;

//===----------------------------------------------------------------------===//
// Operands, results and regions
//===----------------------------------------------------------------------===//

mlir::ValueRange Node::operands(int64_t first, std::optional<int64_t> count) const {
  if (first + count.value_or(0) > operandCount())
    invalid("it has {0} operands, but needs at least {1}", operandCount(),
            first + count.value_or(0));
  return op->getOperands().slice(first, count.value_or(operandCount() - first));
}

mlir::Value Node::operand(int64_t i) const { return operands(i, 1).front(); }

Tensor Node::tensor(int64_t i) const {
  const Array x = array(i);
  if (x.isComplex())
    invalid("operand {0} must be real, but is {1}", i, x.str());
  return x.real;
}

Scalar Node::scalar(int64_t i) const {
  const Number x = number(i);
  if (x.isComplex())
    invalid("operand {0} must be real, but is {1}", i, nameOf(x.dtype()));
  return x.real;
}

Size Node::size(int64_t i) const { return sizeFrom(scalar(i)); }

Sizes Node::sizes(int64_t i) const {
  return llvm::map_to_vector<4>(tensor(i).elements(), sizeFrom);
}

Sizes Node::sizes(mlir::ValueRange values) const {
  return llvm::map_to_vector<4>(walker.elementsOf(values), sizeFrom);
}

Sizes Node::sizes(llvm::ArrayRef<mlir::OpFoldResult> mixed) const {
  return llvm::map_to_vector<4>(mixed, [&](mlir::OpFoldResult size) {
    if (auto value = mlir::dyn_cast<mlir::Value>(size))
      return sizeFrom(walker.numberOf(value).real);
    return Size(mlir::cast<mlir::IntegerAttr>(mlir::cast<mlir::Attribute>(size)).getInt());
  });
}

mlir::Type Node::resultType(int64_t i) const {
  if (i >= op->getNumResults())
    invalid("it has {0} results, but needs at least {1}", op->getNumResults(), i + 1);
  return op->getResult(i).getType();
}

DType Node::resultDType(int64_t i) const { return leafDType(resultType(i)); }

Shape Node::resultShape(int64_t i, llvm::ArrayRef<Size> dynamic) const {
  auto type = mlir::dyn_cast<mlir::RankedTensorType>(resultType(i));
  if (!type || type.getNumDynamicDims() != dynamic.size())
    invalid("nothing gives the sizes of its result, {0}", spelling(resultType(i)));
  Shape shape;
  for (const int64_t size : type.getShape())
    shape.push_back(mlir::ShapedType::isDynamic(size)
                        ? requireSize(dynamic.consume_front(), "a tensor cannot have the size {0}")
                        : size);
  return shape;
}

mlir::Region &Node::region(int64_t i) const {
  if (i >= op->getNumRegions() || !op->getRegion(i).hasOneBlock())
    invalid("region {0} is missing, or has several blocks", i);
  return op->getRegion(i);
}

mlir::Region &Node::callee(StringRef name) const {
  mlir::Attribute given = attribute(name);
  if (auto list = mlir::dyn_cast<mlir::ArrayAttr>(given); list && list.size() == 1)
    given = list[0];
  auto symbol = mlir::dyn_cast<mlir::SymbolRefAttr>(given);
  mlir::Operation *function = symbol ? walker.symbols.lookupNearestSymbolFrom(op, symbol) : nullptr;
  if (!function || function->getNumRegions() != 1 || function->getRegion(0).empty())
    invalid("{0} is not a function with a body in this file", spelling(given));
  return function->getRegion(0);
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

mlir::Attribute Node::find(StringRef name) const {
  if (const mlir::Attribute own = op->getAttr(name))
    return own;
  for (const mlir::NamedAttribute outer : attributesOf(op))
    if (auto inner = mlir::dyn_cast<mlir::DictionaryAttr>(outer.getValue()))
      if (const mlir::Attribute nested = inner.get(name))
        return nested;
  return {};
}

mlir::Attribute Node::attribute(StringRef name) const {
  const mlir::Attribute found = find(name);
  if (!found)
    invalid("it needs the attribute '{0}'", name);
  return found;
}

[[noreturn]] static void wrongKind(StringRef name, mlir::Attribute found, const char *needed) {
  invalid("the attribute '{0}' is {1}, but must be {2}", name, spelling(found), needed);
}

static bool appendIntegers(mlir::Attribute attribute, Axes &all) {
  const auto append = [&](const llvm::APInt &value) {
    all.push_back(value.getBitWidth() == 1 ? value.getBoolValue()
                                           : value.sextOrTrunc(64).getSExtValue());
    return true;
  };
  return llvm::TypeSwitch<mlir::Attribute, bool>(attribute)
      .Case([&](mlir::IntegerAttr one) { return append(one.getValue()); })
      .Case<mlir::DenseI64ArrayAttr, mlir::DenseI32ArrayAttr, mlir::DenseBoolArrayAttr>(
          [&](auto list) {
            llvm::append_range(all, list.asArrayRef());
            return true;
          })
      .Case([&](mlir::DenseIntElementsAttr list) {
        return list.size() <= 2 * kLargestRank && llvm::all_of(list, append);
      })
      .Case([&](mlir::ArrayAttr list) {
        return llvm::all_of(list, [&](mlir::Attribute item) { return appendIntegers(item, all); });
      })
      .Default(false);
}

Axes Node::integers(StringRef name) const {
  Axes all;
  if (const mlir::Attribute found = find(name); found && !appendIntegers(found, all))
    wrongKind(name, found, "a short list of integers");
  return all;
}

int64_t Node::integer(StringRef name, std::optional<int64_t> otherwise) const {
  if (otherwise && !find(name))
    return *otherwise;
  if (!mlir::isa<mlir::IntegerAttr>(attribute(name)))
    wrongKind(name, find(name), "an integer");
  return integers(name).front();
}

double Node::real(StringRef name, std::optional<double> otherwise) const {
  if (otherwise && !find(name))
    return *otherwise;
  auto number = mlir::dyn_cast<mlir::FloatAttr>(attribute(name));
  if (!number)
    wrongKind(name, find(name), "a float");
  return number.getValueAsDouble();
}

StringRef Node::word(StringRef name, const char *otherwise) const {
  if (otherwise && !find(name))
    return otherwise;
  auto text = mlir::dyn_cast<mlir::StringAttr>(attribute(name));
  if (!text)
    wrongKind(name, find(name), "a name");
  return text;
}

} // namespace pliant::text
