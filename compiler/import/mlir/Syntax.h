//===- Syntax.h - Dialects of which we know only the syntax ---------------===//
// StableHLO's and IREE's dialects are not to be had as libraries. Their ops are
// parsed into unregistered ones, and their attributes into builtin ones.
//===----------------------------------------------------------------------===//
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/OpImplementation.h"

namespace pliant::text {

struct Syntax {
  llvm::StringLiteral dialect;
  mlir::ParseResult (*parseOp)(mlir::OpAsmParser &, mlir::OperationState &);
  /// Gives nothing for an attribute that no import reads.
  std::optional<mlir::Attribute> (*parseAttribute)(mlir::AsmParser &) = nullptr;
};

template <const Syntax &kSyntax>
class SyntaxDialect : public mlir::Dialect {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SyntaxDialect)

  explicit SyntaxDialect(mlir::MLIRContext *context)
      : Dialect(kSyntax.dialect, context, resolveTypeID()) {
    allowUnknownOperations();
    allowUnknownTypes();
  }
  static constexpr llvm::StringLiteral getDialectNamespace() { return kSyntax.dialect; }

  std::optional<ParseOpHook> getParseOperationHook(llvm::StringRef) const override {
    return ParseOpHook(*kSyntax.parseOp);
  }

  mlir::Attribute parseAttribute(mlir::DialectAsmParser &parser, mlir::Type) const override {
    const auto known = kSyntax.parseAttribute ? kSyntax.parseAttribute(parser) : std::nullopt;
    return known.value_or(mlir::UnitAttr::get(getContext()));
  }

  /// A token only orders effects, and is no value.
  mlir::Type parseType(mlir::DialectAsmParser &parser) const override {
    if (parser.getFullSymbolSpec() == "token")
      return mlir::NoneType::get(getContext());
    return Dialect::parseType(parser);
  }
};

using Operand = mlir::OpAsmParser::UnresolvedOperand;

/// Appends the next token to `operands` if it is one. Fails only if that is malformed.
mlir::OptionalParseResult parseOptionalOperand(mlir::OpAsmParser &parser,
                                               llvm::SmallVectorImpl<Operand> &operands);
/// `(%a, %b : A, B)`, whose values are appended to `operands`.
mlir::ParseResult parseTypedOperands(mlir::OpAsmParser &parser,
                                     llvm::SmallVectorImpl<mlir::Value> &operands);
/// A number, a word, a list `[a, b]`, fields `<key = a>` or `{key = a}`, or any other attribute.
mlir::ParseResult parsePlain(mlir::AsmParser &parser, mlir::Attribute &value);
/// `key = a, key = b`, perhaps none.
mlir::ParseResult parseFields(mlir::AsmParser &parser, mlir::NamedAttrList &fields);
/// `{attributes} value {attributes}`, where the value goes into the attribute `value`.
mlir::ParseResult parseTypedValue(mlir::OpAsmParser &parser, mlir::OperationState &op,
                                  mlir::Type &type);

void addCheckSyntax(mlir::DialectRegistry &registry);
namespace hlo {
void addDialects(mlir::DialectRegistry &registry);
void addShardySyntax(mlir::DialectRegistry &registry);
} // namespace hlo
namespace tosa {
void addDialects(mlir::DialectRegistry &registry);
/// Rewrites the syntax that later versions of MLIR print. Returns nothing if there is none.
std::optional<std::string> respellClauses(llvm::StringRef text);
/// Keeps MLIR's verifiers from refusing what is valid.
void prepareForVerifiers(mlir::ModuleOp module);
} // namespace tosa
namespace upstream {
void addDialects(mlir::DialectRegistry &registry);
void addIreeSyntax(mlir::DialectRegistry &registry);
void addLinalgExtSyntax(mlir::DialectRegistry &registry);
void addOlderOps(mlir::DialectRegistry &registry);
/// Adds what today's verifiers want of ops that had less to say in earlier releases.
mlir::LogicalResult completeOlderOps(mlir::Operation *module);
} // namespace upstream

} // namespace pliant::text
