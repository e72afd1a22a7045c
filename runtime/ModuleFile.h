//===- ModuleFile.h - Read and check a module's file ----------------------===//
#pragma once

#include "runtime/abi/ModuleFormat.h"

#include <memory>

namespace pliant::runtime {

/// A file in memory, whose header and checksums were found right. Throws an Error otherwise.
class ModuleFile {
public:
  static ModuleFile map(const char *path);
  static ModuleFile copy(std::string_view bytes);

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

  ModuleFile(char *start, size_t size);
  void readSection(const abi::Section &);

  std::unique_ptr<char, Unmap> pages;
};

} // namespace pliant::runtime
