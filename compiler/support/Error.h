//===- Error.h - Why a model cannot be compiled ---------------------------===//
// An error is thrown where it is found and caught where a node's name is known,
// so a formula needs no checks between its lines. Our own bugs are not errors:
// they are assertions.
//===----------------------------------------------------------------------===//
#pragma once

#include "llvm/Support/FormatVariadic.h"

#include <stdexcept>
#include <string>

namespace pliant {

class CompileError : public std::runtime_error {
public:
  enum class Kind : uint8_t {
    /// The model, or the request, is wrong.
    Invalid,
    /// The model is right, but needs something that Pliant lacks.
    Unsupported,
  };

  CompileError(Kind kind, const std::string &message) : std::runtime_error(message), kind(kind) {}

  /// The same error, said of `place`: "node 'conv1' (Conv): ...".
  CompileError at(const std::string &place) const { return {kind, place + ": " + what()}; }
  CompileError withNote(const std::string &note) const {
    return {kind, what() + ("\n  note: " + note)};
  }

  Kind kind;
};

/// Both take an `llvm::formatv` format. A model's own text goes in the arguments.
template <typename... Args>
[[noreturn]] void invalid(const char *format, Args &&...args) {
  throw CompileError(CompileError::Kind::Invalid,
                     llvm::formatv(false, format, std::forward<Args>(args)...).str());
}

template <typename... Args>
[[noreturn]] void unsupported(const char *format, Args &&...args) {
  throw CompileError(CompileError::Kind::Unsupported,
                     llvm::formatv(false, format, std::forward<Args>(args)...).str());
}

} // namespace pliant
