//===- NamedOps.h - Products, convolutions and pooling --------------------===//
#pragma once

#include "compiler/export/linalg/Nest.h"

namespace pliant::exported {

/// Writes the fold's initial values as a tensor of this shape.
using Start = llvm::function_ref<Shaped(llvm::ArrayRef<Size>)>;

/// Writes `fold`, whose loops are the reductions of `nest`, if one of linalg's named ops fits. The
/// result has the elements in order, but may lack axes or have others.
std::optional<Shaped> writeNamedOp(const Nest &nest, ir::ReduceOp fold, Start start);

/// The same for the sum of `a` times `b`.
std::optional<Shaped> writeProduct(const Nest &nest, const Read &a, const Read &b, Start start);

/// What a fold makes of each element under its window.
enum class WindowKind : uint8_t { Convolve, Sum, Max, Min };

/// The same for a window over `input`. Only a convolution has a `filter`.
std::optional<Shaped> writeWindow(const Nest &nest, ir::ReduceOp fold, WindowKind kind,
                                  const Read &input, const Read *filter, Start start);

} // namespace pliant::exported
