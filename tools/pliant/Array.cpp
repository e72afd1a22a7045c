//===- Array.cpp - Tensors as the command line holds them -----------------===//

#include "tools/pliant/Array.h"

#include "compiler/support/Error.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

namespace pliant::cli {
namespace {

using llvm::APFloat;

const llvm::fltSemantics &semanticsOf(DType type) {
  switch (type) {
  case DType::F16:
    return APFloat::IEEEhalf();
  case DType::BF16:
    return APFloat::BFloat();
  case DType::F8E4M3FN:
    return APFloat::Float8E4M3FN();
  case DType::F8E4M3FNUZ:
    return APFloat::Float8E4M3FNUZ();
  case DType::F8E5M2:
    return APFloat::Float8E5M2();
  case DType::F8E5M2FNUZ:
    return APFloat::Float8E5M2FNUZ();
  case DType::F8E8M0FNU:
    return APFloat::Float8E8M0FNU();
  case DType::F4E2M1FN:
    return APFloat::Float4E2M1FN();
  case DType::F8E4M3:
    return APFloat::Float8E4M3();
  case DType::F8E3M4:
    return APFloat::Float8E3M4();
  case DType::F8E4M3B11FNUZ:
    return APFloat::Float8E4M3B11FNUZ();
  case DType::F6E2M3FN:
    return APFloat::Float6E2M3FN();
  case DType::F6E3M2FN:
    return APFloat::Float6E3M2FN();
  default:
    llvm_unreachable("the hardware has the other float types");
  }
}

double decodeFloat(uint64_t bits, DType type) {
  if (type == DType::F64)
    return std::bit_cast<double>(bits);
  if (type == DType::F32)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return APFloat(semanticsOf(type), llvm::APInt(bitWidth(type), bits)).convertToDouble();
}

std::optional<uint64_t> parseFloat(llvm::StringRef text, DType type) {
  if (float narrow = 0; type == DType::F32 && llvm::to_float(text, narrow))
    return std::bit_cast<uint32_t>(narrow);
  double wide = 0;
  if (!llvm::to_float(text, wide))
    return std::nullopt;
  if (type == DType::F64)
    return std::bit_cast<uint64_t>(wide);

  // LLVM leaves it undefined to convert to a type that has no such kind of value.
  const llvm::fltSemantics &semantics = semanticsOf(type);
  if ((std::isnan(wide) && !APFloat::semanticsHasNaN(semantics)) ||
      (std::isinf(wide) && !APFloat::semanticsHasInf(semantics)) ||
      (wide == 0 && !APFloat::semanticsHasZero(semantics)) ||
      (std::signbit(wide) && !APFloat::semanticsHasSignedRepr(semantics)))
    return std::nullopt;
  APFloat value(wide);
  bool inexact = false;
  value.convert(semantics, APFloat::rmNearestTiesToEven, &inexact);
  return value.bitcastToAPInt().getZExtValue();
}

std::optional<uint64_t> parseInteger(llvm::StringRef text, DType type) {
  if (type == DType::Bool && (text == "true" || text == "false"))
    return text == "true";
  text.consume_front("+");
  if (int64_t value = 0;
      isSigned(type) && !text.getAsInteger(10, value) && llvm::isIntN(bitWidth(type), value))
    return value & llvm::maxUIntN(bitWidth(type));
  if (uint64_t value = 0;
      !isSigned(type) && !text.getAsInteger(10, value) && llvm::isUIntN(bitWidth(type), value))
    return value;
  return std::nullopt;
}

/// The shortest text that reads back as `value`.
std::string shortest(auto value) {
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

} // namespace

int64_t Array::byteCount(DType dtype, llvm::ArrayRef<int64_t> sizes) {
  int64_t bytes = byteWidth(dtype);
  for (const int64_t size : sizes)
    if (size < 0 || llvm::MulOverflow(bytes, size, bytes))
      invalid("no tensor can have the sizes [{0:$[,]}]", llvm::iterator_range(sizes));
  return bytes;
}

DType Array::numberType() const { return partOf(dtype); }

void Array::append(llvm::StringRef number) {
  const DType type = numberType();
  const auto bits = isFloat(type) ? parseFloat(number, type) : parseInteger(number, type);
  if (!bits)
    invalid("'{0}' is not a value of type {1}", number, nameOf(type));
  bytes.append(reinterpret_cast<const char *>(&*bits), byteWidth(type));
}

uint64_t Array::bitsAt(int64_t index) const {
  const DType type = numberType();
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * byteWidth(type)], byteWidth(type));
  return bits & llvm::maxUIntN(bitWidth(type));
}

double Array::numberAt(int64_t index) const {
  const DType type = numberType();
  if (isFloat(type))
    return decodeFloat(bitsAt(index), type);
  return isSigned(type) ? static_cast<double>(llvm::SignExtend64(bitsAt(index), bitWidth(type)))
                        : static_cast<double>(bitsAt(index));
}

std::string Array::textAt(int64_t index) const {
  const DType type = numberType();
  if (isSigned(type))
    return std::to_string(llvm::SignExtend64(bitsAt(index), bitWidth(type)));
  if (!isFloat(type))
    return std::to_string(bitsAt(index));
  const double value = numberAt(index);
  if (std::isnan(value))
    return "nan";
  return type == DType::F64 ? shortest(value) : shortest(static_cast<float>(value));
}

} // namespace pliant::cli
