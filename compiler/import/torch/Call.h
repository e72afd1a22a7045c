//===- Call.h - One use of an ATen operator, as its import sees it --------===//
// Arguments are in the order of the operator's schema, keyword arguments last,
// and hold no references. One that is missing counts as None.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/Reductions.h"
#include "compiler/import/onnx/Node.h"
#include "compiler/import/torch/Values.h"

namespace pliant::torch {

using onnx::Decisions;

/// What the program declares of a call's result, for the few ops whose arguments may not tell.
struct Expected {
  /// Of the first result.
  std::optional<std::vector<Dimension>> shape;
  std::optional<DType> dtype;
  /// The length of a list.
  std::optional<int64_t> count;
  /// Whether PyTorch would hold the first argument in memory with its channels last.
  bool isChannelsLast = false;
};

class Call {
public:
  Call(Values arguments, Expected expected, Decisions &decisions)
      : expected(std::move(expected)), arguments(std::move(arguments)), decisions(decisions) {}

  /// The same call with one argument replaced.
  Call on(const Value &argument, size_t index = 0) const;

  bool has(size_t index) const { return !value(index).is<None>(); }
  const Value &value(size_t index) const;
  ValuesRef values() const { return arguments; }

  Tensor tensor(size_t index) const { return value(index).tensor(); }
  Array array(size_t index) const { return value(index).array(); }
  Tensor optionalTensor(size_t index) const { return has(index) ? tensor(index) : Tensor(); }
  Tensors tensors(size_t index) const;

  // These may be known only at run time. A lone integer counts as a list.
  Scalar number(size_t index) const { return value(index).number(); }
  Size size(size_t index) const { return number(index).size(); }
  Size size(size_t index, const Size &fallback) const {
    return has(index) ? size(index) : fallback;
  }
  Sizes sizes(size_t index) const;
  /// `count` of them, or one for all.
  Sizes sizes(size_t index, size_t count) const;
  /// Both check that no size is negative.
  Size count(size_t index) const;
  Shape shape(size_t index) const;

  // These must be known now.
  int64_t integer(size_t index) const;
  Axes integers(size_t index) const;
  double real(size_t index) const;
  bool flag(size_t index) const { return has(index) && integer(index) != 0; }
  ReducedAxes keep(size_t index) const { return flag(index) ? KeepDims : DropDims; }
  /// A `ScalarType`.
  DType dtype(size_t index) const;
  DType dtypeOrComplex(size_t index) const;
  DType dtype(size_t index, DType fallback) const { return has(index) ? dtype(index) : fallback; }

  /// The meaning of a string, or of an enumerator's number.
  template <typename T>
  T choice(size_t index, std::initializer_list<std::pair<llvm::StringRef, T>> options) const {
    auto spellings = llvm::to_vector(llvm::make_first_range(options));
    return options.begin()[chosenAmong(index, spellings)].second;
  }

  /// Whether `condition` holds, for an op whose result's rank depends on it. If only the run will
  /// tell, this op and the rest of its block are compiled once for each answer.
  bool decide(Scalar condition) { return decisions.decide(condition); }

  const Expected expected;

private:
  size_t chosenAmong(size_t index, llvm::ArrayRef<llvm::StringRef> spellings) const;

  Values arguments;
  Decisions &decisions;
};

/// The `ScalarType` of `dtype`.
int64_t codeOf(DType dtype);

} // namespace pliant::torch
