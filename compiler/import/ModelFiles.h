//===- ModelFiles.h - A model's file, and its weights in files beside it --===//
#pragma once

#include "compiler/ir/Weights.h"

#include <functional>
#include <map>

namespace pliant {

/// Maps each file once. Importers read no file in any other way, so this is all that a model is.
class ModelFiles {
public:
  explicit ModelFiles(std::string path);

  const std::string &path() const { return modelPath; }
  const Bytes &contents() const { return model; }
  bool isOnnx() const;

  /// `location` must stay below the model's directory. Symbolic links found there are followed:
  /// whoever laid out the directory made them, and a Hugging Face cache consists of them.
  const Bytes &dataFile(const std::string &location);
  Bytes readData(const std::string &location, uint64_t offset, uint64_t length);

  /// If set, is told of each data file before anything is read from it.
  std::function<void(const std::string &location, const Bytes &contents)> onDataFile;

private:
  std::string modelPath;
  Bytes model;
  std::map<std::string, Bytes> dataFiles;
};

} // namespace pliant
