//===- NewerEncodings.cpp - What later releases write otherwise -----------===//
// MLIR changes how it encodes things without a new version of the format. These
// two changes are in nearly every file from today's torch-mlir: an affine map is
// no longer written as text, and some casts have gained a property.
//===----------------------------------------------------------------------===//

#include "compiler/import/mlir/Bytecode.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace pliant::text {

using mlir::AffineExpr;
using mlir::AffineExprKind;

namespace {

/// Its functions go on with harmless values after a failure.
class MapReader {
public:
  explicit MapReader(mlir::DialectBytecodeReader &reader)
      : reader(reader), context(reader.getContext()) {}

  /// Null if it is malformed.
  mlir::AffineMap read() {
    enum Form : uint8_t { Identity, Permutation, Projection, General };
    const uint64_t head = below(4 * kMost), form = head % 4;
    dims = head / 4;
    symbols = form == General ? below(kMost) : 0;
    const uint64_t count = form == Identity || form == Permutation ? dims : below(kMost);
    llvm::SmallVector<AffineExpr> results;
    for (uint64_t i = 0; i < count; ++i)
      results.push_back(form == General
                            ? expression()
                            : mlir::getAffineDimExpr(form == Identity ? i : below(dims), context));
    return isValid ? mlir::AffineMap::get(dims, symbols, results, context) : mlir::AffineMap();
  }

private:
  /// Of dimensions, symbols or results.
  static constexpr uint64_t kMost = 1024;

  uint64_t below(uint64_t limit) {
    uint64_t number = 0;
    isValid = isValid && succeeded(reader.readVarInt(number)) && number < limit;
    return isValid ? number : 0;
  }

  /// An operator comes before its operands.
  AffineExpr expression() {
    enum Code : uint8_t { Dim, Symbol, Constant, FirstOperator };
    static constexpr std::array kOperators = {AffineExprKind::Add, AffineExprKind::Mul,
                                              AffineExprKind::Mod, AffineExprKind::FloorDiv,
                                              AffineExprKind::CeilDiv};
    const uint64_t code = below(FirstOperator + kOperators.size());
    if (code == Dim)
      return mlir::getAffineDimExpr(below(dims), context);
    if (code == Symbol)
      return mlir::getAffineSymbolExpr(below(symbols), context);
    if (int64_t value = 0; code == Constant) {
      isValid = succeeded(reader.readSignedVarInt(value));
      return mlir::getAffineConstantExpr(value, context);
    }
    const AffineExpr left = expression();
    return mlir::getAffineBinaryOpExpr(kOperators[code - FirstOperator], left, expression());
  }

  mlir::DialectBytecodeReader &reader;
  mlir::MLIRContext *context;
  uint64_t dims = 0, symbols = 0;
  bool isValid = true;
};

/// The property only promises that the operand is not negative.
template <typename Cast>
struct IgnoreProperties : mlir::BytecodeOpInterface::ExternalModel<IgnoreProperties<Cast>, Cast> {
  static mlir::LogicalResult readProperties(mlir::DialectBytecodeReader &, mlir::OperationState &) {
    return mlir::success();
  }
  void writeProperties(mlir::Operation *, mlir::DialectBytecodeWriter &) const {}
};

} // namespace

/// An attribute that this leaves null goes to its dialect's own reader.
static mlir::LogicalResult readAffineMap(mlir::DialectBytecodeReader &reader,
                                         llvm::StringRef dialect, mlir::Attribute &attribute) {
  constexpr uint64_t kAffineMap = 23;
  uint64_t code = 0;
  if (dialect != "builtin" || failed(reader.readVarInt(code)) || code != kAffineMap)
    return mlir::success();
  const mlir::AffineMap map = MapReader(reader).read();
  if (!map)
    return reader.emitError("an affine map is malformed");
  attribute = mlir::AffineMapAttr::get(map);
  return mlir::success();
}

template <typename... Casts>
static void ignorePropertiesOf(mlir::MLIRContext &context) {
  context.loadDialect<mlir::arith::ArithDialect>();
  (Casts::template attachInterface<IgnoreProperties<Casts>>(context), ...);
}

void addNewerEncodings(const mlir::ParserConfig &config) {
  ignorePropertiesOf<mlir::arith::ExtUIOp, mlir::arith::IndexCastUIOp, mlir::arith::UIToFPOp>(
      *config.getContext());
  config.getBytecodeReaderConfig().attachAttributeCallback(&readAffineMap);
}

} // namespace pliant::text
