//===- WindowOps.h - What windowed ops share with their gradients ---------===//
#pragma once

#include "compiler/builder/ops/Windows.h"
#include "compiler/import/torch/Call.h"

namespace pliant::torch {

/// Which argument holds each property of a window. 0 stands for none.
struct WindowArguments {
  size_t size = 0, stride = 0, padding = 0, dilation = 0, ceilMode = 0;
};
Window windowOf(Call &call, size_t axes, WindowArguments at);

/// What an average pool divides each window's sum by, in the shape of its last axes. `at` has the
/// flag `count_include_pad`, and `divisor_override` follows it.
Tensor poolDivisors(Call &call, size_t at, const Tensor &x, const Window &window);

} // namespace pliant::torch
