//===- Cache.cpp - Keep modules, and find them again ----------------------===//

#include "compiler/driver/cache/Cache.h"

#include "compiler/support/Error.h"
#include "compiler/support/Text.h"
#include "runtime/support/Digest.h"

#include "llvm/ADT/StringExtras.h"

#include <fcntl.h>

namespace pliant::cache {
namespace {

using llvm::StringRef;

constexpr const char *kReads = ".reads", *kModule = ".pliant", *kRecord = ".json";

/// This guards against damage, for which the faster hash will do.
std::string digestOfEntry(const std::string &key, const File &module,
                          const std::vector<std::string> &warnings) {
  Key digest;
  digest << key << llvm::join(warnings, "\n");
  module.read([&](StringRef piece) { digest << static_cast<int64_t>(runtime::digestOf(piece)); });
  return digest.str();
}

std::string textOf(const Record &record) {
  return llvm::formatv("{0}\n", llvm::json::Value(llvm::json::Object{{"model", record.model},
                                                                     {"target", record.target},
                                                                     {"warnings", record.warnings},
                                                                     {"digest", record.digest}}));
}

} // namespace

std::optional<Record> recordOf(const Store &store, const std::string &key) try {
  const auto json =
      llvm::expectedToOptional(llvm::json::parse(store.open(key + kRecord).contents()));
  if (!json)
    return std::nullopt;
  Record record;
  llvm::json::Path::Root root;
  llvm::json::ObjectMapper fields(*json, root);
  if (fields && fields.map("model", record.model) && fields.map("target", record.target) &&
      fields.map("warnings", record.warnings) && fields.map("digest", record.digest))
    return record;
  return std::nullopt;
} catch (const std::system_error &) {
  return std::nullopt;
}

std::unique_ptr<Cache> Cache::open(llvm::ArrayRef<NamedModel> models,
                                   llvm::MutableArrayRef<ModelFiles> files,
                                   llvm::ArrayRef<Target> levels,
                                   const CompileOptions &options) try {
  const Settings settings = Settings::fromEnvironment();
  if (!settings.isOn)
    return nullptr;
  std::unique_ptr<Cache> cache(new Cache(Store(settings), files, options.target));
  Key key = keyOfCompiler(levels, options);
  for (auto [position, model, own] : llvm::enumerate(models, files)) {
    key << "model" << model.function << own.isOnnx()
        << cache->models.emplace_back(own.contents()).digest;
    own.onDataFile = [&data = cache->data, position](const std::string &location,
                                                     const Bytes &contents) {
      data.try_emplace({position, location}, contents);
    };
  }
  cache->firstKey = key.str();
  return cache;
} catch (const std::system_error &) {
  return nullptr;
}

/// Each item is a model's position, a space, a location and a null byte.
std::string Cache::listOfData() const {
  std::string list;
  for (const auto &[position, location] : llvm::make_first_range(data))
    list += std::to_string(position) + ' ' + location + '\0';
  return list;
}

/// A wrong list gives a key that no module has.
void Cache::mapListedData() try {
  const std::string list = store.open(firstKey + kReads).contents();
  for (const StringRef item : llvm::split(list, '\0')) {
    const auto [number, location] = item.split(' ');
    if (size_t position = 0; !number.getAsInteger(10, position) && position < files.size())
      files[position].dataFile(location.str());
  }
  // NOLINTNEXTLINE(bugprone-empty-catch): if the model does need a file, its import says so.
} catch (const std::runtime_error &) {
}

std::string Cache::secondKey() const {
  Key key;
  key << firstKey << listOfData();
  for (const Source &file : llvm::make_second_range(data))
    key << file.digest;
  return key.str();
}

std::optional<Hit> Cache::find() try {
  mapListedData();
  const std::string key = secondKey();
  const std::optional<Record> record = recordOf(store, key);
  if (!record)
    return std::nullopt;
  File module = store.open(key + kModule);
  if (digestOfEntry(key, module, record->warnings) != record->digest)
    return std::nullopt;
  store.noteUse(key + kModule);
  store.noteUse(firstKey + kReads);
  return Hit{std::move(module), record->warnings};
} catch (const std::system_error &) {
  return std::nullopt;
}

void Cache::keep(const std::string &path, const std::vector<std::string> &warnings) const try {
  if (store.hasRoomFor(std::filesystem::file_size(path)) &&
      llvm::all_of(models, std::mem_fn(&Source::isUnchanged)) &&
      llvm::all_of(llvm::make_second_range(data), std::mem_fn(&Source::isUnchanged))) {
    const std::string key = secondKey();
    const File module(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    Record record{asUtf8(std::filesystem::absolute(files.front().path()).string()), target};
    llvm::append_range(record.warnings, llvm::map_range(warnings, asUtf8));
    record.digest = digestOfEntry(key, module, record.warnings);

    store.write(key + kModule, [&](const File &copy) {
      module.read([&](StringRef piece) { copy.append(piece); });
    });
    store.write(key + kRecord, [&](const File &file) { file.append(textOf(record)); });
    if (!data.empty())
      store.write(firstKey + kReads, [&](const File &file) { file.append(listOfData()); });
  }
  store.trim();
  // NOLINTNEXTLINE(bugprone-empty-catch): a full or read-only disk only means no caching.
} catch (const std::system_error &) {
}

} // namespace pliant::cache
