//===- Dialect.cpp - The syntax of torch-mlir's dialects ------------------===//
#include "compiler/import/torch/Dialect.h"

#include "compiler/import/mlir/Syntax.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "llvm/ADT/StringSwitch.h"

namespace pliant::torch {

using llvm::StringRef;

namespace {

/// Reads one op. Like MLIR's own, each step returns true if it has failed.
class OpReader {
public:
  OpReader(mlir::OpAsmParser &parser, mlir::OperationState &state) : parser(parser), state(state) {}

  mlir::ParseResult read() {
    StringRef name = state.name.getStringRef();
    Form form = llvm::StringSwitch<Form>(name.split('.').second)
                    .StartsWith("constant.", &OpReader::constant)
                    .Cases({"tensor.literal", "vtensor.literal"}, &OpReader::literal)
                    .Case("prim.ListConstruct", &OpReader::functional)
                    .Case("prim.DictConstruct", &OpReader::dictionary)
                    .Case("prim.If", &OpReader::conditional)
                    .Case("prim.Loop", &OpReader::loop)
                    .Case("prim.Loop.condition", &OpReader::loopCondition)
                    .Cases({"prim.Print", "aten.format"}, &OpReader::parenthesized)
                    .Case("operator", &OpReader::namedOperator)
                    .Cases({"copy.to_tensor", "copy.to_vtensor"}, &OpReader::copy)
                    .Case("overwrite.tensor.contents", &OpReader::overwrite)
                    .Case("runtime.assert", &OpReader::assertion)
                    .Case("symbolic_int", &OpReader::symbol)
                    .Case("bind_symbolic_shape", &OpReader::binding)
                    .Default(&OpReader::plain);
    if (name.consume_front("torch_c.") && !name.ends_with("_tensor"))
      form = &OpReader::numberConversion;
    if ((this->*form)())
      return mlir::failure();
    // Without operands, the types after the colon are those of the results.
    if (operands.empty() && state.types.empty())
      std::swap(state.types, operandTypes);
    return parser.resolveOperands(operands, operandTypes, parser.getNameLoc(), state.operands);
  }

private:
  using Form = bool (OpReader::*)();

  mlir::Type torchType(StringRef text) {
    return mlir::OpaqueType::get(parser.getBuilder().getStringAttr("torch"), text);
  }
  bool operand() { return failed(parser.parseOperand(operands.emplace_back())); }
  bool operand(StringRef type) {
    operandTypes.push_back(torchType(type));
    return operand();
  }
  bool attribute(StringRef name) {
    mlir::Attribute value;
    return failed(parser.parseAttribute(value, name, state.attributes));
  }
  bool attributes() { return failed(parser.parseOptionalAttrDict(state.attributes)); }
  bool colonResult() { return failed(parser.parseColonType(state.types.emplace_back())); }
  bool region() { return failed(parser.parseRegion(*state.addRegion())); }

  /// `keyword(%a, %b : A, B)`
  bool group(StringRef keyword) {
    return parser.parseKeyword(keyword) || parser.parseLParen() ||
           parser.parseOperandList(operands) || parser.parseOptionalColonTypeList(operandTypes) ||
           parser.parseRParen();
  }

  /// `{attrs} : A, B -> R`, where casts have `to` for the arrow.
  bool types() {
    if (attributes() || parser.parseOptionalColonTypeList(operandTypes))
      return true;
    bool hasResults =
        succeeded(parser.parseOptionalArrow()) || succeeded(parser.parseOptionalKeyword("to"));
    return hasResults && parser.parseTypeList(state.types);
  }

  /// `{attrs} : (A, B) -> R`
  bool functionType() {
    mlir::FunctionType type;
    if (attributes() || parser.parseColonType(type))
      return true;
    llvm::append_range(operandTypes, type.getInputs());
    state.addTypes(type.getResults());
    return false;
  }

  bool plain() { return parser.parseOperandList(operands) || types(); }
  bool functional() { return parser.parseOperandList(operands) || functionType(); }
  bool parenthesized() {
    return parser.parseOperandList(operands, mlir::AsmParser::Delimiter::Paren) || types();
  }

  bool constant() {
    StringRef kind = state.name.getStringRef().rsplit('.').second;
    state.addTypes(torchType(kind == "device" ? "Device" : kind));
    if (kind == "float") {
      double value = 0;
      if (parser.parseFloat(value))
        return true;
      state.addAttribute("value", parser.getBuilder().getF64FloatAttr(value));
      return attributes();
    }
    return (kind != "none" && attribute("value")) || attributes();
  }

  bool literal() {
    return parser.parseLParen() || attribute("value") || parser.parseRParen() || attributes() ||
           colonResult();
  }

