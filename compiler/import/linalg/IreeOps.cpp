//===- IreeOps.cpp - The ops of IREE that appear in its input -------------===//

#include "compiler/builder/core/Assumptions.h"
#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/mlir/Elementwise.h"
#include "compiler/import/mlir/FunctionOps.h"
#include "compiler/import/mlir/Syntax.h"
#include "compiler/import/mlir/Types.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant::text::upstream {

using mlir::failure;
using mlir::OpAsmParser;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::success;

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

template <typename FuncOp>
static ParseResult parseAs(OpAsmParser &parser, OperationState &op) {
  parser.getContext()->getOrLoadDialect<mlir::func::FuncDialect>();
  op.name = mlir::OperationName(FuncOp::getOperationName(), parser.getContext());
  return FuncOp::parse(parser, op);
}

/// `tensor<?xf32>{%n}`. The sizes become operands.
static ParseResult parseSizedType(OpAsmParser &parser, mlir::Type &type,
                                  llvm::SmallVectorImpl<Operand> &sizes) {
  if (parser.parseType(type))
    return failure();
  auto shaped = mlir::dyn_cast<mlir::ShapedType>(type);
  if (!shaped || shaped.hasStaticShape())
    return success();
  return failure(parser.parseLBrace() || parser.parseOperandList(sizes) || parser.parseRBrace());
}

/// `%x : A{...}`, and perhaps `-> B{...}`.
static ParseResult parseReshaping(OpAsmParser &parser, OperationState &op) {
  Operand source;
  mlir::Type type;
  llvm::SmallVector<Operand> sizes;
  if (parser.parseOperand(source) || parser.parseOptionalAttrDict(op.attributes) ||
      parser.parseColon() || parseSizedType(parser, type, sizes) ||
      parser.resolveOperand(source, type, op.operands) ||
      (succeeded(parser.parseOptionalArrow()) && parseSizedType(parser, type, sizes)))
    return failure();
  op.addTypes(type);
  return parser.resolveOperands(sizes, parser.getBuilder().getIndexType(), op.operands);
}

/// `%a, %b : A, B`, where each operand may be followed by assumptions: `%a<umin = 1>`, or
/// `%a[<umin = 1>, <udiv = 4>]`.
static ParseResult parseSameTypes(OpAsmParser &parser, OperationState &op) {
  const bool assumes = op.name.stripDialect() == "assume.int";
  llvm::SmallVector<Operand> operands;
  llvm::SmallVector<mlir::Attribute> assumptions;
  const auto parseOne = [&] {
    return failure(parser.parseOperand(operands.emplace_back()) ||
                   (assumes && parsePlain(parser, assumptions.emplace_back())));
  };
  if (parser.parseOptionalAttrDict(op.attributes) || parser.parseCommaSeparatedList(parseOne) ||
      parser.parseOptionalAttrDict(op.attributes) || parser.parseColonTypeList(op.types))
    return failure();
  op.attributes.set("assumptions", parser.getBuilder().getArrayAttr(assumptions));
  return parser.resolveOperands(operands, op.types, parser.getNameLoc(), op.operands);
}

static ParseResult parseOp(OpAsmParser &parser, OperationState &op) {
  const llvm::StringRef name = op.name.getStringRef();
  if (name == "util.func")
    return parseAs<mlir::func::FuncOp>(parser, op);
  if (name == "util.call")
    return parseAs<mlir::func::CallOp>(parser, op);
  if (name == "util.return")
    return parseAs<mlir::func::ReturnOp>(parser, op);
  if (name == "util.optimization_barrier" || name == "util.assume.int")
    return parseSameTypes(parser, op);
  if (name == "flow.tensor.tie_shape" || name == "flow.tensor.bitcast" ||
      name == "flow.tensor.reshape")
    return parseReshaping(parser, op);
  if (name != "util.unfoldable_constant" && name != "flow.tensor.dynamic_constant")
    return parser.emitError(parser.getNameLoc(), "is not supported");
  return failure(parseTypedValue(parser, op, op.types.emplace_back()) ||
                 (succeeded(parser.parseOptionalArrow()) && parser.parseType(op.types.back())));
}

/// `#util.int.assumption<umin = 1>`
static std::optional<mlir::Attribute> parseAttribute(mlir::AsmParser &parser) {
  mlir::Attribute fields;
  if (parser.parseOptionalKeyword("int.assumption"))
    return std::nullopt;
  return parsePlain(parser, fields) ? mlir::Attribute() : fields;
}

static constexpr Syntax kFlow{"flow", parseOp}, kUtil{"util", parseOp, parseAttribute};

void addIreeSyntax(mlir::DialectRegistry &registry) {
  registry.insert<SyntaxDialect<kFlow>, SyntaxDialect<kUtil>>();
}

//===----------------------------------------------------------------------===//
// Hiding values
//===----------------------------------------------------------------------===//

