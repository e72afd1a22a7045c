//===- Queries.cpp - What parsed MLIR says, in our terms ------------------===//

#include "compiler/import/mlir/Queries.h"
#include "compiler/support/Error.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Path.h"

namespace pliant::text {

template <typename Printable>
static std::string printed(Printable printable) {
  constexpr size_t kLongest = 120;
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

std::string spelling(mlir::Type type) { return printed(type); }
std::string spelling(mlir::Attribute attribute) { return printed(attribute); }

std::optional<DType> findDType(mlir::Type element) {
  if (element.isIndex())
    return DType::I64;
  if (element.isInteger(1))
    return DType::Bool;
  if (auto integer = mlir::dyn_cast<mlir::IntegerType>(element))
    return dtypeNamed((integer.isUnsigned() ? "u" : "i") + std::to_string(integer.getWidth()));
  if (auto complex = mlir::dyn_cast<mlir::ComplexType>(element)) {
    if (complex.getElementType().isF32())
      return DType::C64;
    return complex.getElementType().isF64() ? std::optional(DType::C128) : std::nullopt;
  }
  if (element.isF32())
    return DType::F32;
  return element.isFloat() ? dtypeNamed(spelling(element)) : std::nullopt;
}

DType dtypeOf(mlir::Type element) {
  const std::optional<DType> dtype = findDType(element);
  if (!dtype)
    unsupported("the element type {0} is not supported", spelling(element));
  return *dtype;
}

std::string lineOf(mlir::FileLineColLoc position) {
  const llvm::StringRef file = llvm::sys::path::filename(position.getFilename());
  // That is how MLIR spells no name.
  return "line " + std::to_string(position.getLine()) + (file == "-" ? "" : " of " + file.str());
}

std::string placeOf(mlir::Operation *op) {
  // Line numbers mean nothing in text that the user never saw, so its ops may name their own place.
  if (auto place = op->getAttrOfType<mlir::StringAttr>("pliant.place"))
    return place.str();
  std::string name = op->getName().getStringRef().str();
  if (auto named = mlir::dyn_cast<mlir::NameLoc>(op->getLoc()))
    name += " '" + named.getName().str() + "'";
  auto position = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  return position ? lineOf(position) + " (" + name + ")" : name;
}

mlir::NamedAttrList attributesOf(mlir::Operation *op) {
  mlir::NamedAttrList all(op->getRawDictionaryAttrs());
  if (auto own = mlir::dyn_cast_if_present<mlir::DictionaryAttr>(op->getPropertiesAsAttribute()))
    all.append(own.getValue());
  return all;
}

} // namespace pliant::text
