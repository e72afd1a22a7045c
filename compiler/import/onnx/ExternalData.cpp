//===- ExternalData.cpp - Weights in files beside the model ---------------===//
#include "compiler/import/onnx/ExternalData.h"

#include "compiler/ir/MappedFiles.h"
#include "compiler/support/Files.h"

namespace pliant::onnx {

Bytes ExternalData::read(const std::string &location, uint64_t offset, uint64_t length) {
  const Bytes &file = mapped(location);
  if (offset > file.data.size() || length > file.data.size() - offset)
    invalid("the data file '{0}' is too short: it has {1} bytes, but {2} are needed at offset {3}",
            location, file.data.size(), length, offset);
  return {file.data.slice(offset, length), file.owner};
}

const Bytes &ExternalData::mapped(const std::string &location) {
  if (auto found = files.find(location); found != files.end())
    return found->second;

  std::filesystem::path relative = std::filesystem::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      llvm::is_contained(location, '\0'))
    invalid("the data file '{0}' must be a relative path inside the model's directory", location);
  std::filesystem::path path = directory / relative;
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error))
    invalid("cannot read the data file '{0}': {1}", path.string(),
            error ? error.message() : "it is not a regular file");

  const llvm::ErrorOr<Bytes> file = mapFile(path);
  if (!file)
    invalid("cannot read the data file '{0}': {1}", path.string(), file.getError().message());
  return files[location] = *file;
}

} // namespace pliant::onnx
