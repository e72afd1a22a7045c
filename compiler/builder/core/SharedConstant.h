//===- SharedConstant.h - One weight for many uses ------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// Data that may be built any number of times, in any functions of one program, and is stored once.
/// That goes for copies of this object too.
class SharedConstant {
public:
  SharedConstant(DType dtype, llvm::ArrayRef<int64_t> shape, Weight data)
      : dtype(dtype), shape(shape), data(std::move(data)) {}

  Tensor build() const;

  DType dtype;
  Axes shape;
  Weight data;

private:
  /// Its place in the program's table, once it has one.
  std::shared_ptr<std::optional<int64_t>> id = std::make_shared<std::optional<int64_t>>();
};

} // namespace pliant
