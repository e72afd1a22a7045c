//===- ScratchDirectory.h - Temporary files that go with their scope ------===//
#pragma once

#include "compiler/support/Files.h"

#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"

#include <fcntl.h>
#include <unistd.h>

namespace pliant {

class ScratchDirectory {
public:
  ScratchDirectory() : directory(temporaryPattern()) {
    if (mkdtemp(directory.data()))
      descriptor = open(directory.c_str(), O_PATH | O_CLOEXEC);
    if (descriptor < 0)
      temporaryFileFailed(llvm::sys::StrError());
  }
  ScratchDirectory(const ScratchDirectory &) = delete;
  ~ScratchDirectory() {
    close(descriptor);
    std::ignore = llvm::sys::fs::remove_directories(directory);
  }

  std::string path(llvm::StringRef name) const { return (directory + "/" + name).str(); }
  /// The same file, for LLVM and lld to write. They cannot if its path has a % sign.
  std::string plainPath(llvm::StringRef name) const {
    return llvm::formatv("/proc/self/fd/{0}/{1}", descriptor, name);
  }

  /// Writes a file, and returns its path.
  std::string add(llvm::StringRef name, llvm::StringRef contents) const {
    writeAtomically(path(name), [&](llvm::raw_ostream &out) { out << contents; });
    return path(name);
  }

private:
  std::string directory;
  int descriptor = -1;
};

} // namespace pliant
