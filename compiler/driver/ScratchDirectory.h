//===- ScratchDirectory.h - Temporary files that go with their scope ------===//
#pragma once

#include "compiler/support/Error.h"
#include "compiler/support/Files.h"

#include "llvm/Support/FileSystem.h"

namespace pliant {

class ScratchDirectory {
public:
  ScratchDirectory() {
    if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("pliant", directory))
      invalid("cannot create a temporary directory: {0}", error.message());
  }
  ScratchDirectory(const ScratchDirectory &) = delete;
  ~ScratchDirectory() { std::ignore = llvm::sys::fs::remove_directories(directory); }

  std::string path(llvm::StringRef name) const { return (directory + "/" + name).str(); }

  /// Writes a file, and returns its path.
  std::string add(llvm::StringRef name, llvm::StringRef contents) const {
    writeAtomically(path(name), [&](llvm::raw_ostream &out) { out << contents; });
    return path(name);
  }

private:
  llvm::SmallString<128> directory;
};

} // namespace pliant
