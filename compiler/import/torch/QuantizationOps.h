//===- QuantizationOps.h - What the families on quantized tensors share ---===//
#pragma once

#include "compiler/builder/ops/Codes.h"
#include "compiler/import/torch/Call.h"

namespace pliant::torch {

/// From the arguments `dtype` and `quant_min`, which `quant_max` follows. A bound that is None is
/// the dtype's own. Codes of a dtype such as `torch.uint4` take a byte each.
CodeRange codeRangeOf(const Call &call, size_t dtypeAt, size_t lowestAt);

} // namespace pliant::torch
