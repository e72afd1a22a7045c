//===- Files.cpp - Read and write whole files -----------------------------===//

#include "compiler/support/Files.h"

#include "compiler/support/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Signals.h"

#include <unistd.h>

namespace pliant {
namespace {

namespace fs = llvm::sys::fs;
using Writer = llvm::function_ref<void(llvm::raw_ostream &)>;

void checkWritten(std::error_code error, const std::string &path) {
  if (error)
    invalid("cannot write '{0}': {1}", path, error.message());
}

void writeTo(llvm::raw_fd_ostream &stream, const std::string &path, Writer write) {
  // A stream that is destroyed with an error, or with bytes that it cannot flush, aborts.
  const llvm::scope_exit settle([&] {
    stream.flush();
    stream.clear_error();
  });
  write(stream);
  stream.flush();
  checkWritten(stream.error(), path);
}

} // namespace

std::string readFile(const std::string &path) {
  const auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    invalid("cannot read '{0}': {1}", path, file.getError().message());
  return (*file)->getBuffer().str();
}

void writeAtomically(const std::string &path, Writer write) {
  if (path == "-" || (fs::exists(path) && !fs::is_regular_file(path))) {
    std::error_code error;
    llvm::raw_fd_ostream stream(path, error);
    checkWritten(error, path);
    writeTo(stream, path, write);
    return;
  }

  // Write through a symbolic link, and do not replace it.
  llvm::SmallString<256> destination;
  if (fs::real_path(path, destination))
    destination = path;
  // Not fs::TempFile, which would take a % sign in the path for a placeholder.
  const std::string temporary = llvm::formatv("{0}.{1}.tmp", destination, getpid());
  std::error_code error;
  llvm::raw_fd_ostream stream(temporary, error);
  checkWritten(error, path);
  llvm::sys::RemoveFileOnSignal(temporary);
  const llvm::scope_exit discard([&] {
    std::ignore = fs::remove(temporary);
    llvm::sys::DontRemoveFileOnSignal(temporary);
  });
  writeTo(stream, path, write);
  checkWritten(fs::rename(temporary, destination), path);
}

} // namespace pliant
