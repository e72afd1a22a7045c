//===- Syntax.cpp - Pieces of syntax that dialects share ------------------===//

#include "compiler/import/mlir/Syntax.h"

#include "mlir/IR/Builders.h"

#include <cstring>

namespace pliant::text {

using llvm::StringRef;
using mlir::AsmParser;
using mlir::Attribute;
using mlir::failure;
using mlir::OpAsmParser;
using mlir::ParseResult;
using mlir::success;

mlir::OptionalParseResult parseOptionalOperand(OpAsmParser &parser,
                                               llvm::SmallVectorImpl<Operand> &operands) {
  Operand operand;
  const mlir::OptionalParseResult result = parser.parseOptionalOperand(operand);
  if (result.has_value())
    operands.push_back(operand);
  return result;
}

ParseResult parseTypedOperands(OpAsmParser &parser, llvm::SmallVectorImpl<mlir::Value> &operands) {
  llvm::SmallVector<Operand> names;
  llvm::SmallVector<mlir::Type> types;
  return failure(parser.parseLParen() || parser.parseOperandList(names) ||
                 parser.parseOptionalColonTypeList(types) || parser.parseRParen() ||
                 parser.resolveOperands(names, types, parser.getNameLoc(), operands));
}

ParseResult parseFields(AsmParser &parser, mlir::NamedAttrList &fields) {
  StringRef key;
  while (succeeded(parser.parseOptionalKeyword(&key))) {
    Attribute value;
    if (parser.parseEqual() || parsePlain(parser, value))
      return failure();
    fields.set(key, value);
    if (parser.parseOptionalComma())
      break;
  }
  return success();
}

ParseResult parsePlain(AsmParser &parser, Attribute &value) {
  mlir::Builder &builder = parser.getBuilder();
  mlir::NamedAttrList fields;
  const auto finish = [&](bool failed, Attribute parsed) {
    value = parsed;
    return failure(failed);
  };
  if (succeeded(parser.parseOptionalLess())) {
    const bool failed = parseFields(parser, fields) || parser.parseGreater();
    return finish(failed, builder.getDictionaryAttr(fields));
  }
  if (succeeded(parser.parseOptionalLBrace())) {
    const bool failed = parseFields(parser, fields) || parser.parseRBrace();
    return finish(failed, builder.getDictionaryAttr(fields));
  }
  if (succeeded(parser.parseOptionalLSquare())) {
    llvm::SmallVector<Attribute> items;
    const auto parseItem = [&] { return parsePlain(parser, items.emplace_back()); };
    if (parser.parseOptionalRSquare() &&
        (parser.parseCommaSeparatedList(parseItem) || parser.parseRSquare()))
      return failure();
    return finish(false, builder.getArrayAttr(items));
  }
  if (succeeded(parser.parseOptionalQuestion()))
    return finish(false, builder.getI64IntegerAttr(mlir::ShapedType::kDynamic));
  if (StringRef word; succeeded(parser.parseOptionalKeyword(&word))) {
    if (word == "true" || word == "false")
      return finish(false, builder.getBoolAttr(word == "true"));
    return finish(false, builder.getStringAttr(word));
  }
  if (std::string text; succeeded(parser.parseOptionalString(&text)))
    return finish(false, builder.getStringAttr(text));
  // A colon after a number belongs to the op, so the number's type is given. The text ends in a
  // null.
  const char *next = parser.getCurrentLocation().getPointer();
  if (const size_t digits = std::strspn(next, "-0123456789"); digits > 0)
    return parser.parseAttribute(value, next[digits] == '.' ? mlir::Type(builder.getF64Type())
                                                            : builder.getI64Type());
  return parser.parseAttribute(value);
}

ParseResult parseTypedValue(OpAsmParser &parser, mlir::OperationState &op, mlir::Type &type) {
  mlir::TypedAttr value;
  if (parser.parseOptionalAttrDict(op.attributes) || parser.parseAttribute(value) ||
      parser.parseOptionalAttrDict(op.attributes))
    return failure();
  op.attributes.set("value", value);
  type = value.getType();
  return success();
}

} // namespace pliant::text
