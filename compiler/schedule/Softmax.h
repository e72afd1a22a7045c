//===- Softmax.h - Recognizing a softmax by its formulas ------------------===//
#pragma once

#include "compiler/analysis/Nest.h"

namespace pliant {

/// The formula whose element `value` loads, if that could be computed in the load's place.
ir::GenerateOp producerOf(mlir::Value value);
/// Computes it there, for all the users of the load.
mlir::Value open(mlir::Value load);

struct Softmax {
  mlir::Value logit;
  /// Whether a row that is all minus infinity gives zeros, and not NaN.
  bool isZeroIfMasked;
};

/// If `weight` is the softmax along `keys` of some logit, gives that. It opens loads on the way,
/// whatever it finds.
std::optional<Softmax> matchSoftmax(mlir::Value weight, const Loop &keys);

} // namespace pliant
