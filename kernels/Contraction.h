//===- Contraction.h - The tile kernels, as generated code sees them ------===//
// Every contraction is a batch of products C[m,n] = A[m,k] B[k,n]. The kernels
// block, pack, thread and multiply. Whatever was fused around the product is
// generated code, which they call back on whole blocks.
//
// They are linked into each module, so nothing here is a stable interface.
// Every field is 8 bytes, which lets the code generator fill them in order.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/abi/Calls.h"

namespace pliant::kernels {

enum class Element : int64_t { F32, F16, BF16, F64 };

/// A rectangle of one matrix of the batch, and memory for it in the type of the sums.
/// Entry (row + i, column + j) is `data[i * stride + j]`. Never empty.
struct Block {
  int64_t batch;
  int64_t row, rows;
  int64_t column, columns;
  void *data;
  int64_t stride;
};

using BlockFunction = void (*)(void *environment, const Block *);

enum class Layout : int64_t {
  /// In memory, at any strides, zero and negative ones too.
  Strided,
  /// B only. Panels of `panelWidth` columns, [ceil(n / width)][k][width], padded with zeros.
  Packed,
  /// Not in memory: `compute` writes any block that is asked for. Working in row-major order, it
  /// may write whole vectors, and so past the end of a row.
  Computed,
};

struct Operand {
  Layout layout;
  /// Unless computed: the stored type, and the address of entry (0, 0) of one matrix.
  Element element;
  const void *(*locate)(void *environment, int64_t batch);
  /// If strided, in elements.
  int64_t rowStride, columnStride;
  BlockFunction compute;
};

/// Memory that has room for the sums, with contiguous rows. If tiles store there, their misses
/// overlap with the next tile's arithmetic.
struct Destination {
  /// Null if there is no such memory.
  const void *(*locate)(void *environment, int64_t batch);
  int64_t rowStride;
  /// Whether a sum that is there needs no finishing.
  int64_t isFinal;
};

/// Any size may be 0. With k = 0 the sums are zeros, and still get finished.
struct Contraction {
  int64_t batches, m, n, k;
  Operand a, b;
  Destination c;
  /// Receives each sum once, unless it is final, and stores whatever the model makes of it.
  BlockFunction finish;
  /// How many ops it runs on each sum.
  int64_t finishOps;
  /// If B is packed, the bytes of all panels that are read from one use of it to the next.
  int64_t cycleBytes;
  void *environment;
  /// Once it is cancelled, the kernels stop and leave their sums unfinished.
  const abi::Call *call;
};

/// The columns in a packed panel, for vectors of `vectorBytes` and sums of `sumBytes`.
constexpr int64_t panelWidth(int64_t vectorBytes, int64_t sumBytes) {
  int64_t vectors = vectorBytes == 32 ? 2 : 4; // AVX2 has half as many registers as the others.
  return vectors * vectorBytes / sumBytes;
}

/// What `pliant_contract_rows_*` needs, aligned to 64 bytes.
inline constexpr int64_t kWorkspaceBytes = (int64_t{1} << 20) + 192;

// The suffix is the type of the sums. f32 sums take f32, f16 and bf16 operands in any mix,
// and f64 sums take f64.
// The order of a sum's terms depends on the sizes and layouts, never on the thread count.
extern "C" {
/// Runs the whole contraction, on the call's threads if it is large enough.
void pliant_contract_f32(abi::Call *call, const Contraction *problem);
void pliant_contract_f64(abi::Call *call, const Contraction *problem);

/// Runs rows [begin, end) of the `batches * m` rows on this thread. B is not packed. Unless its
/// rows are contiguous and close, each call copies B, so calls should have 64 rows or more.
void pliant_contract_rows_f32(const Contraction *problem, int64_t begin, int64_t end,
                              void *workspace);
void pliant_contract_rows_f64(const Contraction *problem, int64_t begin, int64_t end,
                              void *workspace);
}

} // namespace pliant::kernels
