//===- ScratchDirectory.cpp - Temporary files that go with their scope ----===//

#include "compiler/driver/ScratchDirectory.h"

#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <fcntl.h>
#include <unistd.h>

namespace pliant {

ScratchDirectory::ScratchDirectory() {
  if (mkdtemp(directory.data()))
    descriptor = open(directory.c_str(), O_PATH | O_CLOEXEC);
  if (descriptor < 0)
    temporaryFileFailed(llvm::sys::StrError());
  newest = this;
}

ScratchDirectory::~ScratchDirectory() {
  close(descriptor);
  std::ignore = llvm::sys::fs::remove_directories(directory);
  assert(newest == this && "scratch directories nest");
  newest = older;
}

void ScratchDirectory::removeOnSignals() {
  const auto removeAll = +[](int number) {
    for (const ScratchDirectory *each = newest; each; each = each->older)
      rmdir(each->directory.c_str());
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  for (const int number : {SIGHUP, SIGINT, SIGTERM})
    if (std::signal(number, removeAll) == SIG_IGN)
      std::signal(number, SIG_IGN);
}

std::string ScratchDirectory::path(llvm::StringRef name) const {
  std::string file = (directory + "/" + name).str();
  llvm::sys::RemoveFileOnSignal(file);
  return file;
}

std::string ScratchDirectory::plainPath(llvm::StringRef name) const {
  // This too is removed on a signal.
  std::ignore = path(name);
  return llvm::formatv("/proc/self/fd/{0}/{1}", descriptor, name);
}

std::string ScratchDirectory::add(llvm::StringRef name, llvm::StringRef contents) const {
  std::string file = path(name);
  writeAtomically(file, [&](llvm::raw_ostream &out) { out << contents; });
  return file;
}

} // namespace pliant
