//===- Cast.cpp - Scalar constants, and conversions between dtypes --------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/NarrowTypes.h"
#include "compiler/builder/core/Rounding.h"
#include "compiler/ir/Queries.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace pliant {

namespace arith = mlir::arith;

static bool isHalf(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

template <typename Op>
static mlir::Value convert(mlir::Value value, mlir::Type type) {
  return value.getType() == type ? value : Builder::current().compute<Op>(type, value);
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

Scalar::Scalar(const Size &size) : ssa(Builder::current().valueOf(size)), type(DType::I64) {}

Scalar Scalar::integer(int64_t value, DType dtype) {
  if (isFloat(dtype))
    return floating(static_cast<double>(value), dtype);
  if (isNarrow(dtype))
    return narrowTo(integer(value, isSigned(dtype) ? DType::I8 : DType::U8), dtype);
  Builder &builder = Builder::current();
  llvm::APInt bits(bitWidth(dtype), dtype == DType::Bool ? value != 0 : value, /*isSigned=*/false,
                   /*implicitTrunc=*/true);
  return {builder.compute<arith::ConstantOp>(
              builder.ops.getIntegerAttr(builder.storageType(dtype), bits)),
          dtype};
}

Scalar Scalar::floating(double value, DType dtype) {
  if (!isFloat(dtype) || isNarrow(dtype))
    return cast(floating(value, DType::F64), dtype);
  Builder &builder = Builder::current();
  double rounded = builder.ops.getFloatAttr(builder.storageType(dtype), value).getValueAsDouble();
  return {builder.compute<arith::ConstantOp>(
              builder.ops.getFloatAttr(builder.computeType(dtype), rounded)),
          dtype};
}

Scalar Scalar::lowest(DType dtype) {
  if (isFloat(dtype))
    return floating(-HUGE_VAL, dtype);
  return integer(isSigned(dtype) ? llvm::minIntN(bitWidth(dtype)) : 0, dtype);
}

Scalar Scalar::highest(DType dtype) {
  if (isFloat(dtype))
    return floating(HUGE_VAL, dtype);
  return integer(static_cast<int64_t>(llvm::maxUIntN(bitWidth(dtype) - isSigned(dtype))), dtype);
}

std::optional<int64_t> Scalar::knownInteger() const {
  if (isFloat(type))
    return std::nullopt;
  if (isNarrow(type))
    return widenNarrow(*this).knownInteger();
  if (type == DType::I64)
    return Builder::current().sizeOf(ssa).constant();
  if (llvm::APInt bits; mlir::matchPattern(ssa, mlir::m_ConstantInt(&bits)))
    return isSigned(type) ? bits.getSExtValue() : static_cast<int64_t>(bits.getZExtValue());
  if (type == DType::Bool && Builder::current().isChecked(ssa))
    return 1;
  return std::nullopt;
}

std::optional<double> Scalar::knownFloat() const {
  if (!isFloat(type)) {
    std::optional<int64_t> value = knownInteger();
    if (!value)
      return std::nullopt;
    return type == DType::U64 ? static_cast<double>(static_cast<uint64_t>(*value))
                              : static_cast<double>(*value);
  }
  if (isNarrow(type))
    return widenNarrow(*this).knownFloat();
  if (mlir::FloatAttr value; mlir::matchPattern(ssa, mlir::m_Constant(&value)))
    return value.getValueAsDouble();
  return std::nullopt;
}

Size Scalar::size() const {
  if (isFloat(type))
    invalid("a size or an index must be an integer, but this one is {0}", nameOf(type));
  return Builder::current().sizeOf(cast(*this, DType::I64).value());
}

Scalar requireDType(Scalar scalar, DType dtype) {
  // A literal is as exact as the arithmetic that it joins.
  if (scalar.isLiteral() && isHalf(dtype))
    return {cast(scalar, DType::F32).value(), dtype};
  if (!scalar.isLiteral() && scalar.dtype() != dtype)
    invalid("found {0} where {1} is needed", nameOf(scalar.dtype()), nameOf(dtype));
  return cast(scalar, dtype);
}

Scalars requireDTypes(llvm::ArrayRef<Scalar> scalars, llvm::ArrayRef<Scalar> like) {
  if (scalars.size() != like.size())
    invalid("found {0} values where {1} are needed", scalars.size(), like.size());
  Scalars typed;
  for (auto [scalar, model] : llvm::zip_equal(scalars, like))
    typed.push_back(requireDType(scalar, model.dtype()));
  return typed;
}

void unify(Scalar &scalar, Scalar &partner) {
  if (scalar.isLiteral() && (!partner.isLiteral() || isFloat(partner.dtype())))
    scalar = requireDType(scalar, partner.dtype());
  else if (partner.isLiteral())
    partner = requireDType(partner, scalar.dtype());
  else if (scalar.dtype() != partner.dtype())
    invalid("operands have different types, {0} and {1}", nameOf(scalar.dtype()),
            nameOf(partner.dtype()));
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

/// Rounding an f64 to odd first keeps a second rounding, to 16 bits, from differing from a direct
/// one.
static Scalar roundToOddF32(Scalar x) {
  Scalar nearest = cast(x, DType::F32);
  Scalar back = cast(nearest, DType::F64);
  Scalar towardZero = bitcast(nearest, DType::U32) - cast(abs(back) > abs(x), DType::U32);
  return select(notEqual(back, x) & ~isNaN(x), bitcast(towardZero | 1, DType::F32), nearest);
}

static Scalar floatToFloat(Scalar x, DType dtype) {
  if (std::optional<double> known = x.knownFloat())
    return Scalar::floating(*known, dtype);
  Builder &builder = Builder::current();
  mlir::Type stored = builder.storageType(dtype), computed = builder.computeType(dtype);
  if (dtype == DType::F64)
    return {convert<arith::ExtFOp>(x.value(), stored), dtype};
  if (isHalf(dtype) && x.dtype() == DType::F64)
    x = roundToOddF32(x);
  return {convert<arith::ExtFOp>(convert<arith::TruncFOp>(x.value(), stored), computed), dtype};
}

Scalar asStored(Scalar x) {
  bool isExact =
      !isHalf(x.dtype()) || isRoundedTo(x.value(), Builder::current().storageType(x.dtype()));
  return isExact ? x : floatToFloat(x, x.dtype());
}

Scalar forDecision(Scalar x) { return !isHalf(x.dtype()) || x.knownFloat() ? x : asStored(x); }

static Scalar floatToInteger(Scalar x, DType dtype) {
  // The machine's conversion is defined only within the range.
  double limit = std::ldexp(1.0, bitWidth(dtype) - isSigned(dtype));
  double lowest = isSigned(dtype) ? -limit : 0.0;
  mlir::Value safe = select((x >= lowest) & (x < limit), x, 0.0).value();
  mlir::Type type = Builder::current().storageType(dtype);
  Scalar exact(isSigned(dtype) ? convert<arith::FPToSIOp>(safe, type)
                               : convert<arith::FPToUIOp>(safe, type),
               dtype);
  return select(x >= limit, Scalar::highest(dtype),
                select(x < lowest, Scalar::lowest(dtype), exact));
}

static Scalar integerToInteger(Scalar x, DType dtype) {
  mlir::Type type = Builder::current().storageType(dtype);
  if (bitWidth(dtype) < bitWidth(x.dtype()))
    return {convert<arith::TruncIOp>(x.value(), type), dtype};
  if (!isSigned(x.dtype()))
    return {convert<arith::ExtUIOp>(x.value(), type), dtype};
  return {convert<arith::ExtSIOp>(x.value(), type), dtype};
}

Scalar cast(Scalar x, DType dtype) {
  if (x.dtype() == dtype)
    return {x.value(), dtype};
  x = forDecision(x);
  if (isNarrow(x.dtype()))
    return cast(widenNarrow(x), dtype);
  if (isNarrow(dtype))
    return narrowTo(x, dtype);
  if (std::optional<double> known = dtype == DType::Bool ? x.knownFloat() : std::nullopt)
    return Scalar::integer(*known != 0, dtype);
  if (dtype == DType::Bool)
    return notEqual(x, 0);
  if (isFloat(x.dtype()))
    return isFloat(dtype) ? floatToFloat(x, dtype) : floatToInteger(x, dtype);
  if (!isFloat(dtype))
    return integerToInteger(x, dtype);
  if (isHalf(dtype))
    return cast(cast(x, DType::F32), dtype);
  mlir::Type type = Builder::current().storageType(dtype);
  return {isSigned(x.dtype()) ? convert<arith::SIToFPOp>(x.value(), type)
                              : convert<arith::UIToFPOp>(x.value(), type),
          dtype};
}

Scalar bitcast(Scalar x, DType dtype) {
  if (byteWidth(x.dtype()) != byteWidth(dtype) ||
      (x.dtype() == DType::Bool) != (dtype == DType::Bool))
    invalid("cannot read the bits of {0} as {1}", nameOf(x.dtype()), nameOf(dtype));
  Builder &builder = Builder::current();
  mlir::Value stored = convert<arith::TruncFOp>(x.value(), builder.storageType(x.dtype()));
  mlir::Value bits = convert<arith::BitcastOp>(stored, builder.storageType(dtype));
  return {convert<arith::ExtFOp>(bits, builder.computeType(dtype)), dtype};
}

} // namespace pliant
