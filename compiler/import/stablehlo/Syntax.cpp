//===- Syntax.cpp - How StableHLO, CHLO and MHLO are printed --------------===//
// Nearly every custom form is a list of operands and fields, and then types:
//
//   stablehlo.pad %x, %zero, low = [0], high = [1], interior = [0] : (A, B) -> C
//
// One parser reads them all, and renames the fields to the attributes of the
// generic form. So an op that we cannot import can still be named.
//===----------------------------------------------------------------------===//

#include "compiler/import/mlir/Syntax.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringMap.h"

namespace pliant::text::hlo {

using llvm::SmallVector;
using llvm::StringRef;
using mlir::AsmParser;
using mlir::Attribute;
using mlir::failure;
using mlir::NamedAttrList;
using mlir::OpAsmParser;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::success;
using mlir::Type;

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

/// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`, or `raw` and the fields that this stands for.
static ParseResult parseConvolutionAxes(AsmParser &parser, NamedAttrList &fields) {
  if (succeeded(parser.parseOptionalKeyword("raw")))
    return parseFields(parser, fields);
  mlir::Builder &builder = parser.getBuilder();
  const auto parseLayout = [&](const std::string &tensor) -> ParseResult {
    static const llvm::StringMap<std::string> kRoles = {
        {"b", "batch"}, {"f", "feature"}, {"i", "input_feature"}, {"o", "output_feature"}};
    std::map<int64_t, int64_t> spatial;
    int64_t axis = 0;
    const auto parseAxis = [&]() -> ParseResult {
      StringRef role;
      if (int64_t number = 0; parser.parseOptionalKeyword(&role, {"b", "f", "i", "o"}))
        return failure(parser.parseInteger(number) || !spatial.emplace(number, axis++).second);
      fields.set(tensor + "_" + kRoles.at(role) + "_dimension", builder.getI64IntegerAttr(axis++));
      return success();
    };
    if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseAxis))
      return parser.emitError(parser.getCurrentLocation(), "expected a layout like [b, 0, 1, f]");
    fields.set(tensor + "_spatial_dimensions",
               builder.getDenseI64ArrayAttr(llvm::to_vector(llvm::make_second_range(spatial))));
    return success();
  };
  return failure(parseLayout("input") || parser.parseKeyword("x") || parseLayout("kernel") ||
                 parser.parseArrow() || parseLayout("output"));
}

static Attribute parseBounds(AsmParser &parser) {
  SmallVector<int64_t> bounds;
  const auto parseBound = [&]() -> ParseResult {
    bounds.push_back(mlir::ShapedType::kDynamic);
    return succeeded(parser.parseOptionalQuestion()) ? success()
                                                     : parser.parseInteger(bounds.back());
  };
  const bool isLongForm = succeeded(parser.parseOptionalKeyword("bounds"));
  if ((isLongForm && (parser.parseEqual() || parser.parseLSquare())) ||
      parser.parseCommaSeparatedList(parseBound))
    return {};
  return parser.getBuilder().getDenseI64ArrayAttr(bounds);
}

/// `#stablehlo<precision HIGH>` becomes a string, and `#stablehlo.dot<...>` a dictionary.
static std::optional<Attribute> parseAttribute(AsmParser &parser) {
  // Until 2022 the first was written `#mhlo<"precision HIGH">`.
  if (std::string quoted; succeeded(parser.parseOptionalString(&quoted)))
    return parser.getBuilder().getStringAttr(StringRef(quoted).rsplit(' ').second);
  StringRef kind, word;
  if (parser.parseOptionalKeyword(&kind))
    return std::nullopt;
  if (succeeded(parser.parseOptionalKeyword(&word)))
    return parser.getBuilder().getStringAttr(word);
  if (parser.parseOptionalLess())
    return std::nullopt;
  if (kind == "bounds" || kind == "type_extensions")
    return parseBounds(parser);
  if (!llvm::is_contained({"conv", "dot", "gather", "scatter", "ragged_dot"}, kind))
    return std::nullopt;
  NamedAttrList fields;
  if ((kind == "conv" ? parseConvolutionAxes(parser, fields) : parseFields(parser, fields)) ||
      parser.parseGreater())
    return Attribute();
  return fields.getDictionary(parser.getContext());
}

