//===- Store.cpp - The cache's directory ----------------------------------===//

#include "compiler/driver/cache/Store.h"

#include "compiler/support/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

#include <cmath>
#include <fcntl.h>
#include <map>
#include <random>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace pliant::cache {
namespace {

using llvm::StringRef;

/// Each new module lists the directory, so many small ones would slow every compilation.
constexpr size_t kMostEntries = 4096;
/// Ends the name of a file while it is written.
constexpr StringRef kUnfinished = ".part";

template <typename Result>
Result require(Result result) {
  if (result < 0)
    throw std::system_error(errno, std::generic_category());
  return result;
}

StringRef variable(const char *name) { return std::getenv(name); }

bool parseSwitch(StringRef text) {
  const auto isOn = llvm::StringSwitch<std::optional<bool>>(text)
                        .CasesLower({"", "on", "1", "true", "yes"}, true)
                        .CasesLower({"off", "0", "false", "no"}, false)
                        .Default(std::nullopt);
  if (!isOn)
    invalid("PLIANT_CACHE must be 'on' or 'off', not '{0}'", text);
  return *isOn;
}

uint64_t parseSize(StringRef text) {
  llvm::SmallVector<StringRef> parts;
  double number = 0;
  if (!llvm::Regex("^([0-9.]+) ?(([KMGT])I?)?B?$", llvm::Regex::IgnoreCase).match(text, &parts) ||
      parts[1].getAsDouble(number))
    invalid("PLIANT_CACHE_SIZE must be a size such as 500M or 20G, not '{0}'", text);
  const size_t power = parts[3].empty() ? 0 : 1 + StringRef("KMGT").find_insensitive(parts[3]);
  return static_cast<uint64_t>(std::min(number * std::pow(1024.0, power), 0x1p63));
}

std::filesystem::path rootDirectory() {
  if (const StringRef named = variable("PLIANT_CACHE_DIR"); !named.empty())
    return named.str();
  // The XDG specification says to ignore a relative path.
  if (const StringRef caches = variable("XDG_CACHE_HOME"); caches.starts_with("/"))
    return std::filesystem::path(caches.str()) / "pliant";
  if (llvm::SmallString<128> home; llvm::sys::path::home_directory(home) && !home.empty())
    return std::filesystem::path(home.c_str()) / ".cache" / "pliant";
  return {};
}

struct stat statusOf(const File &file) {
  struct stat status{};
  require(fstat(file.descriptor, &status));
  return status;
}

void requirePrivate(const File &file) {
  if (const struct stat status = statusOf(file);
      status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
    throw std::system_error(EPERM, std::generic_category(), "another user could write there");
}

void makeDirectories(const std::filesystem::path &path) {
  if (const std::error_code error = llvm::sys::fs::create_directories(
          path.c_str(), /*IgnoreExisting=*/true, llvm::sys::fs::owner_all))
    throw std::system_error(error);
}

/// All later access goes through the descriptor, so nobody can put another directory in its place.
File openPrivateDirectory(const std::filesystem::path &path) {
  if (path.empty())
    throw std::system_error(ENOENT, std::generic_category(), "there is no home directory");
  makeDirectories(path);
  File directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  // Unpacking an archive may have opened it up.
  if (const struct stat status = statusOf(directory);
      status.st_uid == geteuid() && status.st_mode & (S_IRWXG | S_IRWXO))
    fchmod(directory.descriptor, status.st_mode & S_IRWXU);
  requirePrivate(directory);
  return directory;
}

std::filesystem::path pathOf(const File &file) {
  return "/proc/self/fd/" + std::to_string(file.descriptor);
}

} // namespace

Settings Settings::fromEnvironment() {
  Settings settings{.isOn = parseSwitch(variable("PLIANT_CACHE"))};
  if (const std::filesystem::path root = rootDirectory(); !root.empty())
    settings.directory = root / "modules";
  if (const StringRef size = variable("PLIANT_CACHE_SIZE"); !size.empty())
    settings.mostBytes = parseSize(size);
  return settings;
}

//===- File ---------------------------------------------------------------===//

File::File(int descriptor) : descriptor(require(descriptor)) {}

File::~File() {
  if (descriptor >= 0)
    close(descriptor);
}

void File::read(llvm::function_ref<void(StringRef)> take) const {
  constexpr off_t kPieceBytes = 1 << 20;
  std::string piece(std::min(statusOf(*this).st_size, kPieceBytes), '\0');
  for (off_t done = 0;
       const ssize_t count = require(pread(descriptor, piece.data(), piece.size(), done));
       done += count)
    take(StringRef(piece).take_front(count));
}

std::string File::contents() const {
  std::string all;
  read([&](StringRef piece) { all += piece; });
  return all;
}

void File::append(StringRef bytes) const {
  while (!bytes.empty())
    bytes = bytes.drop_front(require(::write(descriptor, bytes.data(), bytes.size())));
}

//===- Store --------------------------------------------------------------===//

Store::Store(const Settings &settings)
    : directory(openPrivateDirectory(settings.directory)), mostBytes(settings.mostBytes) {}

File Store::open(const std::string &name) const {
  File file(
      openat(directory.descriptor, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  requirePrivate(file);
  return file;
}

void Store::noteUse(const std::string &name) const {
  // It is no error if the disk is read-only.
  utimensat(directory.descriptor, name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

bool Store::hasRoomFor(uint64_t bytes) const {
  return bytes <= mostBytes && 2 * bytes <= std::filesystem::space(pathOf(directory)).available;
}

void Store::write(const std::string &name, llvm::function_ref<void(const File &)> fill) const {
  const std::string temporary =
      llvm::formatv("{0}.{1}{2}", name, std::random_device()(), kUnfinished);
  const File file(openat(directory.descriptor, temporary.c_str(),
                         O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  const llvm::scope_exit removeIfLeft(
      [&] { unlinkat(directory.descriptor, temporary.c_str(), 0); });
  // The lock ends with the process, and so tells others whether the file is abandoned.
  flock(file.descriptor, LOCK_EX | LOCK_NB);
  fill(file);
  require(renameat(directory.descriptor, temporary.c_str(), directory.descriptor, name.c_str()));
}

/// Only of the files that we could have written.
std::vector<std::string> Store::names() const {
  std::vector<std::string> names;
  for (const auto &file : std::filesystem::directory_iterator(pathOf(directory))) {
    const std::string name = file.path().filename();
    if (const StringRef key = StringRef(name).split('.').first;
        key.size() == 64 && llvm::all_of(key, llvm::isHexDigit))
      names.push_back(name);
  }
  return names;
}

void Store::remove(const std::string &name) const {
  if (unlinkat(directory.descriptor, name.c_str(), 0) != 0 && errno != ENOENT && errno != EISDIR)
    require(-1);
}

void Store::removeAbandoned() const {
  for (const std::string &name : names()) {
    if (!name.ends_with(kUnfinished))
      continue;
    const int descriptor =
        openat(directory.descriptor, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor >= 0 &&
        (flock(File(descriptor).descriptor, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK))
      remove(name);
  }
}

std::vector<Entry> Store::entries() const {
  std::map<std::string, Entry> byKey;
  for (const std::string &name : names()) {
    struct stat status{};
    if (name.ends_with(kUnfinished) ||
        fstatat(directory.descriptor, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    const std::string key = name.substr(0, name.find('.'));
    Entry &entry = byKey.try_emplace(key, Entry{key}).first->second;
    entry.files.push_back(name);
    entry.bytes += status.st_size;
    entry.lastUse = std::max(entry.lastUse, std::chrono::sys_seconds() +
                                                std::chrono::seconds(status.st_mtim.tv_sec) +
                                                std::chrono::nanoseconds(status.st_mtim.tv_nsec));
  }
  std::vector<Entry> entries;
  llvm::append_range(entries, llvm::make_second_range(byKey));
  std::ranges::sort(entries, std::greater(), &Entry::lastUse);
  return entries;
}

void Store::trimTo(uint64_t bytes) const {
  removeAbandoned();
  uint64_t total = 0;
  const std::vector<Entry> all = entries();
  for (const auto [count, entry] : llvm::enumerate(all)) {
    total += std::max<uint64_t>(entry.bytes, 1);
    if (total > bytes || count >= kMostEntries)
      for (const std::string &name : entry.files)
        remove(name);
  }
}

} // namespace pliant::cache
