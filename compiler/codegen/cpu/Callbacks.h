//===- Callbacks.h - Functions that the tile kernels call -----------------===//
#pragma once

#include "compiler/codegen/cpu/Kernel.h"

namespace pliant::cpu {

/// One row of a `kernels::Block`.
struct BlockRow {
  LaneEmitter::Span columns;
  llvm::function_ref<Register(Register column)> addressOf;
};

/// Writes the functions for a batch of matrices. Each has the index of the batch bound.
struct Callbacks {
  /// A `kernels::BlockFunction` that calls `visit` on each row, with the index of the loops `down`
  /// bound. The entries are those of `value`.
  Register onRows(llvm::StringRef role, mlir::Value value, const Loops &down,
                  llvm::function_ref<void(TaskEmitter &, const BlockRow &)> visit) const;
  /// One that stores the results of `stage`, given the entries of `sum`.
  Register epilogue(mlir::Operation *stage, mlir::Value sum, const Loops &rows,
                    const Loops &columns) const;
  /// A `kernels::LocateFunction`. With the other indices unbound, and so 0, `index` is the first
  /// entry. `ops` compute it.
  Register locate(mlir::Value tensor, mlir::ValueRange index, const Ops &ops) const;

  TaskEmitter &emitter;
  /// The loops by whose position the kernel names a matrix. For a group of rows, that is the
  /// position of the first, so these end with the loops over the rows.
  Loops batch;
};

} // namespace pliant::cpu
