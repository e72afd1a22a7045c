//===- Profile.h - Where a call's time goes -------------------------------===//
#pragma once

#include "tools/pliant/Program.h"

namespace pliant::cli {

/// Prints a table of the kernels, slowest first, averaged over `calls`.
void printProfile(BoundCall &call, size_t calls);
/// Writes one call in Chrome's trace format.
void writeTrace(BoundCall &call, const std::string &path);

} // namespace pliant::cli
