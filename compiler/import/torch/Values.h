//===- Values.h - What a PyTorch program computes with --------------------===//
// Numbers live on the host. Lists and tuples exist only in the compiler, unless
// the length of a list of tensors depends on the run: then it is a `Sequence`.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Complex.h"
#include "compiler/builder/ops/Quantization.h"
#include "compiler/builder/ops/Sequences.h"

#include <variant>

namespace pliant::torch {

class Value;
/// A list or a tuple. A dictionary is a list of pairs.
using Values = std::vector<Value>;

struct None {};
/// What a path yields for a variable that it never sets.
struct Uninitialized {};

/// A tensor or a list that can be written to; see Memory.h.
struct Reference {
  bool operator==(const Reference &) const = default;

  int cell;
};

class Value {
public:
  Value() = default;
  /// Becomes a bool, an i64 or an f64.
  Value(Scalar number);
  Value(const Size &size) : content(Scalar(size)) {}
  /// None if `tensor` does not exist.
  Value(const Tensor &tensor);
  /// A plain tensor unless `array` is complex.
  Value(const Array &array);
  Value(const Quantized &tensor) : content(tensor) {}
  Value(const std::string &text) : content(text) {}
  Value(const Sequence &sequence) : content(sequence) {}
  Value(Uninitialized nothing) : content(nothing) {}
  Value(Reference reference) : content(reference) {}
  /// A list. A constructor would compete with the braces of `Values{...}`.
  template <typename Range>
  static Value listOf(const Range &items) {
    Value list;
    list.content = Values(std::begin(items), std::end(items));
    return list;
  }

  template <typename T>
  const T *as() const {
    return std::get_if<T>(&content);
  }
  template <typename T>
  bool is() const {
    return as<T>() != nullptr;
  }

  /// Whether only the run will tell if this is None.
  bool isOptional() const { return presence.exists(); }
  Scalar isPresent() const { return isOptional() ? presence : Scalar(!is<None>()); }
  /// This value if `present`, and else None.
  Value optional(Scalar present) const;
  Value unwrapped() const { return optional({}); }

  // Each is an error for a value of another kind.
  Tensor tensor() const;
  /// A real or a complex tensor.
  Array array() const { return is<Array>() ? *as<Array>() : Array(tensor()); }
  /// A tensor of one element stands for it.
  Scalar number() const;
  const Values &items() const;
  const std::string &text() const;
  /// A list of tensors, of any length.
  Sequence sequence() const;

  std::string str() const;

private:
  std::variant<None, Uninitialized, Scalar, Tensor, Array, Quantized, std::string, Values, Sequence,
               Reference>
      content;
  Scalar presence;
};

using ValuesRef = llvm::ArrayRef<Value>;

/// `branch` and `loop` of Control.h, for values that hold no references.
Values branchValues(Scalar condition, llvm::function_ref<Values()> ifTrue,
                    llvm::function_ref<Values()> ifFalse);
Values loopValues(const Values &initial, llvm::function_ref<Scalar(const Values &)> test,
                  llvm::function_ref<Values(const Values &)> step);

} // namespace pliant::torch
