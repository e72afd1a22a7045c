//===- BlockFormats.h - GGUF's blocks of quantized weights ----------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant::onnx {

/// The f32 values of `shape` that the u8 vector `bytes` holds in `format`, such as "gguf:q4_0".
Tensor decodeBlocks(const Tensor &bytes, llvm::StringRef format, llvm::ArrayRef<Size> shape);

} // namespace pliant::onnx
