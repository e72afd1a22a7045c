//===- Types.cpp - What a type of the Torch dialect declares --------------===//
#include "compiler/import/torch/Types.h"

#include "compiler/import/mlir/Queries.h"
#include "compiler/import/torch/Dialect.h"
#include "compiler/support/Error.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/StringSwitch.h"

namespace pliant::torch {

using llvm::StringRef;

/// Splits "a, b<c, d>" at the commas that are outside all brackets.
static llvm::SmallVector<StringRef> splitArguments(StringRef text) {
  llvm::SmallVector<StringRef> parts;
  size_t start = 0;
  int depth = 0;
  for (auto [position, c] : llvm::enumerate(text)) {
    depth += StringRef("<[").contains(c) - StringRef(">]").contains(c);
    if (c == ',' && depth == 0)
      parts.push_back(text.slice(std::exchange(start, position + 1), position).trim());
  }
  if (!text.trim().empty())
    parts.push_back(text.substr(start).trim());
  return parts;
}

static std::optional<DType> dtypeSpelled(StringRef text) {
  if (text == "i1")
    return DType::Bool;
  if (text.starts_with("complex<"))
    return dtypeNamed(text == "complex<f32>" ? "c64" : text == "complex<f64>" ? "c128" : "");
  if (text.consume_front("ui"))
    return dtypeNamed("u" + text.str());
  text.consume_front("s");
  return dtypeNamed(text);
}

static Type parseType(StringRef text) {
  using enum Type::Kind;
  text.consume_front("!torch.");
  auto [name, rest] = text.split('<');
  llvm::SmallVector<StringRef> arguments = splitArguments(rest.rtrim().drop_back(!rest.empty()));
  Type type =
      llvm::StringSwitch<Type>(name)
          .Case("tensor", {.kind = Tensor, .isMutable = true})
          .Case("vtensor", {Tensor})
          .Case("bool", {Number, DType::Bool})
          .Case("int", {Number, DType::I64})
          .Case("float", {Number, DType::F64})
          .Case("none", {None})
          .Cases({"list", "dict"}, {.kind = name == "list" ? List : Other, .isMutable = true})
          .Case("tuple", {Tuple})
          .Case("optional", {Optional})
          .Default({Other});
  if (type.kind != Tensor) {
    for (StringRef argument : arguments) {
      type.elements.push_back(parseType(argument));
      type.isMutable |= type.elements.back().isMutable;
    }
    if ((type.kind == List || type.kind == Optional) && type.elements.size() != 1)
      type.kind = Other;
    return type;
  }
  if (arguments.size() < 2)
    return type;
  type.dtype = dtypeSpelled(arguments[1]);
  if (arguments[0].consume_front("[") && arguments[0].consume_back("]")) {
    type.shape.emplace();
    for (StringRef size : splitArguments(arguments[0])) {
      Dimension &dimension = type.shape->emplace_back();
      if (size != "?" && (size.getAsInteger(10, dimension.size) || dimension.size < 0))
        invalid("'{0}' is not a size, in the type !torch.{1}", size, text);
    }
  }
  return type;
}

Type Type::of(mlir::Type type) {
  if (isTorch(type))
    return parseType(mlir::cast<mlir::OpaqueType>(type).getTypeData());
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor) {
    std::optional<DType> dtype = text::findDType(type);
    return {dtype ? Kind::Number : Kind::Other, dtype};
  }
  std::vector<Dimension> shape;
  for (int64_t size : tensor.getShape())
    shape.push_back({mlir::ShapedType::isDynamic(size) ? Dimension::kDynamic : size});
  return {Kind::Tensor, text::findDType(tensor.getElementType()), shape};
}

} // namespace pliant::torch
