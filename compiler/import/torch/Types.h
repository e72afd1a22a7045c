//===- Types.h - What a type of the Torch dialect declares ----------------===//
#pragma once

#include "runtime/abi/Signature.h"

#include "mlir/IR/Types.h"

namespace pliant::torch {

/// Only an input must declare a rank and a dtype; the rest can be inferred.
struct Type {
  enum class Kind : uint8_t { Tensor, Number, None, List, Tuple, Optional, Other };

  static Type of(mlir::Type type);

  Kind kind = Kind::Other;
  /// Of a tensor or a number.
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
  std::vector<Type> elements;
  /// Whether it is, or holds, a `!torch.tensor` or a list.
  bool isMutable = false;
};

} // namespace pliant::torch
