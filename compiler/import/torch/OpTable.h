//===- OpTable.h - PyTorch's operators ------------------------------------===//
#pragma once

#include "compiler/import/torch/Call.h"

namespace pliant::torch {

/// What an op's import returns.
struct Results {
  Results() = default;
  Results(const Value &value) : values{value} {}
  Results(const Tensor &tensor) : values{tensor} {}
  Results(const Array &array) : values{array} {}
  Results(Scalar number) : values{number} {}
  Results(const Size &size) : values{size} {}
  /// Several results, and not one list.
  Results(const Tensors &tensors) : values(tensors.begin(), tensors.end()) {}
  Results(Values values) : values(std::move(values)) {}

  Values values;
};

/// How the result relates to the first argument, which matters only if one of them is written to.
enum class Aliasing : uint8_t {
  None,
  View,
  /// A view or a copy, depending on strides and dtypes.
  Unknown,
  /// The op only takes lists apart or builds them, and its arguments keep their references.
  Items,
};

using Import = std::function<Results(Call &)>;

struct Op {
  /// The overloads that one function imports, as torch-mlir spells them and separated by spaces.
  /// "aten." is left out. An op's form that works in place needs no row of its own.
  llvm::StringRef names;
  Import import;
  Aliasing aliasing = Aliasing::None;
};

using Ops = std::vector<Op>;

/// By full name, such as "aten.add.Tensor" or "prim.min.int".
const std::map<std::string, const Op *, std::less<>> &allOps();

/// Imports `op`, which was found under `name`, on real or complex operands. In ComplexOps.cpp.
Results importCall(llvm::StringRef name, const Op &op, Call &call);

/// Lets `import` treat a first argument of rank 0 as a vector, since PyTorch gives it an axis 0.
Import withScalars(Import import);

// The families, each in the file of its name.
Ops calibrationOps();
Ops complexOps();
Ops creationOps();
Ops elementwiseOps();
Ops gradientOps();
Ops indexingOps();
Ops linalgOps();
Ops listOps();
Ops normOps();
Ops numberOps();
Ops productOps();
Ops quantizationOps();
Ops quantizedProductOps();
Ops randomOps();
Ops reductionOps();
Ops resamplingOps();
Ops shapeOps();
Ops sortingOps();
Ops windowOps();

} // namespace pliant::torch
