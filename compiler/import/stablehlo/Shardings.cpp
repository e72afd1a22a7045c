//===- Shardings.cpp - Annotations that mean nothing on one device --------===//
// JAX writes Shardy's dialect even for one device, for example around the key of
// a random number generator.
//===----------------------------------------------------------------------===//

#include "compiler/import/mlir/Syntax.h"

namespace pliant::text::hlo {

using mlir::failure;
using mlir::ParseResult;

/// Skips a mesh, `<["x"=1]>`, or a sharding, `<@mesh, [{"x", ?}, {}]>`.
static ParseResult skipAngles(mlir::AsmParser &parser) {
  if (parser.parseLess())
    return failure();
  std::string text;
  mlir::StringAttr symbol;
  llvm::APInt number;
  while (parser.parseOptionalGreater())
    if (parser.parseOptionalKeywordOrString(&text) && parser.parseOptionalSymbolName(symbol) &&
        !parser.parseOptionalInteger(number).has_value() && parser.parseOptionalComma() &&
        parser.parseOptionalEqual() && parser.parseOptionalQuestion() &&
        parser.parseOptionalLSquare() && parser.parseOptionalRSquare() &&
        parser.parseOptionalLBrace() && parser.parseOptionalRBrace())
      return parser.parseGreater();
  return mlir::success();
}

static ParseResult parseShardyOp(mlir::OpAsmParser &parser, mlir::OperationState &op) {
  const llvm::StringRef name = op.name.stripDialect();
  if (mlir::StringAttr symbol; name == "mesh")
    return failure(parser.parseSymbolName(symbol) || parser.parseEqual() || skipAngles(parser) ||
                   parser.parseOptionalAttrDict(op.attributes));
  if (name != "sharding_constraint")
    return parser.emitError(parser.getNameLoc(), "is not supported: Pliant runs on one device");
  Operand operand;
  return failure(parser.parseOperand(operand) || skipAngles(parser) ||
                 parser.parseOptionalAttrDict(op.attributes) ||
                 parser.parseColonType(op.types.emplace_back()) ||
                 parser.resolveOperand(operand, op.types.back(), op.operands));
}

static constexpr Syntax kShardy{"sdy", parseShardyOp};

void addShardySyntax(mlir::DialectRegistry &registry) { registry.insert<SyntaxDialect<kShardy>>(); }

} // namespace pliant::text::hlo