  bool dictionary() {
    return group("keys") || group("values") || attributes() ||
           parser.parseArrowTypeList(state.types);
  }

  bool conditional() {
    return operand("bool") || parser.parseArrowTypeList(state.types) || region() ||
           parser.parseKeyword("else") || region() || attributes();
  }

  bool loop() {
    return operand() || parser.parseComma() || operand() || parser.parseComma() ||
           parser.parseKeyword("init") ||
           parser.parseOperandList(operands, mlir::AsmParser::Delimiter::Paren) || region() ||
           functionType();
  }

  bool loopCondition() {
    return operand("bool") || parser.parseComma() || group("iter") || attributes();
  }

  bool namedOperator() {
    std::string name;
    if (parser.parseString(&name) ||
        parser.parseOperandList(operands, mlir::AsmParser::Delimiter::Paren) || functionType())
      return true;
    state.addAttribute("name", parser.getBuilder().getStringAttr(name));
    for (bool isFirst = true; isFirst || succeeded(parser.parseOptionalComma()); isFirst = false) {
      std::unique_ptr<mlir::Region> body;
      mlir::OptionalParseResult parsed = parser.parseOptionalRegion(body);
      if (!parsed.has_value() || failed(*parsed))
        return parsed.has_value();
      state.addRegion(std::move(body));
    }
    return false;
  }

  /// The operand's type is the result's, with or without its "v".
  bool copy() {
    if (operand() || attributes() || colonResult())
      return true;
    auto result = mlir::dyn_cast<mlir::OpaqueType>(state.types.front());
    if (!result)
      return failed(parser.emitError(parser.getNameLoc(), "the result must be a Torch tensor"));
    StringRef text = result.getTypeData();
    operandTypes.push_back(torchType(text.consume_front("v") ? text.str() : "v" + text.str()));
    return false;
  }

  bool overwrite() {
    return operand() || parser.parseKeyword("overwrites") || operand() || types();
  }

  bool assertion() {
    return operand("bool") || parser.parseComma() || attribute("message") || attributes();
  }

  bool symbol() {
    std::string name;
    if (parser.parseString(&name))
      return true;
    state.addAttribute("symbol_name", parser.getBuilder().getStringAttr(name));
    return types();
  }

  bool binding() {
    if (operand() || parser.parseComma() ||
        parser.parseOperandList(operands, mlir::AsmParser::Delimiter::Square) ||
        parser.parseComma() || attribute("shape_expressions") || types())
      return true;
    operandTypes.resize(operands.size(), torchType("int"));
    return false;
  }

  /// `torch_c.to_i64 %x` and the like, whose names give both types.
  bool numberConversion() {
    auto [direction, builtin] = state.name.getStringRef().split('.').second.split('_');
    mlir::Builder builder = parser.getBuilder();
    auto [from, to] = llvm::StringSwitch<std::pair<mlir::Type, mlir::Type>>(builtin)
                          .Case("i1", {torchType("bool"), builder.getI1Type()})
                          .Case("f64", {torchType("float"), builder.getF64Type()})
                          .Default({torchType("int"), builder.getI64Type()});
    if (direction == "from")
      std::swap(from, to);
    operandTypes.push_back(from);
    state.addTypes(to);
    return operand() || attributes();
  }

  mlir::OpAsmParser &parser;
  mlir::OperationState &state;
  llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> operands;
  llvm::SmallVector<mlir::Type, 4> operandTypes;
};

} // namespace

static mlir::ParseResult parseOp(mlir::OpAsmParser &parser, mlir::OperationState &state) {
  return OpReader(parser, state).read();
}

static constexpr text::Syntax kTorch{"torch", parseOp}, kConversions{"torch_c", parseOp};

void addDialects(mlir::DialectRegistry &registry) {
  registry.insert<text::SyntaxDialect<kTorch>, text::SyntaxDialect<kConversions>>();
}

bool isTorch(mlir::Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  return dialect == "torch" || dialect == "torch_c";
}

bool isTorch(mlir::Type type) {
  auto opaque = mlir::dyn_cast<mlir::OpaqueType>(type);
  return opaque && opaque.getDialectNamespace() == "torch";
}

mlir::Attribute attributeOf(mlir::Operation *op, StringRef name) {
  auto properties = mlir::dyn_cast_if_present<mlir::DictionaryAttr>(op->getPropertiesAsAttribute());
  return properties && properties.contains(name) ? properties.get(name) : op->getAttr(name);
}

int64_t integerOf(mlir::IntegerAttr attribute) {
  return attribute.getValue().sextOrTrunc(64).getSExtValue();
}

} // namespace pliant::torch
