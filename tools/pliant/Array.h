//===- Array.h - Tensors as the command line holds them -------------------===//
#pragma once

#include "runtime/abi/DType.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>
#include <vector>

namespace pliant::cli {

/// Dense and row-major. A complex element is two numbers, and any other is one.
struct Array {
  /// Throws an error for a negative size, or if the count overflows.
  static int64_t byteCount(DType, llvm::ArrayRef<int64_t> sizes);

  DType numberType() const;
  int64_t numberCount() const { return std::ssize(bytes) / byteWidth(numberType()); }

  /// Parses a number and appends it. Throws an error if it is none, or does not fit.
  void append(llvm::StringRef number);
  std::string textAt(int64_t index) const;
  /// Rounded, if it is a 64-bit integer.
  double numberAt(int64_t index) const;
  uint64_t bitsAt(int64_t index) const;

  DType dtype = DType::F32;
  std::vector<int64_t> sizes;
  std::string bytes;
};

/// An input or an output. A tensor is one array, and a sequence any number.
struct Datum {
  bool isPresent = true;
  std::vector<Array> arrays;
};

} // namespace pliant::cli
