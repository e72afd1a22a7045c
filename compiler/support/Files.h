//===- Files.h - Read and write whole files -------------------------------===//
// The process remembers each file that it reads, and refuses to write over one.
// So no pair of an input and an output has to be thought of.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/support/Error.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <functional>
#include <set>
#include <string>

namespace pliant {

/// The whole file. Throws an error that names it.
std::string readFile(const std::string &path);

/// For a file that is read by other means than `readFile`.
void noteRead(const std::string &path);
/// The paths of all files that the process has read.
const std::set<std::string> &filesRead();

/// Throws an error if `path` is one of the files that were read, under whatever name.
void requireUnread(const std::string &path);

/// Is shown a new file, by a path at which it is whole and nobody else will replace it.
using WhenWritten = std::function<void(const std::string &)>;

/// Replaces `path` with what `write` writes, or throws and leaves it as it was: see `Replacement`.
/// "-" is standard output. For that, a pipe or a device, `whenWritten` is not called.
void writeAtomically(const std::string &path, llvm::function_ref<void(llvm::raw_ostream &)> write,
                     const WhenWritten &whenWritten = {});

/// A pattern for `mkstemp` or `mkdtemp`, in TMPDIR. LLVM's own functions for that take each % sign
/// in the directory's name for a placeholder.
std::string temporaryPattern();
/// Reports trouble with a temporary file, and says where those go.
[[noreturn]] void temporaryFileFailed(const std::string &reason);

} // namespace pliant
