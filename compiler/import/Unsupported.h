//===- Unsupported.h - All that a model needs and Pliant lacks ------------===//
#pragma once

#include "compiler/support/Error.h"

#include "llvm/ADT/StringExtras.h"

#include <map>
#include <set>

namespace pliant {

struct Lacking {
  /// With how often the model uses each.
  std::map<std::string, int> ops;
  std::set<std::string> types;

  /// Throws an `UnsupportedModel` unless nothing is lacking.
  void report() const;
};

struct UnsupportedModel : CompileError {
  UnsupportedModel(Lacking lacking, const std::string &message)
      : CompileError(Kind::Unsupported, message), lacking(std::move(lacking)) {}

  Lacking lacking;
};

inline void Lacking::report() const {
  llvm::SmallVector<std::string> counted, complaints;
  for (const auto &[op, count] : ops)
    counted.push_back(op + " (" + std::to_string(count) + ")");
  if (!ops.empty())
    complaints.push_back("unsupported ops: " + llvm::join(counted, ", "));
  if (!types.empty())
    complaints.push_back("unsupported types: " + llvm::join(types, ", "));
  if (!complaints.empty())
    throw UnsupportedModel(*this, llvm::join(complaints, "; "));
}

} // namespace pliant
