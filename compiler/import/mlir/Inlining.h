//===- Inlining.h - How large a function may be, with its calls -----------===//
// Calls are inlined, so thirty functions that each call the next one twice make
// a billion ops. They are counted first, in time proportional to the file.
//===----------------------------------------------------------------------===//
#pragma once

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace pliant::text {

/// Of calls and regions.
inline constexpr size_t kDeepestNesting = 128;

/// Throws an error if `count` ops are too many for one function.
void limitOps(int64_t count);
/// The same for what each of `functions` will come to.
void limitInlinedOps(llvm::ArrayRef<mlir::FunctionOpInterface> functions);

} // namespace pliant::text
