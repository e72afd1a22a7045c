//===- Defaults.h - Initializers that a call may override -----------------===//
// An initializer that is also an input is that input's default. Few calls ever
// override one, and constants are what gets folded and packed. So a model with
// defaults is imported twice:
//
//   main(x)        w is a constant, as if it were no input
//   main(x, w?)    the overriding function, for a call that gives a default
//
// The two share the weights that they store in the same form.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Function.h"
#include "compiler/import/onnx/Model.h"

namespace pliant::onnx {

/// A default, inside the overriding function.
struct Default {
  /// Adds the optional input.
  Default(const ValueSignature &port, const Constant &initializer, FunctionBuilder &function);

  Scalar isGiven;
  Tensor given, stored;
  /// Whichever of the two counts.
  Tensor value;
};

using Ports = std::vector<ValueSignature>;

/// The sets of optional inputs to try, from all defaults as they are declared down to those that
/// cannot decide a rank. Empty if the model has no defaults.
std::vector<Ports> overridablePorts(const Model &model);

using FirstValues = std::map<std::string, Constant>;

/// The default of an input that is tied is the first value of that state, and no constant.
FirstValues takeFirstValues(Model &model, llvm::ArrayRef<TieRequest> ties);

} // namespace pliant::onnx
