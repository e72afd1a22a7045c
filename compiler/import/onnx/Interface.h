//===- Interface.h - What a model says of itself --------------------------===//
#pragma once

#include "compiler/import/onnx/Model.h"

namespace onnx {
class GraphProto;
class ModelProto;
} // namespace onnx

namespace pliant::onnx {

/// What a program can ask an ONNX engine, beyond a function's signature. `graph` is what was read
/// from `declared`. docs/module-format.md lists the keys.
llvm::json::Object interfaceOf(const ::onnx::ModelProto &model, const ::onnx::GraphProto &declared,
                               const Graph &graph);

} // namespace pliant::onnx
