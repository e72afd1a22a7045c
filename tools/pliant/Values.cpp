//===- Values.cpp - Values as text: parse, print and compare --------------===//

#include "tools/pliant/Values.h"

#include "compiler/support/Error.h"
#include "compiler/support/Files.h"
#include "tools/pliant/Npy.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace pliant::cli {
namespace {

using llvm::StringRef;

constexpr int64_t kMostPrinted = 1024;

/// As MLIR spells it.
std::string spell(DType type) {
  if (type == DType::Bool)
    return "i1";
  if (isComplex(type))
    return type == DType::C64 ? "complex<f32>" : "complex<f64>";
  return isUnsigned(type) ? "ui" + std::to_string(bitWidth(type)) : std::string(nameOf(type));
}

std::string spellType(const Array &array) {
  std::string text;
  for (const int64_t size : array.sizes)
    text += std::to_string(size) + "x";
  return text + spell(array.dtype);
}

/// Reads "2x3xf32" as an array that has no data yet.
std::optional<Array> parseType(StringRef text, DType expected) {
  Array array;
  while (!text.empty() && llvm::isDigit(text.front()))
    if (text.consumeInteger(10, array.sizes.emplace_back()) || !text.consume_front("x"))
      return std::nullopt;
  if (isUnsigned(expected) && "u" + text.str() == spell(expected))
    text = nameOf(expected);
  if (text.starts_with("si"))
    text = text.drop_front();
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    array.dtype = static_cast<DType>(i);
    if (std::string_view(text) == nameOf(array.dtype) || text == spell(array.dtype))
      return array;
  }
  return std::nullopt;
}

Array parseArray(StringRef text, DType expected) {
  if (text.consume_front("@")) {
    const std::string file = readFile(text.str());
    try {
      return parseNpy(file, expected);
    } catch (const CompileError &error) {
      throw error.at("'" + text.str() + "'");
    }
  }

  auto [type, contents] = text.split('=');
  std::optional<Array> array = parseType(type.trim(), expected);
  if (!array)
    invalid("'{0}' is not a type such as 2x3xf32", type);
  const int64_t bytes = Array::byteCount(array->dtype, array->sizes);
  if (contents.consume_front("@")) {
    array->bytes = readFile(contents.str());
    if (std::ssize(array->bytes) != bytes)
      invalid("{0} takes {1} bytes, but '{2}' has {3}", type, bytes, contents, array->bytes.size());
    return std::move(*array);
  }

  llvm::SmallVector<StringRef> numbers;
  llvm::SplitString(contents, numbers, " \t\r\n,[]()");
  for (const StringRef number : numbers)
    array->append(number);
  // One element fills the tensor. With none, it is zeros.
  const int width = byteWidth(array->dtype);
  const int64_t given = std::ssize(array->bytes);
  if (given != bytes && given != width && given != 0)
    invalid("{0} takes {1} numbers, but {2} are given", type,
            bytes / byteWidth(array->numberType()), numbers.size());
  array->bytes.resize(bytes);
  for (int64_t i = given; given != 0 && i < bytes; ++i)
    array->bytes[i] = array->bytes[i - width];
  return std::move(*array);
}

/// Prints the part of `array` that has the sizes `sizes` and starts at number `next`.
void printNumbers(const Array &array, llvm::ArrayRef<int64_t> sizes, int64_t &next,
                  std::string &text) {
  if (sizes.empty()) {
    text += array.textAt(next++);
    if (isComplex(array.dtype))
      text += "," + array.textAt(next++);
    return;
  }
  for (int64_t i = 0; i < sizes.front(); ++i) {
    if (next >= kMostPrinted) {
      text += "...";
      return;
    }
    if (sizes.size() > 1)
      text += '[';
    else if (i > 0)
      text += ' ';
    printNumbers(array, sizes.drop_front(), next, text);
    if (sizes.size() > 1)
      text += ']';
  }
}

bool isClose(const Array &got, const Array &want, int64_t index) {
  const DType type = got.numberType();
  if (got.bitsAt(index) == want.bitsAt(index))
    return true;
  if (!isFloat(type))
    return false;
  const double a = got.numberAt(index), b = want.numberAt(index);
  if (!std::isfinite(a) || !std::isfinite(b))
    return std::isnan(a) && std::isnan(b);
  const double absolute = type == DType::F16 ? 1e-3 : (type == DType::BF16 ? 1e-2 : 1e-4);
  return std::abs(a - b) <= absolute + 1e-5 * std::abs(b);
}

std::optional<std::string> describeMismatch(const Array &got, const Array &want) {
  if (got.dtype != want.dtype || got.sizes != want.sizes)
    return llvm::formatv("got {0}, but expected {1}", spellType(got), spellType(want));
  int64_t first = 0, wrong = 0;
  for (int64_t i = 0; i < got.numberCount(); ++i)
    if (!isClose(got, want, i) && wrong++ == 0)
      first = i;
  if (wrong == 0)
    return std::nullopt;

  std::vector<int64_t> position = got.sizes;
  int64_t rest = isComplex(got.dtype) ? first / 2 : first;
  for (int64_t &entry : llvm::reverse(position))
    entry = std::exchange(rest, rest / entry) % entry;
  return llvm::formatv("{0} of {1} numbers differ; at [{2:$[,]}] got {3}, but expected {4}", wrong,
                       got.numberCount(), llvm::iterator_range(position), got.textAt(first),
                       want.textAt(first));
}

} // namespace

bool startsWithValue(StringRef text) {
  return !text.contains('=') || text.starts_with("@") ||
         parseType(text.split('=').first.trim(), DType::F32);
}

Datum parseValue(StringRef text, const ValueSignature &port) {
  if (port.isOptional && text == "none")
    return {.isPresent = false};
  llvm::SmallVector<StringRef> items;
  if (port.isSequence)
    llvm::SplitString(text, items, ";");
  else
    items.push_back(text);
  Datum datum;
  for (const StringRef item : items)
    datum.arrays.push_back(parseArray(item.ltrim(), port.dtype));
  return datum;
}

std::string printValue(const Datum &datum) {
  if (!datum.isPresent)
    return "none";
  std::string text;
  for (const Array &array : datum.arrays) {
    text += (text.empty() ? "" : "; ") + spellType(array) + "=";
    if (int64_t next = 0; !array.bytes.empty())
      printNumbers(array, array.sizes, next, text);
  }
  return text;
}

std::optional<std::string> describeMismatch(const Datum &got, const Datum &want) {
  if (got.isPresent != want.isPresent)
    return got.isPresent ? "got a value, but expected none" : "got none, but expected a value";
  if (got.arrays.size() != want.arrays.size())
    return llvm::formatv("got {0} tensors, but expected {1}", got.arrays.size(),
                         want.arrays.size());
  for (size_t i = 0; i < got.arrays.size(); ++i)
    if (auto mismatch = describeMismatch(got.arrays[i], want.arrays[i]))
      return got.arrays.size() == 1 ? *mismatch : llvm::formatv("item {0}: {1}", i, *mismatch);
  return std::nullopt;
}

} // namespace pliant::cli
