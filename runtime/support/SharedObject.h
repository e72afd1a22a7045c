//===- SharedObject.h - Load a module's code from memory ------------------===//
#pragma once

#include "runtime/support/Descriptor.h"

#include <string_view>

namespace pliant::runtime {

class SharedObject {
public:
  explicit SharedObject(std::string_view elf);
  SharedObject(const SharedObject &) = delete;
  ~SharedObject();

  /// Throws an Error if there is no such symbol.
  void *find(const std::string &symbol) const;

private:
  Descriptor file;
  std::string path;
  void *handle;
};

} // namespace pliant::runtime
