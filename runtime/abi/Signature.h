//===- Signature.h - What a function takes and returns --------------------===//
#pragma once

#include "runtime/abi/DType.h"

#include <string>
#include <vector>

namespace pliant {

struct Dimension {
  static constexpr int64_t kDynamic = -1;

  int64_t size = kDynamic;
  /// For a dynamic size: the model's name for it, or the formula that gives it. Only a label.
  std::string label;
};

/// An input or an output. Generated code sees only dense, row-major tensors:
///   - a tensor is itself;
///   - a sequence is two: all its items' elements end to end, and an i64 table with one row for
///     each item, which holds the item's offset in the first and then its sizes, and -1 for
///     each axis that it has fewer than the table has room for;
///   - an optional is a bool of rank 0 followed by its content. Absent content is an empty
///     sequence, or a tensor of zeros whose dynamic sizes are 0.
struct ValueSignature {
  /// A shape of just this label lets a sequence's items have any ranks.
  static constexpr const char *kAnyRank = "...";
  bool hasAnyRank() const { return isSequence && shape.size() == 1 && shape[0].label == kAnyRank; }

  /// Of the tensor, or of each item: "f32[batch,3,?]".
  std::string spellType() const {
    std::string sizes;
    for (const auto &[size, label] : shape) {
      sizes += sizes.empty() ? "" : ",";
      if (size != Dimension::kDynamic)
        sizes += std::to_string(size);
      else
        sizes += label.empty() ? "?" : label;
    }
    return std::string(nameOf(dtype)) + "[" + sizes + "]";
  }

  std::string name;
  DType dtype = DType::F32;
  /// For a sequence, the shape of each item.
  std::vector<Dimension> shape;
  bool isSequence = false;
  bool isOptional = false;
};

struct FunctionSignature {
  std::string name;
  std::vector<ValueSignature> inputs;
  std::vector<ValueSignature> outputs;
};

} // namespace pliant
