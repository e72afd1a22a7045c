//===- ScratchDirectory.h - Temporary files that go with their scope ------===//
#pragma once

#include "compiler/support/Files.h"

#include <atomic>

namespace pliant {

/// Only one thread makes these, and each ends before any older one.
class ScratchDirectory {
public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory &) = delete;
  ~ScratchDirectory();

  /// Has all of them removed also when Ctrl-C or its like ends the process. Call this before LLVM
  /// sets its signal handlers, which remove the files and then pass the signal on.
  static void removeOnSignals();

  std::string path(llvm::StringRef name) const;
  /// The same file, for LLVM and lld to write. They cannot if its path has a % sign.
  std::string plainPath(llvm::StringRef name) const;

  /// Writes a file, and returns its path.
  std::string add(llvm::StringRef name, llvm::StringRef contents) const;

private:
  static inline std::atomic<const ScratchDirectory *> newest = nullptr;

  const ScratchDirectory *older = newest;
  std::string directory = temporaryPattern();
  int descriptor = -1;
};

} // namespace pliant
