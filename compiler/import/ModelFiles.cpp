//===- ModelFiles.cpp - A model's file, and its weights beside it ---------===//

#include "compiler/import/ModelFiles.h"

#include "compiler/ir/MappedFiles.h"
#include "compiler/support/Error.h"

#include <filesystem>

namespace pliant {

/// Names the files that people pass by mistake, which a parser would only call malformed.
static void rejectOtherFormats(llvm::StringRef contents) {
  using namespace std::string_view_literals;
  static constexpr std::pair<std::string_view, const char *> kFormats[] = {
      {"version https://git-lfs"sv, "a Git LFS pointer; fetch the model with `git lfs pull`"},
      {"PK\3\4"sv, "a ZIP archive; a .pt2 file is compiled from Python, with pliant.compile"},
      {"\x1f\x8b"sv, "compressed with gzip; unpack it first"},
      {"\x89HDF"sv, "an HDF5 file; export the model to ONNX"},
      {"\x93NUMPY"sv, "a NumPy array, not a model"},
      {"GGUF"sv, "a GGUF file; export the model to ONNX"},
      {"<!DOCTYPE"sv, "a web page, not a model"}};
  if (contents.empty())
    invalid("the file is empty");
  if (contents.substr(4).starts_with("ORTM"))
    invalid("this is in ONNX Runtime's own format; use the .onnx file that it was made from");
  for (auto [start, description] : kFormats)
    if (contents.starts_with(start))
      invalid("this is {0}", description);
}

ModelFiles::ModelFiles(std::string path) : modelPath(std::move(path)) {
  const llvm::ErrorOr<Bytes> file = mapFile(modelPath);
  if (!file)
    invalid("cannot read the model: {0}", file.getError().message());
  model = *file;
  const llvm::StringRef contents(model.data.data(), model.data.size());
  rejectOtherFormats(contents);
  // The first is protobuf's own limit. Text is copied in memory as it is parsed, and bytecode
  // is not.
  if (const size_t most = isOnnx() ? 2 : 16;
      contents.size() >> 30 >= most && !contents.starts_with("ML\xEFR"))
    unsupported("the file has {0:N} bytes, and the limit is {1} GiB; {2}", contents.size(), most,
                isOnnx() ? "save it with external data" : "pass the weights as arguments");
}

bool ModelFiles::isOnnx() const {
  // An ONNX file starts with its first field, the version. No text starts with that byte.
  return model.data.front() == '\x08' || llvm::StringRef(modelPath).ends_with_insensitive(".onnx");
}

const Bytes &ModelFiles::dataFile(const std::string &location) {
  if (auto found = dataFiles.find(location); found != dataFiles.end())
    return found->second;

  const std::filesystem::path relative = std::filesystem::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      llvm::is_contained(location, '\0'))
    invalid("the data file '{0}' must be a relative path inside the model's directory", location);
  const std::filesystem::path path = std::filesystem::path(modelPath).parent_path() / relative;
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error))
    invalid("cannot read the data file '{0}': {1}", path.string(),
            error ? error.message() : "it is not a regular file");

  const llvm::ErrorOr<Bytes> file = mapFile(path);
  if (!file)
    invalid("cannot read the data file '{0}': {1}", path.string(), file.getError().message());
  if (onDataFile)
    onDataFile(location, *file);
  return dataFiles[location] = *file;
}

Bytes ModelFiles::readData(const std::string &location, uint64_t offset, uint64_t length) {
  const Bytes &file = dataFile(location);
  if (offset > file.data.size() || length > file.data.size() - offset)
    invalid("the data file '{0}' is too short: it has {1} bytes, but {2} are needed at offset {3}",
            location, file.data.size(), length, offset);
  return {file.data.slice(offset, length), file.owner};
}

} // namespace pliant
