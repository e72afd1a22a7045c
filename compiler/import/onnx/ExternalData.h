//===- ExternalData.h - Weights in files beside the model -----------------===//
#pragma once

#include "compiler/ir/Weights.h"

#include <filesystem>
#include <map>

namespace pliant::onnx {

/// Maps each file once.
class ExternalData {
public:
  explicit ExternalData(const std::string &modelPath)
      : directory(std::filesystem::path(modelPath).parent_path()) {}

  /// `location` must stay below the model's directory. Symbolic links found there are followed:
  /// whoever laid out the directory made them, and a Hugging Face cache consists of them.
  Bytes read(const std::string &location, uint64_t offset, uint64_t length);

private:
  const Bytes &mapped(const std::string &location);

  std::filesystem::path directory;
  std::map<std::string, Bytes> files;
};

} // namespace pliant::onnx
