//===- Cache.cpp - `pliant cache` -----------------------------------------===//

#include "compiler/driver/cache/Cache.h"
#include "compiler/support/Error.h"
#include "compiler/support/Text.h"
#include "tools/pliant/Commands.h"

#include "llvm/Support/Chrono.h"

namespace pliant::cli {
namespace {

struct Listing {
  uint64_t bytes = 0;
  std::vector<std::pair<cache::Entry, cache::Record>> modules;
  /// Why the directory cannot be used, if it cannot.
  std::string obstacle;
};

Listing list(const cache::Settings &settings) try {
  Listing listing;
  const cache::Store store(settings);
  for (const cache::Entry &entry : store.entries()) {
    listing.bytes += entry.bytes;
    if (const std::optional<cache::Record> record = recordOf(store, entry.key))
      listing.modules.emplace_back(entry, *record);
  }
  return listing;
} catch (const std::system_error &error) {
  return {.obstacle = error.what()};
}

void listAsJson(const cache::Settings &settings, const Listing &listing) {
  using llvm::json::Object;
  llvm::json::Array modules;
  for (const auto &[entry, record] : listing.modules)
    modules.push_back(Object{{"model", record.model},
                             {"target", record.target},
                             {"bytes", entry.bytes},
                             {"last_use", llvm::sys::toTimeT(entry.lastUse)}});
  llvm::outs() << llvm::formatv(
      "{0:2}\n", llvm::json::Value(Object{{"directory", asUtf8(settings.directory.string())},
                                          {"enabled", settings.isOn && listing.obstacle.empty()},
                                          {"bytes", listing.bytes},
                                          {"limit", settings.mostBytes},
                                          {"modules", std::move(modules)}}));
}

void listAsText(const cache::Settings &settings, const Listing &listing) {
  llvm::outs() << "directory: " << settings.directory.string() << "\n";
  if (!settings.isOn)
    llvm::outs() << "unused:    PLIANT_CACHE is off\n";
  if (!listing.obstacle.empty())
    llvm::outs() << "unused:    " << listing.obstacle << "\n";
  llvm::outs() << llvm::formatv("size:      {0:N} of {1:N} bytes\nmodules:   {2}\n", listing.bytes,
                                settings.mostBytes, listing.modules.size());
  for (const auto &[entry, record] : listing.modules)
    llvm::outs() << llvm::formatv("  {0:%Y-%m-%d %H:%M} {1,14:N}  {2}  {3}\n", entry.lastUse,
                                  entry.bytes, record.target, record.model);
}

} // namespace

bool showCache(const Options &options) {
  const auto settings = cache::Settings::fromEnvironment();
  if (options.clear) {
    try {
      cache::Store(settings).clear();
    } catch (const std::system_error &error) {
      invalid("cannot clear '{0}': {1}", settings.directory.string(), error.what());
    }
  }
  (options.json ? listAsJson : listAsText)(settings, list(settings));
  return true;
}

} // namespace pliant::cli
