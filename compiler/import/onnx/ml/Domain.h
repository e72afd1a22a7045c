//===- Domain.h - ONNX's operators for classical machine learning ---------===//
// The specification of `ai.onnx.ml` leaves much open, such as the scores of a
// binary classifier. Exporters write what gives the right result in ONNX Runtime,
// so its CPU kernels settle that. The versions of an operator differ only in the
// attributes that they have, and an attribute that an import does not read is refused.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/onnx/OpTable.h"

namespace pliant::onnx::ml {

/// The model's opset is that of the default domain, and says nothing of this one.
inline constexpr SinceOpset kAlways{0};
/// Its result is read as its input, a matrix, and not as a map for each row.
inline constexpr llvm::StringLiteral kZipMap = "ai.onnx.ml.ZipMap";

Ops domainOps();

// The families, each in the file of its name.
Ops featureOps();
Ops linearOps();
Ops treeOps();

/// An input as [rows, features]. A vector is one row.
Tensor rowsOf(Node &node, size_t input = 0);

/// The numbers of a list or a tensor, which may also be called `name`_as_tensor. There are none if
/// the node has neither.
Floats numbersOf(Node &node, llvm::StringRef name);
/// An attribute that is a list of floats, as an f32 vector.
Tensor floatsOf(Node &node, llvm::StringRef name);
/// The same for integers, in i64.
Tensor integersOf(Node &node, llvm::StringRef name);
/// An attribute that is a list of floats, as an f32 matrix of `rows` rows.
Tensor matrixOf(Node &node, llvm::StringRef name, int64_t rows);
/// Throws an error unless the attribute `name`, which has `count` values, has `needed`.
void requireCount(llvm::StringRef name, size_t count, size_t needed);

} // namespace pliant::onnx::ml
