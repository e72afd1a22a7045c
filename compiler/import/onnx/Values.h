//===- Values.h - Tensors, sequences and optionals ------------------------===//
// The builder's regions and signatures carry only tensors. This file takes
// ONNX's other values through them.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/Sequences.h"
#include "runtime/abi/Signature.h"

#include <variant>

namespace pliant::onnx {

class Value {
public:
  /// An operand that was left out.
  Value() = default;
  Value(const Tensor &tensor) : content(tensor) {}
  Value(const Sequence &sequence) : content(sequence) {}

  bool isSequence() const { return std::holds_alternative<Sequence>(content); }
  bool isOptional() const { return presence.exists(); }
  bool exists() const { return isSequence() || std::get<Tensor>(content).exists(); }

  /// An optional that holds this value if `present`.
  Value optional(Scalar present) const;
  Scalar isPresent() const { return isOptional() ? presence : Scalar(exists()); }
  /// What an optional holds, unchecked; any other value is itself.
  Value unwrapped() const { return optional({}); }

  /// Both look into an optional, and check that it is not empty.
  Tensor tensor() const;
  Sequence sequence() const;

  std::string str() const;

private:
  std::variant<Tensor, Sequence> content;
  Scalar presence;
};

using Values = llvm::SmallVector<Value, 2>;

/// How a value is spread over tensors, in the order that Signature.h gives.
struct Layout {
  static Layout of(const Value &value);
  static Layout of(const ValueSignature &signature);

  /// Makes room for `value` too. Returns whether that changed anything.
  bool widen(const Value &value);
  void appendTensors(const Value &value, Tensors &tensors) const;
  /// Takes its tensors off the front.
  Value takeValue(llvm::ArrayRef<Tensor> &tensors) const;

  bool isSequence = false;
  bool isOptional = false;
  /// A sequence with neither has never held an item.
  std::optional<int64_t> itemRank;
  bool hasAnyRank = false;
};

/// Both get the number of trips so far, and the carried values.
using TripTest = llvm::function_ref<Scalar(const Size &, const Values &)>;
using TripBody = llvm::function_ref<Values(const Size &, const Values &)>;

/// `branch` and `countedLoop` of Control.h, for values.
Values branchValues(Scalar condition, llvm::function_ref<Values()> ifTrue,
                    llvm::function_ref<Values()> ifFalse);
Values loopValues(const Values &initial, TripTest test, TripBody body);

} // namespace pliant::onnx
