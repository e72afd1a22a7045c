//===- Files.cpp - Read and write whole files -----------------------------===//

#include "compiler/support/Files.h"

#include "compiler/support/Replacement.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Signals.h"

namespace pliant {
namespace {

using Writer = llvm::function_ref<void(llvm::raw_ostream &)>;

void writeTo(int descriptor, Writer write) {
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/false);
  // A stream that is destroyed with an error, or with bytes that it cannot flush, aborts.
  const llvm::scope_exit settle([&] {
    stream.flush();
    stream.clear_error();
  });
  write(stream);
  stream.flush();
  if (stream.has_error())
    throw std::system_error(stream.error());
}

std::set<std::string> &pathsRead() {
  static std::set<std::string> paths;
  return paths;
}

std::string temporaryDirectory() {
  const char *named = std::getenv("TMPDIR");
  return named && *named ? named : "/tmp";
}

} // namespace

std::string readFile(const std::string &path) {
  const auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    invalid("cannot read '{0}': {1}", path, file.getError().message());
  noteRead(path);
  return (*file)->getBuffer().str();
}

void noteRead(const std::string &path) { pathsRead().insert(path); }
const std::set<std::string> &filesRead() { return pathsRead(); }

void requireUnread(const std::string &path) {
  // A terminal may well be both read and written.
  if (path == "-" || !llvm::sys::fs::is_regular_file(path))
    return;
  for (const std::string &input : filesRead())
    if (llvm::sys::fs::equivalent(path, input))
      invalid("writing '{0}' would overwrite '{1}', which this command reads", path, input);
}

void writeAtomically(const std::string &path, Writer write, const WhenWritten &whenWritten) try {
  if (path == "-")
    return writeTo(STDOUT_FILENO, write);
  requireUnread(path);
  Replacement file(path);
  const std::string temporary = file.temporaryPath();
  llvm::sys::RemoveFileOnSignal(temporary);
  const llvm::scope_exit forget([&] { llvm::sys::DontRemoveFileOnSignal(temporary); });
  writeTo(file.descriptor(), write);
  if (whenWritten && !temporary.empty())
    whenWritten(temporary);
  file.commit();
} catch (const std::system_error &error) {
  invalid("cannot write '{0}': {1}", path, error.code().message());
}

std::string temporaryPattern() {
  // A relative path might start with a character that means something to the linker.
  return std::filesystem::path(".") / temporaryDirectory() / "pliant-XXXXXX";
}

void temporaryFileFailed(const std::string &reason) {
  invalid("cannot keep temporary files in '{0}': {1}; set TMPDIR to another directory",
          temporaryDirectory(), reason);
}

} // namespace pliant
