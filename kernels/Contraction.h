//===- Contraction.h - The tile kernels, as generated code sees them ------===//
// Every contraction is a batch of products C[m,n] = A[m,k] B[k,n]. The kernels
// block, pack, thread and multiply. Whatever was fused around the product is
// generated code, which they call back on whole blocks.
//
// They are linked into each module, so nothing here is a stable interface. Every
// field is 8 bytes, so that a struct is laid out alike on all targets and in the
// compiler, which fills it by the names of its fields.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Plan.h"
#include "runtime/abi/Calls.h"

namespace pliant::kernels {

/// A rectangle of one matrix of the batch, and memory for it: bytes for a factor of an integer
/// product, and otherwise the type of the sums.
/// Entry (row + i, column + j) is `data[i * stride + j]`. Never empty.
struct Block {
  int64_t batch;
  int64_t row, rows;
  int64_t column, columns;
  void *data;
  int64_t stride;
};

using BlockFunction = void (*)(void *environment, const Block *);
/// The address of entry (0, 0) of one matrix of the batch.
using LocateFunction = void *(*)(void *environment, int64_t batch);

struct Factor {
  /// Unless it is computed.
  LocateFunction locate;
  /// Unless it is computed or packed. They count entries, and may be zero or negative.
  int64_t rowStride, columnStride;
  /// If it is computed: writes any block that is asked for. Working in row-major order, it may
  /// write whole vectors, and so past the end of a row.
  BlockFunction compute;
  /// If it is scaled. A's scales are f32, and lie as densely as its codes. B's are packed, and so
  /// are its zero points if the plan says that it has any.
  LocateFunction locateScales, locateZeros;
  /// Unless it is null, the 16 f32 that the codes of a copied B stand for, before they are scaled.
  const void *codebook;
};

/// Memory with contiguous rows of the sums' type. A separate epilogue needs none.
struct Result {
  LocateFunction locate;
  int64_t rowStride;
};

/// For a contraction in which data picks the matrix B of each row. A *group* is neighbouring rows
/// of one product with the same pick. It runs as a product of its own, with rows that count from 0,
/// and its number in the batch is the position of its first row among all `batches * m`.
struct Picks {
  /// Of the row at a position.
  int64_t (*at)(void *environment, int64_t position);
  /// For a group of so many rows. It has blocks.
  const Plan *(*planFor)(void *environment, int64_t rows);
};

/// Any size may be 0. With k = 0 the sums are zeros, and still go through the epilogue.
struct Contraction {
  /// Unless it has `picks`.
  const Plan *plan;
  int64_t batches, m, n, k;
  Factor a, b;
  Result c;
  /// Receives each sum at most once, and stores whatever the model makes of it.
  BlockFunction epilogue;
  void *environment;
  /// Once it is cancelled, the kernels stop and leave their sums unfinished.
  abi::Call *call;
  Picks picks;
};

/// Runs the whole contraction, on the call's threads if it is large enough.
using WholeEntry = void(const Contraction *);
/// Runs rows [begin, end) of the `batches * m` rows on this thread, by a plan that has blocks. Each
/// call copies or computes B anew if the plan says so, and should then have 64 rows or more.
using RowsEntry = void(const Contraction *, int64_t begin, int64_t end, void *workspace);
/// Runs all groups of a contraction that has picks, and shares them among the call's threads.
using GroupsEntry = void(const Contraction *);

/// A row of the table has one of each, named by these prefixes and its own name.
inline constexpr const char *kWholePrefix = "pliant_contract_";
inline constexpr const char *kRowsPrefix = "pliant_contract_rows_";
inline constexpr const char *kGroupsPrefix = "pliant_contract_groups_";

extern "C" {
#define PLIANT_TILE_KERNEL(sets, needs, Instruction, A, B, Sums)                                   \
  WholeEntry pliant_contract_##Instruction##_##A##_##B##_##Sums;                                   \
  RowsEntry pliant_contract_rows_##Instruction##_##A##_##B##_##Sums;                               \
  GroupsEntry pliant_contract_groups_##Instruction##_##A##_##B##_##Sums;
#include "kernels/Table.def"
}

} // namespace pliant::kernels
