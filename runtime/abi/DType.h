//===- DType.h - Element types --------------------------------------------===//
// Shared by the compiler and the runtime. The numbers are stored in modules
// and exposed by the C API, so a new type goes at the end.
//===----------------------------------------------------------------------===//
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace pliant {

/// A type narrower than a byte takes a whole byte, in its low bits, as in `ml_dtypes`.
enum class DType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  I4,
  U4,
  I2,
  U2,
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  F8E8M0FNU,
  F4E2M1FN,
  C64,
  C128,
  F8E4M3,
  F8E3M4,
  F8E4M3B11FNUZ,
  F6E2M3FN,
  F6E3M2FN,
};

enum class DTypeKind : uint8_t { Bool, Signed, Unsigned, Float, Complex };

struct DTypeInfo {
  std::string_view name;
  DTypeKind kind;
  int bits;
};

/// Indexed by DType.
inline constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {"bool", DTypeKind::Bool, 1},        {"i8", DTypeKind::Signed, 8},
    {"i16", DTypeKind::Signed, 16},      {"i32", DTypeKind::Signed, 32},
    {"i64", DTypeKind::Signed, 64},      {"u8", DTypeKind::Unsigned, 8},
    {"u16", DTypeKind::Unsigned, 16},    {"u32", DTypeKind::Unsigned, 32},
    {"u64", DTypeKind::Unsigned, 64},    {"f16", DTypeKind::Float, 16},
    {"bf16", DTypeKind::Float, 16},      {"f32", DTypeKind::Float, 32},
    {"f64", DTypeKind::Float, 64},       {"i4", DTypeKind::Signed, 4},
    {"u4", DTypeKind::Unsigned, 4},      {"i2", DTypeKind::Signed, 2},
    {"u2", DTypeKind::Unsigned, 2},      {"f8E4M3FN", DTypeKind::Float, 8},
    {"f8E4M3FNUZ", DTypeKind::Float, 8}, {"f8E5M2", DTypeKind::Float, 8},
    {"f8E5M2FNUZ", DTypeKind::Float, 8}, {"f8E8M0FNU", DTypeKind::Float, 8},
    {"f4E2M1FN", DTypeKind::Float, 4},   {"c64", DTypeKind::Complex, 64},
    {"c128", DTypeKind::Complex, 128},   {"f8E4M3", DTypeKind::Float, 8},
    {"f8E3M4", DTypeKind::Float, 8},     {"f8E4M3B11FNUZ", DTypeKind::Float, 8},
    {"f6E2M3FN", DTypeKind::Float, 6},   {"f6E3M2FN", DTypeKind::Float, 6},
});

constexpr const DTypeInfo &infoOf(DType type) { return kDTypes[static_cast<size_t>(type)]; }
constexpr std::string_view nameOf(DType type) { return infoOf(type).name; }
constexpr int bitWidth(DType type) { return infoOf(type).bits; }
constexpr int byteWidth(DType type) { return (bitWidth(type) + 7) / 8; }
constexpr bool isFloat(DType type) { return infoOf(type).kind == DTypeKind::Float; }
constexpr bool isSigned(DType type) { return infoOf(type).kind == DTypeKind::Signed; }
constexpr bool isUnsigned(DType type) { return infoOf(type).kind == DTypeKind::Unsigned; }
constexpr bool isInteger(DType type) { return isSigned(type) || isUnsigned(type); }
constexpr bool isComplex(DType type) { return infoOf(type).kind == DTypeKind::Complex; }
/// Such a type is only moved and converted.
constexpr bool isNarrow(DType type) {
  return type != DType::Bool && bitWidth(type) < (isFloat(type) ? 16 : 8);
}
/// The type of a complex number's two parts, or else `type` itself.
constexpr DType partOf(DType type) {
  if (!isComplex(type))
    return type;
  return type == DType::C64 ? DType::F32 : DType::F64;
}

constexpr std::optional<DType> dtypeNamed(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i)
    if (kDTypes[i].name == name)
      return static_cast<DType>(i);
  return std::nullopt;
}

} // namespace pliant
