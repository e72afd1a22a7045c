//===- Rounding.h - 16-bit floats, which are computed in f32 --------------===//
#pragma once

#include "compiler/builder/core/Scalar.h"

namespace pliant {

/// `x` as a tensor of its dtype would hold it.
Scalar asStored(Scalar x);

/// `x` as a comparison, or a conversion to another type, has to see it. That is as stored, unless
/// it is a constant: a literal is as exact as the arithmetic that it joins.
Scalar forDecision(Scalar x);

} // namespace pliant