/// Hides the elements, and the sizes that `type` leaves open.
static Tensors hidden(const Array &x, mlir::Type type) {
  Axes open;
  if (auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type))
    for (const auto [axis, size] : llvm::enumerate(tensor.getShape()))
      if (mlir::ShapedType::isDynamic(size))
        open.push_back(static_cast<int64_t>(axis));
  const Tensor real = opaque(x.real, open);
  return Array(real, x.isComplex() ? reshape(opaque(x.imaginary), real.shape()) : Tensor()).parts();
}

static Results hiddenConstant(const Node &node) {
  return hidden(constantArray(node, "value"), node.resultType());
}

static Results optimizationBarrier(const Node &node) {
  Tensors parts;
  for (int64_t i = 0; i < node.operandCount(); ++i)
    parts.append(hidden(node.array(i), node.resultType(i)));
  return parts;
}

//===----------------------------------------------------------------------===//
// Stating sizes
//===----------------------------------------------------------------------===//

/// The last operands are the result's dynamic sizes.
static Shape statedShape(const Node &node) {
  auto type = mlir::dyn_cast<mlir::RankedTensorType>(node.resultType());
  const size_t count = type ? type.getNumDynamicDims() : 0;
  return node.resultShape(0, node.sizes(node.operands(1).take_back(count)));
}

static Results tieShape(const Node &node) {
  return node.array(0).each(
      [&](const Tensor &part) { return requireShape(part, statedShape(node), "the operand"); });
}

static Results reshape(const Node &node) {
  return node.array(0).each([&](const Tensor &part) { return reshape(part, statedShape(node)); });
}

static Results bitcastTensor(const Node &node) {
  return repack(node.array(0), statedShape(node), node.resultDType());
}

namespace {

struct Assumption {
  explicit Assumption(mlir::Attribute given) {
    auto fields = mlir::dyn_cast<mlir::DictionaryAttr>(given);
    if (!fields)
      invalid("{0} is not an assumption", spelling(given));
    const auto read = [&](llvm::StringRef name, uint64_t &field) {
      if (auto number = fields.getAs<mlir::IntegerAttr>(name))
        field = number.getValue().getLimitedValue();
    };
    read("umin", lowest);
    read("umax", highest);
    read("udiv", divisor);
    divisor = std::max<uint64_t>(divisor, 1);
  }

  Scalar holdsFor(Scalar x) const {
    const Scalar bits = cast(readAs(x, Reading::Unsigned), DType::U64);
    return (bits >= lowest) & (bits <= highest) & equal(bits % divisor, 0);
  }

  uint64_t lowest = 0, highest = UINT64_MAX, divisor = 1;
};

} // namespace

/// Each operand has a list of assumptions, or one that stands for a whole list. At some position,
/// those of all operands hold together.
static Elements assumeInt(const Node &node) {
  auto lists = mlir::dyn_cast<mlir::ArrayAttr>(node.attribute("assumptions"));
  if (!lists || std::ssize(lists) != node.operandCount())
    invalid("it needs assumptions for each operand");
  std::vector<std::vector<Assumption>> table;
  size_t cases = 0;
  for (const mlir::Attribute entry : lists) {
    auto list = mlir::dyn_cast<mlir::ArrayAttr>(entry);
    const llvm::ArrayRef<mlir::Attribute> row = list ? list.getValue() : entry;
    if (row.empty())
      invalid("it needs assumptions for each operand");
    cases = std::max(cases, table.emplace_back(row.begin(), row.end()).size());
  }

  Scalars values;
  for (int64_t i = 0; i < node.operandCount(); ++i)
    values.push_back(node.scalar(i));
  Scalars together(cases, true);
  for (auto [i, row, value] : llvm::enumerate(table, values)) {
    Scalar some = false;
    for (auto [k, all] : llvm::enumerate(together)) {
      all = all & row[k % row.size()].holdsFor(value);
      some = some | all;
    }
    require(node, some,
            "operand {0} is {1}, which breaks the assumption " + verbatim(spelling(lists[i])),
            {i, value.size()});

    uint64_t lowest = UINT64_MAX, highest = 0, divisor = 0;
    for (const Assumption &one : row) {
      lowest = std::min(lowest, one.lowest);
      highest = std::max(highest, one.highest);
      divisor = std::gcd(divisor, one.divisor);
    }
    // As a signed number, the value has those bounds only if it is not negative.
    if (value.dtype() == DType::I64 && (highest <= INT64_MAX || provablyAtMost(0, value.size()))) {
      const auto clip = [](uint64_t x) {
        return static_cast<int64_t>(std::min<uint64_t>(x, INT64_MAX));
      };
      value = refine(value.size(), {clip(lowest), clip(highest)}, clip(divisor));
    }
  }
  return values;
}

Ops ireeOps() {
  return {
      {"flow.tensor.bitcast", bitcastTensor},
      {"flow.tensor.dynamic_constant", hiddenConstant},
      {"flow.tensor.reshape", reshape},
      {"flow.tensor.tie_shape", tieShape},
      {"util.assume.int", {}, assumeInt},
      {"util.optimization_barrier", optimizationBarrier, identityOp("").onElements},
      {"util.unfoldable_constant", hiddenConstant, constantOp("").onElements},
  };
}

} // namespace pliant::text::upstream
