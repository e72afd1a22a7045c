//===- ModuleFile.h - Read and check a module's file ----------------------===//
#pragma once

#include "runtime/abi/ModuleFormat.h"

#include <functional>
#include <memory>
#include <span>

namespace pliant::runtime {

/// A file in memory, whose header and checksums were found right. Throws an Error otherwise.
class ModuleFile {
public:
  /// These two take a copy, in huge pages, and check the copy.
  static ModuleFile read(const char *path, int64_t threads);
  static ModuleFile copy(std::string_view bytes, int64_t threads = 1);
  /// This one goes on seeing the file.
  static ModuleFile map(const char *path, int64_t threads);

  std::string_view bytes() const { return {pages.get(), pages.get_deleter().bytes}; }
  /// Throws an Error unless this machine and this runtime can run the code.
  void checkRequirements() const;

  abi::Requirements requirements;
  std::vector<FunctionSignature> signatures;
  std::string_view code, weights;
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
};

} // namespace pliant::runtime