//===----------------------------------------------------------------------===//
// The common form
//===----------------------------------------------------------------------===//

static StringRef attributeFor(StringRef op, StringRef field) {
  static const std::map<std::pair<StringRef, StringRef>, StringRef> kNames = {
      {{"broadcast", "sizes"}, "broadcast_sizes"},
      {{"broadcast_in_dim", "dims"}, "broadcast_dimensions"},
      {{"concatenate", "dim"}, "dimension"},
      {{"convolution", "lhs_dilate"}, "lhs_dilation"},
      {{"convolution", "pad"}, "padding"},
      {{"convolution", "reverse"}, "window_reversal"},
      {{"convolution", "rhs_dilate"}, "rhs_dilation"},
      {{"convolution", "stride"}, "window_strides"},
      {{"dynamic_broadcast_in_dim", "dims"}, "broadcast_dimensions"},
      {{"dynamic_iota", "dim"}, "iota_dimension"},
      {{"dynamic_slice", "sizes"}, "slice_sizes"},
      {{"einsum", "config"}, "einsum_config"},
      {{"fft", "length"}, "fft_length"},
      {{"fft", "type"}, "fft_type"},
      {{"get_dimension_size", "dim"}, "dimension"},
      {{"iota", "dim"}, "iota_dimension"},
      {{"pad", "high"}, "edge_padding_high"},
      {{"pad", "interior"}, "interior_padding"},
      {{"pad", "low"}, "edge_padding_low"},
      {{"reverse", "dims"}, "dimensions"},
      {{"rng", "distribution"}, "rng_distribution"},
      {{"rng_bit_generator", "algorithm"}, "rng_algorithm"},
      {{"set_dimension_size", "dim"}, "dimension"},
      {{"transpose", "dims"}, "permutation"},
      {{"unary_einsum", "config"}, "einsum_config"},
  };
  const auto found = kNames.find({op, field});
  return found == kNames.end() ? field : found->second;
}

namespace {

class OpParser {
public:
  OpParser(OpAsmParser &parser, OperationState &op)
      : parser(parser), builder(parser.getBuilder()), op(op), name(op.name.stripDialect()) {}

  ParseResult parse() {
    if (name == "constant")
      return parseConstant();
    if (name == "while")
      return parseWhile();
    if (name == "reduce")
      return parseReduce();
    if (name == "optimization_barrier" && succeeded(parser.parseOptionalLParen()))
      return parser.parseRParen();
    if (parseHead() || parser.parseOptionalAttrDict(op.attributes))
      return failure();
    return name == "return" && operands.empty() ? success() : parseTypes();
  }

private:
  /// All that stands before the dictionary of attributes.
  ParseResult parseHead() {
    mlir::StringAttr text;
    if (name == "custom_call" && parser.parseSymbolName(text, "call_target_name", op.attributes))
      return failure();
    if (name == "composite" &&
        parser.parseAttribute(text, builder.getNoneType(), "name", op.attributes))
      return failure();
    if (name == "optimization_barrier" && parser.parseOptionalAttrDict(op.attributes))
      return failure();

    const bool parenthesized = succeeded(parser.parseOptionalLParen());
    if (parseItems() || (parenthesized && (parser.parseRParen() || parseItems())))
      return failure();
    if (name == "slice")
      return parseRanges();
    if (name != "get_tuple_element")
      return success();
    Attribute index;
    if (parser.parseLSquare() || parsePlain(parser, index))
      return failure();
    op.attributes.set("index", index);
    return parser.parseRSquare();
  }

  ParseResult parseItems() {
    do {
      const mlir::OptionalParseResult operand = parseOptionalOperand(parser, operands);
      if (operand.has_value() && failed(*operand))
        return failure();
      if (StringRef word; !operand.has_value() && succeeded(parser.parseOptionalKeyword(&word))) {
        // Only a comparison has bare words, one on each side of its operands.
        if (parser.parseOptionalEqual())
          op.attributes.set(operands.empty() ? "comparison_direction" : "compare_type",
                            builder.getStringAttr(word));
        else if (parseField(word))
          return failure();
      }
    } while (succeeded(parser.parseOptionalComma()));
    return success();
  }

