//===- LinalgExtSyntax.cpp - How tm_tensor and iree_linalg_ext print ------===//
// The two dialects have one origin, and their ops one form: fields, groups of
// operands, perhaps a body, and the types of the results.
//
//   tm_tensor.scan dimension(1) inclusive(true) ins(%x : A) outs(%y, %z : B, C)
//       {...} -> B, C
//===----------------------------------------------------------------------===//

#include "compiler/import/mlir/Syntax.h"

#include "mlir/IR/Builders.h"

namespace pliant::text::upstream {

using llvm::StringRef;
using mlir::failure;
using mlir::OpAsmParser;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::success;

/// `key = attribute, key>`, after the `<`.
static ParseResult parseProperties(OpAsmParser &parser, OperationState &op) {
  const auto parseProperty = [&] {
    StringRef key;
    mlir::Attribute value = parser.getBuilder().getUnitAttr();
    if (parser.parseKeyword(&key) ||
        (succeeded(parser.parseOptionalEqual()) && parser.parseAttribute(value)))
      return failure();
    op.attributes.set(key, value);
    return success();
  };
  return failure(parser.parseCommaSeparatedList(parseProperty) || parser.parseGreater());
}

/// What follows the name of a field: `(value)`, `= value`, or nothing.
static ParseResult parseField(OpAsmParser &parser, OperationState &op, StringRef name) {
  mlir::Attribute value = parser.getBuilder().getUnitAttr();
  if (succeeded(parser.parseOptionalLParen())
          ? parsePlain(parser, value) || parser.parseRParen()
          : succeeded(parser.parseOptionalEqual()) && parsePlain(parser, value))
    return failure();
  op.attributes.set(name, value);
  return success();
}

/// All up to the operands that `outs` has, and those too.
static ParseResult parseHead(OpAsmParser &parser, OperationState &op) {
  for (StringRef word; word != "outs";) {
    if ((succeeded(parser.parseOptionalLess()) && parseProperties(parser, op)) ||
        parser.parseOptionalAttrDict(op.attributes))
      return failure();
    if (parser.parseOptionalKeyword(&word))
      return parser.emitError(parser.getNameLoc(), "is not supported, or lacks its `outs`");
    if (word == "ins" || word == "outs" ? parseTypedOperands(parser, op.operands)
                                        : parseField(parser, op, word))
      return failure();
  }
  return success();
}

/// `%a, %b : A, B`, or nothing.
static ParseResult parseYield(OpAsmParser &parser, OperationState &op) {
  llvm::SmallVector<Operand> operands;
  llvm::SmallVector<mlir::Type> types;
  return failure(parser.parseOptionalAttrDict(op.attributes) || parser.parseOperandList(operands) ||
                 parser.parseOptionalColonTypeList(types) ||
                 parser.resolveOperands(operands, types, parser.getNameLoc(), op.operands));
}

/// `2 : index`
static ParseResult parseIndex(OpAsmParser &parser, OperationState &op) {
  mlir::Attribute loop;
  if (parsePlain(parser, loop))
    return failure();
  op.attributes.set("dim", loop);
  return parser.parseColonTypeList(op.types);
}

static ParseResult parseExtensionOp(OpAsmParser &parser, OperationState &op) {
  if (op.name.stripDialect() == "yield")
    return parseYield(parser, op);
  if (op.name.stripDialect() == "index")
    return parseIndex(parser, op);
  if (parseHead(parser, op) || (succeeded(parser.parseOptionalKeyword("index_base")) &&
                                parseTypedOperands(parser, op.operands)))
    return failure();
  std::unique_ptr<mlir::Region> body;
  if (const mlir::OptionalParseResult parsed = parser.parseOptionalRegion(body);
      parsed.has_value()) {
    if (failed(*parsed))
      return failure();
    op.addRegion(std::move(body));
  }
  if (parser.parseOptionalArrow() && parser.parseOptionalColon())
    return parser.emitError(parser.getNameLoc(), "must have results, and work on tensors");
  return parser.parseTypeList(op.types);
}

static constexpr Syntax kIree{"iree_linalg_ext", parseExtensionOp},
    kTorchMlir{"tm_tensor", parseExtensionOp};

void addLinalgExtSyntax(mlir::DialectRegistry &registry) {
  registry.insert<SyntaxDialect<kIree>, SyntaxDialect<kTorchMlir>>();
}

} // namespace pliant::text::upstream
