//===- Activations.h - The nonlinear functions of neural networks ---------===//
#pragma once

#include "compiler/builder/core/Scalar.h"

namespace pliant {

Scalar relu(Scalar x);
Scalar leakyRelu(Scalar x, Scalar slope);
Scalar thresholdedRelu(Scalar x, double threshold);
Scalar elu(Scalar x, double alpha);
Scalar celu(Scalar x, double alpha);
Scalar gelu(Scalar x);
Scalar geluTanh(Scalar x);
Scalar swish(Scalar x, double alpha = 1);
Scalar mish(Scalar x);
Scalar hardSigmoid(Scalar x, double slope, double offset);
Scalar hardSwish(Scalar x);
Scalar softplus(Scalar x);
Scalar softsign(Scalar x);
/// `log(exp(a) + exp(b))`, without overflow.
Scalar logAddExp(Scalar a, Scalar b);

} // namespace pliant