  ParseResult parseField(StringRef field) {
    if (field == "dim_numbers")
      return parseConvolutionAxes(parser, op.attributes);
    Attribute value;
    if (parsePlain(parser, value))
      return failure();
    if (field.consume_back("_dims")) {
      op.attributes.set(("lhs_" + field + "_dimensions").str(), value);
      if (parser.parseKeyword("x") || parsePlain(parser, value))
        return failure();
      op.attributes.set(("rhs_" + field + "_dimensions").str(), value);
    } else if (auto window = mlir::dyn_cast<mlir::DictionaryAttr>(value)) {
      for (const mlir::NamedAttribute entry : window)
        op.attributes.set(attributeFor(name, entry.getName()), entry.getValue());
    } else if (auto format = mlir::dyn_cast<mlir::StringAttr>(value); format && field == "format") {
      return setFormat(format);
    } else {
      op.attributes.set(attributeFor(name, field), value);
    }
    return success();
  }

  ParseResult setFormat(StringRef format) {
    int32_t exponent = 0, mantissa = 0;
    if (!format.consume_front("e") || format.consumeInteger(10, exponent) ||
        !format.consume_front("m") || format.getAsInteger(10, mantissa))
      return parser.emitError(parser.getNameLoc(), "expected a format like e5m10");
    op.attributes.set("exponent_bits", builder.getI32IntegerAttr(exponent));
    op.attributes.set("mantissa_bits", builder.getI32IntegerAttr(mantissa));
    return success();
  }

