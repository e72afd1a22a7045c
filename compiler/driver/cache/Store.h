//===- Store.h - The cache's directory ------------------------------------===//
// It holds files that are named by a key and a suffix. Each appears whole, by
// a rename, and is never written again; any may vanish at any time. So no
// process waits for another, and one that is killed does no harm.
//
// Modules are native code, so only what is this user's alone is ever read.
// Trouble with the disk throws `std::system_error`.
//===----------------------------------------------------------------------===//
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <chrono>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

namespace pliant::cache {

struct Settings {
  /// Throws a CompileError for a value that has no meaning.
  static Settings fromEnvironment();

  bool isOn = true;
  /// Empty if the user has no home.
  std::filesystem::path directory;
  uint64_t mostBytes = uint64_t{8} << 30;
};

/// An open file or directory.
class File {
public:
  /// Takes what `open` returned.
  explicit File(int descriptor);
  File(File &&other) noexcept : descriptor(std::exchange(other.descriptor, -1)) {}
  ~File();

  /// Passes all of the file on, a MiB at a time.
  void read(llvm::function_ref<void(llvm::StringRef)> take) const;
  std::string contents() const;
  void append(llvm::StringRef bytes) const;

  int descriptor;
};

/// All files with one key.
struct Entry {
  std::string key;
  std::vector<std::string> files;
  uint64_t bytes = 0;
  std::chrono::sys_time<std::chrono::nanoseconds> lastUse;
};

class Store {
public:
  /// Makes the directory if it is missing.
  explicit Store(const Settings &settings);

  /// Throws if the file is missing, or if another user could have written it.
  File open(const std::string &name) const;
  void noteUse(const std::string &name) const;

  /// Whether a file of that size is within the limit, and leaves as much again free on the disk.
  bool hasRoomFor(uint64_t bytes) const;
  void write(const std::string &name, llvm::function_ref<void(const File &)> fill) const;

  /// The one used last comes first.
  std::vector<Entry> entries() const;
  /// Removes the entries that were used longest ago, until the rest are within the limits.
  void trim() const { trimTo(mostBytes); }
  void clear() const { trimTo(0); }

private:
  std::vector<std::string> names() const;
  void remove(const std::string &name) const;
  void removeAbandoned() const;
  void trimTo(uint64_t bytes) const;

  File directory;
  uint64_t mostBytes;
};

} // namespace pliant::cache
