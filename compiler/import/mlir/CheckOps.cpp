//===- CheckOps.cpp - The checks of self-checking files -------------------===//
// StableHLO and IREE give the same names to checks that differ. The parser marks
// IREE's with the attribute `iree`.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/mlir/Elementwise.h"
#include "compiler/import/mlir/FunctionOps.h"
#include "compiler/import/mlir/Syntax.h"

#include "mlir/IR/Builders.h"

namespace pliant::text {

using llvm::StringRef;
using mlir::Attribute;
using mlir::failure;
using mlir::OpAsmParser;
using mlir::ParseResult;
using mlir::success;

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

/// StableHLO: `%a, %b, tolerance = 0.1 : T` or `%a, dense<...> : T`.
/// IREE: `(%a, %b, atol 0.1) : T` or `(%a, dense<...> : T) : T`.
static ParseResult parseCheck(OpAsmParser &parser, mlir::OperationState &op) {
  const bool isIree = succeeded(parser.parseOptionalLParen());
  if (isIree)
    op.attributes.set("iree", parser.getBuilder().getUnitAttr());
  llvm::SmallVector<Operand> operands;
  llvm::SmallVector<mlir::Type> types;
  const auto parseItem = [&]() -> ParseResult {
    if (const auto result = parseOptionalOperand(parser, operands); result.has_value())
      return *result;
    StringRef key;
    if (parser.parseOptionalKeyword(
            &key, {"atol", "rtol", "tolerance", "max_ulp_difference", "min_ulp_difference"}))
      return parseTypedValue(parser, op, types.emplace_back());
    Attribute value;
    if ((!isIree && parser.parseEqual()) || parsePlain(parser, value))
      return failure();
    op.attributes.set(key, value);
    return success();
  };
  if (parser.parseCommaSeparatedList(parseItem) || (isIree && parser.parseRParen()) ||
      parser.parseOptionalAttrDict(op.attributes))
    return failure();
  if (isIree || types.empty()) {
    types.clear();
    if (parser.parseColonTypeList(types))
      return failure();
  }
  types.resize(operands.size(), types.front());
  return parser.resolveOperands(operands, types, parser.getNameLoc(), op.operands);
}

static constexpr Syntax kCheck{"check", parseCheck};

void addCheckSyntax(mlir::DialectRegistry &registry) { registry.insert<SyntaxDialect<kCheck>>(); }

//===----------------------------------------------------------------------===//
// Comparing
//===----------------------------------------------------------------------===//

/// Whether an actual element passes for the expected one.
using Test = llvm::function_ref<Scalar(Scalar, Scalar)>;

static void expectPart(const Tensor &given, const Tensor &wanted, Test passes,
                       const std::string &element) {
  // Both are stored, and so rounded to their type, before they are compared.
  const Tensor expected = flattened(opaque(wanted));
  const Tensor actual = flattened(opaque(requireShape(given, wanted.shape(), "the actual value")));
  const Size count = expected.count();
  const Tensor firstMiss = generate({}, [&](const Index &) {
    return foldOver({count}, count, [&](const Index &i, Scalar first) {
      return min(first, select(passes(actual.at(i), expected.at(i)), count, i[0]));
    });
  });

  const Size at = firstMiss.item().size();
  const Scalar missed = Scalar(at) < count;
  const Scalar a = actual.atIf(missed, {at}), b = expected.atIf(missed, {at});
  if (isFloat(a.dtype()))
    check(~missed, element + " {0} is {1} ULP away from the expected value",
          {at, min(ulpDistance(a, b), INT64_MAX).size()});
  else
    check(~missed, element + " {0} is {1}, but {2} is expected", {at, a.size(), b.size()});
}

static Results expect(const Node &node, Test passes) {
  const Array actual = node.array(0);
  const Array expected = node.operandCount() > 1 ? node.array(1) : constantArray(node, "value");
  if (actual.dtype() != expected.dtype())
    invalid("the actual value is {0}, but the expected one {1}", actual.str(), expected.str());
  expectPart(actual.real, expected.real, passes,
             actual.isComplex() ? "the real part of element" : "element");
  if (actual.isComplex())
    expectPart(actual.imaginary, expected.imaginary, passes, "the imaginary part of element");
  node.walker.checksRun = node.walker.checksRun + 1;
  return {};
}

static Results expectEqual(const Node &node) {
  return expect(node, [&](Scalar a, Scalar b) {
    return node.find("iree") ? equal(bitsOf(a), bitsOf(b)) : equal(widened(a), widened(b));
  });
}

/// NaN equals NaN, and an infinity only itself. Between finite values, `isNear` decides.
static Results expectNear(const Node &node, Test isNear) {
  return expect(node, [&](Scalar given, Scalar wanted) {
    const Scalar a = widened(given), b = widened(wanted);
    if (!isFloat(a.dtype()))
      return equal(a, b);
    return equal(a, b) | (isNaN(a) & isNaN(b)) |
           (isFinite(a) & isFinite(b) & isNear(given, wanted));
  });
}

static auto expectAlmostEqual(double tolerance) {
  return [=](const Node &node) {
    const double absolute = node.real("atol", node.real("tolerance", tolerance));
    const double relative = node.real("rtol", 0);
    return expectNear(node, [&](Scalar a, Scalar b) {
      const Scalar wanted = cast(b, DType::F64);
      return abs(cast(a, DType::F64) - wanted) <= absolute + relative * abs(wanted);
    });
  };
}

static auto expectClose(int64_t mostUlps) {
  return [=](const Node &node) {
    return expectNear(node, [&](Scalar a, Scalar b) {
      const Scalar distance = ulpDistance(a, b);
      return (distance <= node.integer("max_ulp_difference", mostUlps)) &
             (distance >= node.integer("min_ulp_difference", 0));
    });
  };
}

static auto expectTruth(bool wanted) {
  return [=](const Node &node) {
    const Tensor given = cast(node.tensor(0), DType::Bool);
    expectPart(
        given, full(given.shape(), wanted), [](Scalar a, Scalar b) { return equal(a, b); },
        "element");
    node.walker.checksRun = node.walker.checksRun + 1;
    return Results();
  };
}

Ops checkOps() {
  return {
      {"check.expect_eq", expectEqual},
      {"check.expect_eq_const", expectEqual},
      {"check.expect_almost_eq", expectAlmostEqual(1e-4)},
      {"check.expect_almost_eq_const", expectAlmostEqual(1e-4)},
      {"check.expect_close", expectClose(1)},
      {"check.expect_true", expectTruth(true)},
      {"check.expect_all_true", expectTruth(true)},
      {"check.expect_false", expectTruth(false)},
      {"stablehlo.custom_call @check.expect_eq", expectEqual},
      {"stablehlo.custom_call @check.expect_almost_eq", expectAlmostEqual(1e-3)},
      {"stablehlo.custom_call @check.expect_close", expectClose(3)},
  };
}

} // namespace pliant::text
