//===- PrintInPython.cpp - Have a dialect's own package print bytecode ----===//
// The other side is python/pliant/_bytecode.py.
//===----------------------------------------------------------------------===//

#include "compiler/import/mlir/Bytecode.h"
#include "compiler/support/Files.h"

#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

#include <sys/mman.h>
#include <unistd.h>

namespace pliant::text {

using llvm::StringRef;

namespace {

/// A file without a name, for a child's input or output. Nothing stays behind, however we end.
class Stream {
public:
  explicit Stream(StringRef contents = {}) : descriptor(memfd_create("pliant", 0)) {
    if (descriptor < 0)
      temporaryFileFailed(llvm::sys::StrError());
    llvm::raw_fd_ostream out(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
    out << contents;
    if (const std::error_code error = out.error()) {
      out.clear_error();
      temporaryFileFailed(error.message());
    }
  }
  Stream(const Stream &) = delete;
  ~Stream() { close(descriptor); }

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor); }
  std::string read() const {
    const auto buffer = llvm::MemoryBuffer::getFile(path());
    if (!buffer)
      temporaryFileFailed(buffer.getError().message());
    return (*buffer)->getBuffer().str();
  }

private:
  int descriptor;
};

} // namespace

std::string printInPython(StringRef file, llvm::ArrayRef<StringRef> dialects,
                          const std::string &obstacle) {
  const char *name = std::getenv("PLIANT_PYTHON");
  if (!name || !*name)
    unsupported("{0}\n  note: the Python package that wrote it, such as jaxlib, can decode it for "
                "Pliant: run `python -m pliant` in place of this command, or set PLIANT_PYTHON to "
                "a Python that has both",
                obstacle);
  const llvm::ErrorOr<std::string> python = llvm::sys::findProgramByName(name);
  if (!python || !llvm::sys::fs::can_execute(*python))
    unsupported("{0}\n  note: that takes Python, but PLIANT_PYTHON is '{1}', which is no program",
                obstacle, name);

  // -P keeps the working directory off the path of imports.
  llvm::SmallVector<StringRef> arguments = {*python, "-P", "-m", "pliant._bytecode"};
  llvm::append_range(arguments, dialects);
  const Stream input(file), output, errors;
  const int status = llvm::sys::ExecuteAndWait(*python, arguments, std::nullopt,
                                               {input.path(), output.path(), errors.path()});
  if (status == 0)
    return output.read();
  if (status < 0)
    invalid("{0}\n  note: the package that was to decode it crashed, so it is probably damaged",
            obstacle);
  const std::string report = errors.read();
  const StringRef lines = StringRef(report).rtrim();
  invalid("{0}\n  note: {1}", obstacle, lines.substr(lines.rfind('\n') + 1));
}

} // namespace pliant::text
