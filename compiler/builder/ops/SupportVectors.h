//===- SupportVectors.h - Support vector machines -------------------------===//
// A machine for several classes has a decision for each pair of them, in the order
// (0, 1), (0, 2), ..., (1, 2), ... A positive decision is for the first of the two.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// The kernel function, in the words of libsvm.
struct Similarity {
  enum class Kind : uint8_t {
    /// `u . v`
    Linear,
    /// `(gamma u . v + offset) ^ degree`
    Polynomial,
    /// `exp(-gamma |u - v|^2)`
    Radial,
    /// `tanh(gamma u . v + offset)`
    Sigmoid,
  };

  Kind kind = Kind::Linear;
  double gamma = 0, offset = 0, degree = 0;
};

/// From [rows, features] and [vectors, features] to [rows, vectors].
Tensor similarities(const Tensor &x, const Tensor &vectors, const Similarity &similarity);

/// [rows, pairs], without an intercept. The vectors are sorted by class, and `counts` has the
/// number in each. `coefficients` is [classes - 1, vectors]: a vector has one for each other class.
Tensor pairDecisions(const Tensor &similarities, const Tensor &coefficients,
                     llvm::ArrayRef<int64_t> counts);

/// [rows, classes]: how many of its `decisions` each class wins.
Tensor countWins(const Tensor &decisions, int64_t classes);

/// [rows, classes], from the chance that each pair's first class wins. This is the second method of
/// Wu, Lin and Weng (2004). It stops where libsvm does, since that shows in the third digit.
Tensor coupleChances(const Tensor &chances, int64_t classes);

} // namespace pliant