  /// `[0:4, 1:9:2]`
  ParseResult parseRanges() {
    SmallVector<int64_t> starts, limits, strides;
    const auto parseRange = [&] {
      strides.push_back(1);
      return failure(
          parser.parseInteger(starts.emplace_back()) || parser.parseColon() ||
          parser.parseInteger(limits.emplace_back()) ||
          (succeeded(parser.parseOptionalColon()) && parser.parseInteger(strides.back())));
    };
    if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseRange))
      return failure();
    op.attributes.set("start_indices", builder.getDenseI64ArrayAttr(starts));
    op.attributes.set("limit_indices", builder.getDenseI64ArrayAttr(limits));
    op.attributes.set("strides", builder.getDenseI64ArrayAttr(strides));
    return success();
  }

  /// `: (A, B) -> C`, `: A, B -> C`, or fewer types from which the rest follow.
  ParseResult parseTypes() {
    SmallVector<Type> types;
    if (parser.parseColonTypeList(types) || parser.parseOptionalArrowTypeList(op.types))
      return failure();
    if (auto function = mlir::dyn_cast<mlir::FunctionType>(types.front())) {
      types.assign(function.getInputs().begin(), function.getInputs().end());
      op.addTypes(function.getResults());
    } else if (op.types.empty() && name != "return") {
      inferTypes(types);
    }
    return parser.resolveOperands(operands, types, parser.getNameLoc(), op.operands);
  }

  void inferTypes(SmallVector<Type> &types) {
    if (name == "optimization_barrier")
      return op.addTypes(types);
    const Type result = types.back();
    op.addTypes(result);
    auto tensor = mlir::dyn_cast<mlir::TensorType>(result);
    auto complex = tensor ? mlir::dyn_cast<mlir::ComplexType>(tensor.getElementType()) : nullptr;
    if (auto tuple = mlir::dyn_cast<mlir::TupleType>(result); tuple && name == "tuple")
      types.assign(tuple.begin(), tuple.end());
    else if (complex && name == "complex")
      types.assign(2, tensor.clone(complex.getElementType()));
    else
      types.resize(operands.size(), result);
  }

  /// `dense<1> : T`, or for a quantized type `() <{value = dense<1> : S}> : () -> T`.
  ParseResult parseConstant() {
    if (parser.parseOptionalLParen())
      return parseTypedValue(parser, op, op.types.emplace_back());
    return failure(parser.parseRParen() ||
                   (succeeded(parser.parseOptionalLess()) &&
                    (parser.parseOptionalAttrDict(op.attributes) || parser.parseGreater())) ||
                   parser.parseOptionalAttrDict(op.attributes) || parseTypes());
  }

  /// `(%i = %zero) : T cond {...} do {...}`
  ParseResult parseWhile() {
    SmallVector<OpAsmParser::Argument> arguments;
    if (parser.parseAssignmentList(arguments, operands) ||
        (!operands.empty() && parser.parseColonTypeList(op.types)) ||
        parser.resolveOperands(operands, op.types, parser.getNameLoc(), op.operands))
      return failure();
    for (auto [argument, type] : llvm::zip_equal(arguments, op.types))
      argument.type = type;
    return failure(parser.parseOptionalAttrDictWithKeyword(op.attributes) ||
                   parser.parseKeyword("cond") || parser.parseRegion(*op.addRegion(), arguments) ||
                   parser.parseKeyword("do") || parser.parseRegion(*op.addRegion(), arguments));
  }

  /// `(%x init: %zero) applies stablehlo.add across dimensions = [0] : T`, or without `applies`,
  /// and then `reducer(%a: T, %b: T) {...}` with a pair for each operand.
  ParseResult parseReduce() {
    SmallVector<Operand> initial;
    const auto parseOperandPair = [&] {
      return failure(parser.parseLParen() || parser.parseOperand(operands.emplace_back()) ||
                     parser.parseKeyword("init") || parser.parseColon() ||
                     parser.parseOperand(initial.emplace_back()) || parser.parseRParen());
    };
    StringRef applied;
    if (parser.parseCommaSeparatedList(parseOperandPair) ||
        (succeeded(parser.parseOptionalKeyword("applies")) && parser.parseKeyword(&applied)))
      return failure();
    operands.append(initial);
    if (parser.parseKeyword("across") || parser.parseKeyword("dimensions") || parser.parseEqual() ||
        parseField("dimensions") || parser.parseOptionalAttrDict(op.attributes) || parseTypes())
      return failure();
    if (!applied.empty())
      return addBodyApplying(applied);

    SmallVector<OpAsmParser::Argument> running, next;
    if (parser.parseKeyword("reducer"))
      return failure();
    while (succeeded(parser.parseOptionalLParen()))
      if (parser.parseArgument(running.emplace_back(), /*allowType=*/true) || parser.parseComma() ||
          parser.parseArgument(next.emplace_back(), /*allowType=*/true) || parser.parseRParen())
        return failure();
    running.append(next);
    return parser.parseRegion(*op.addRegion(), running);
  }

  ParseResult addBodyApplying(StringRef applied) {
    if (!applied.starts_with("stablehlo.") && !applied.starts_with("mhlo."))
      return parser.emitError(parser.getNameLoc(), "expected a StableHLO op after 'applies'");
    const Type type = op.operands.back().getType();
    mlir::Block &body = op.addRegion()->emplaceBlock();
    body.addArguments({type, type}, {op.location, op.location});
    mlir::OpBuilder inside(parser.getContext());
    inside.setInsertionPointToEnd(&body);
    const mlir::ValueRange result =
        inside.create(op.location, builder.getStringAttr(applied), body.getArguments(), type)
            ->getResults();
    inside.create(op.location, builder.getStringAttr("stablehlo.return"), result);
    return success();
  }

  OpAsmParser &parser;
  mlir::Builder &builder;
  OperationState &op;
  StringRef name;
  SmallVector<Operand> operands;
};

} // namespace

static ParseResult parseOp(OpAsmParser &parser, OperationState &op) {
  return OpParser(parser, op).parse();
}

static constexpr Syntax kStableHlo{"stablehlo", parseOp, parseAttribute};
static constexpr Syntax kChlo{"chlo", parseOp, parseAttribute};
static constexpr Syntax kMhlo{"mhlo", parseOp, parseAttribute};

void addDialects(mlir::DialectRegistry &registry) {
  registry.insert<SyntaxDialect<kStableHlo>, SyntaxDialect<kChlo>, SyntaxDialect<kMhlo>,
                  mlir::quant::QuantDialect>();
  addShardySyntax(registry);
}

} // namespace pliant::text::hlo
