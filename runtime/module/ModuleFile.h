//===- ModuleFile.h - Read and check a module's file ----------------------===//
#pragma once

#include "runtime/abi/ModuleFormat.h"
#include "runtime/support/Machine.h"

#include <functional>
#include <memory>
#include <optional>
#include <span>

namespace pliant::runtime {

/// The position of the last of `levels` for which the machine has every feature, if there is one.
std::optional<size_t> bestLevel(std::span<const abi::Level> levels,
                                const std::function<bool(std::string_view)> &has = hostHasFeature);

/// A file in memory, whose header and checksums were found right. Throws an Error otherwise.
class ModuleFile {
public:
  /// These two take a copy, in huge pages, and check the copy.
  static ModuleFile read(const char *path, int64_t threads);
  static ModuleFile copy(std::string_view bytes, int64_t threads = 1);
  /// This one goes on seeing the file.
  static ModuleFile map(const char *path, int64_t threads);

  std::string_view bytes() const { return {pages.get(), pages.get_deleter().bytes}; }
  /// The position of the level that this machine takes, unless it can run none.
  std::optional<size_t> chosenLevel() const;
  /// That level's code. Throws an Error unless this machine and this runtime can run it.
  std::string_view chosenCode() const;

  abi::Requirements requirements;
  std::vector<FunctionSignature> signatures;
  /// One for each signature.
  std::vector<abi::Ties> ties;
  /// At least one.
  std::vector<abi::Level> levels;
  std::string_view weights;
  abi::DeviceCode deviceCode;
  std::string description;

private:
  struct Unmap {
    void operator()(char *start) const;
    size_t bytes;
  };
  using Pages = std::unique_ptr<char, Unmap>;
  /// Copies the bytes of a file from `offset` on.
  using Source = std::function<void(size_t offset, std::span<char> to)>;

  static ModuleFile copy(const Source &, size_t size, int64_t threads);
  /// `digests` are those of each `kDigestedBytes` of the pages.
  ModuleFile(Pages, std::span<const uint64_t> digests);
  std::string_view contentsOf(const abi::Section &) const;
  void checkDigests(const abi::Section &, std::span<const uint64_t> actual) const;
  void readSection(const abi::Section &);

  Pages pages;
  /// For each level.
  std::vector<std::string_view> code;
};

} // namespace pliant::runtime
