//===- Types.h - What a value of the source consists of -------------------===//
// A value is a flat list of real tensors, its parts. A complex tensor has two,
// a tuple has those of its members, and a token or a witness has none. A scalar
// is a tensor of rank 0, and a `!shape.shape` a vector. A quantized tensor is
// its codes. Control flow therefore needs to know only tensors.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

#include "mlir/IR/TypeRange.h"

namespace pliant::text {

/// The types of the tensors and scalars among `types`, with tuples opened.
llvm::SmallVector<mlir::Type> leavesOf(mlir::TypeRange types);
DType leafDType(mlir::Type leaf);
size_t partCount(mlir::TypeRange types);

/// Checks `x` against the rank, static sizes, bounds and number of scales that `leaf` declares.
Tensor conform(const Tensor &x, mlir::Type leaf, const std::string &what);
/// StableHLO's upper bound for a dynamic size.
std::optional<int64_t> boundOf(mlir::Type leaf, int64_t axis);

/// The parts of some value of these types, for one that is never read.
Tensors placeholderFor(mlir::TypeRange types);

} // namespace pliant::text
