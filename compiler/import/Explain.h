//===- Explain.h - An error, said of the op that it came from -------------===//
#pragma once

#include "compiler/support/Error.h"

namespace pliant {

/// `error` at `place`, with `note` unless that is empty. An error passes through every op around
/// its own, and only the innermost note stays.
inline CompileError explained(const CompileError &error, const std::string &place,
                              const std::string &note) {
  const bool hasNote = llvm::StringRef(error.what()).contains("\n  note: ");
  return hasNote || note.empty() ? error.at(place) : error.at(place).withNote(note);
}

} // namespace pliant
