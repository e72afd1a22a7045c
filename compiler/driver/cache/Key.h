//===- Key.h - All that decides a module, as a digest ---------------------===//
// Digests are BLAKE3, since a model from a stranger must not be able to pass
// for another.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/driver/Compile.h"
#include "compiler/target/Target.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/BLAKE3.h"

namespace pliant::cache {

/// The digest of a list of fields. No two lists give it the same bytes.
class Key {
public:
  Key &operator<<(llvm::StringRef field);
  Key &operator<<(int64_t field) { return *this << std::to_string(field); }

  /// In hexadecimal.
  std::string str() const;

private:
  llvm::BLAKE3 hash;
};

/// The pages of mapped files are released on the way.
std::string digestOf(llvm::ArrayRef<char> contents);

/// Of all but the models: the compiler's build, this CPU, the target and the options.
/// Throws `std::system_error` if the compiler's own file cannot be read.
Key keyOfCompiler(llvm::ArrayRef<Target> levels, const CompileOptions &options);

} // namespace pliant::cache
