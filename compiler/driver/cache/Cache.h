//===- Cache.h - Keep modules, and find them again ------------------------===//
// Only importing a model tells which data files it has, and that is what a hit
// is to save. So a module is found in two steps:
//   first key:  the compiler, the options, the models' own files
//               => KEY.reads, the data files that those models name, if any
//   second key: the first, and the contents of those data files
//               => KEY.pliant, the module, and KEY.json, its warnings and digest
// Whatever is missing or damaged is a miss, and no trouble with the cache is an
// error.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/driver/cache/Key.h"
#include "compiler/driver/cache/Store.h"
#include "compiler/import/ModelFiles.h"

namespace pliant::cache {

/// What the cache says of a module.
struct Record {
  /// For people: where the first model was, and what it was compiled for.
  std::string model, target;
  std::vector<std::string> warnings;
  /// Of the key, the module and the warnings.
  std::string digest;
};

/// Null if that entry is not a module's.
std::optional<Record> recordOf(const Store &store, const std::string &key);

struct Hit {
  File module;
  std::vector<std::string> warnings;
};

/// The cache's part in one compilation.
class Cache {
public:
  /// Null if the cache is off or unusable. It watches `files`, which must have read no data yet.
  static std::unique_ptr<Cache> open(llvm::ArrayRef<NamedModel> models,
                                     llvm::MutableArrayRef<ModelFiles> files,
                                     llvm::ArrayRef<Target> levels, const CompileOptions &options);

  std::optional<Hit> find();
  /// Copies the module at `path`, unless a model's file has changed since it was first read.
  void keep(const std::string &path, const std::vector<std::string> &warnings) const;

private:
  /// A file that the module is made from, and its digest before anything read it.
  struct Source {
    explicit Source(const Bytes &contents) : contents(contents), digest(digestOf(contents.data)) {}
    bool isUnchanged() const { return digestOf(contents.data) == digest; }

    Bytes contents;
    std::string digest;
  };

  Cache(Store store, llvm::MutableArrayRef<ModelFiles> files, std::string target)
      : store(std::move(store)), files(files), target(std::move(target)) {}
  void mapListedData();
  std::string listOfData() const;
  std::string secondKey() const;

  Store store;
  llvm::MutableArrayRef<ModelFiles> files;
  std::string target, firstKey;
  std::vector<Source> models;
  /// By the model's position and the file's location.
  std::map<std::pair<int64_t, std::string>, Source> data;
};

} // namespace pliant::cache
