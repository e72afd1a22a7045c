//===- Npy.cpp - NumPy's file format --------------------------------------===//

#include "tools/pliant/Npy.h"

#include "compiler/support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/EndianStream.h"

#include <algorithm>

namespace pliant::cli {
namespace {

using llvm::StringRef;

constexpr llvm::StringLiteral kMagic = "\x93NUMPY";

/// A kind and a width, such as "f4".
std::string codeOf(DType type) {
  // In the order of DTypeKind.
  constexpr llvm::StringLiteral kKinds = "biufc";
  const bool isNative = (type <= DType::F64 && type != DType::BF16) || isComplex(type);
  return (isNative ? kKinds[static_cast<size_t>(infoOf(type).kind)] : 'V') +
         std::to_string(byteWidth(type));
}

DType dtypeOf(StringRef code, DType expected) {
  // ml_dtypes saves just this one as a float.
  if (code == "f1")
    return DType::F8E5M2;
  if (code == codeOf(expected))
    return expected;
  for (size_t i = 0; i < kDTypes.size() && !code.starts_with("V"); ++i)
    if (code == codeOf(static_cast<DType>(i)))
      return static_cast<DType>(i);
  invalid("its elements have the NumPy type '{0}', but must be {1}", code, nameOf(expected));
}

/// Removes the header from `file`, and returns its text: a Python dictionary.
StringRef takeHeader(StringRef &file) {
  if (!file.consume_front(kMagic) || file.size() < 6)
    invalid("it is not a .npy file; for raw data, write SHAPExTYPE=@FILE");
  const bool isShort = file[0] == 1;
  const char *lengthField = file.begin() + 2;
  const size_t length = isShort ? llvm::support::endian::read16le(lengthField)
                                : llvm::support::endian::read32le(lengthField);
  file = file.drop_front(isShort ? 4 : 6);
  if (length > file.size())
    invalid("its header is truncated");
  const StringRef header = file.take_front(length);
  file = file.drop_front(length);
  return header;
}

/// The header from the value of `key` on.
StringRef fieldOf(StringRef header, StringRef key) {
  StringRef rest = header.split(key).second.ltrim("'\" ");
  if (!rest.consume_front(":"))
    invalid("its header has no '{0}'", key);
  return rest.ltrim();
}

std::vector<int64_t> parseShape(StringRef field) {
  if (!field.consume_front("(") || !field.contains(')'))
    invalid("its header's shape is not a tuple");
  llvm::SmallVector<StringRef> words;
  llvm::SplitString(field.split(')').first, words, ", L");
  std::vector<int64_t> sizes;
  for (const StringRef word : words)
    if (word.getAsInteger(10, sizes.emplace_back()))
      invalid("its header's shape has the size '{0}'", word);
  return sizes;
}

std::string fromFortranOrder(StringRef data, llvm::ArrayRef<int64_t> sizes, int64_t width) {
  const int64_t count = std::ssize(data) / width;
  std::string rowMajor;
  for (int64_t i = 0; i < count; ++i) {
    int64_t rest = i, source = 0;
    for (const int64_t size : llvm::reverse(sizes)) {
      source = source * size + rest % size;
      rest /= size;
    }
    rowMajor += data.substr(source * width, width);
  }
  return rowMajor;
}

} // namespace

Array parseNpy(StringRef file, DType expected) {
  const StringRef header = takeHeader(file);
  const StringRef description = fieldOf(header, "descr").ltrim("'\"").take_until([](char c) {
    return c == '\'' || c == '"';
  });
  Array array{dtypeOf(description.ltrim("<>|="), expected), parseShape(fieldOf(header, "shape"))};
  if (const int64_t bytes = Array::byteCount(array.dtype, array.sizes); bytes != std::ssize(file))
    invalid("its header describes {0} bytes, but {1} follow", bytes, file.size());

  array.bytes = fieldOf(header, "fortran_order").starts_with("True")
                    ? fromFortranOrder(file, array.sizes, byteWidth(array.dtype))
                    : file.str();
  const int width = byteWidth(array.numberType());
  if (description.starts_with(">"))
    for (auto number = array.bytes.begin(); number != array.bytes.end(); number += width)
      std::reverse(number, number + width);
  return array;
}

void writeNpy(llvm::raw_ostream &out, const Array &array) {
  std::string header =
      "{'descr': '<" + codeOf(array.dtype) + "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : array.sizes)
    header += std::to_string(size) + ",";
  header += ")}";
  // The data starts at a multiple of 64, after the magic, the version, the length and a newline.
  header.append(-(kMagic.size() + 4 + header.size() + 1) % 64, ' ');
  header += '\n';
  out << kMagic << '\1' << '\0';
  llvm::support::endian::write<uint16_t>(out, header.size(), llvm::endianness::little);
  out << header << array.bytes;
}

} // namespace pliant::cli
