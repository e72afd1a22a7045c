//===- QuantizedProductOps.cpp - Products with 8-bit and 4-bit factors ----===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Codes.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Quantization.h"
#include "compiler/import/torch/OpTable.h"

namespace pliant::torch {

using enum DType;

static Tensor requireMatrix(const Tensor &x, std::initializer_list<DType> dtypes,
                            llvm::StringRef what) {
  if (x.rank() != 2 || !llvm::is_contained(dtypes, x.dtype()))
    invalid("{0} must be a matrix of {1}, but found {2}", what, nameOf(*dtypes.begin()), x.str());
  return x;
}

static Tensor activationsOf(const Call &call) {
  return requireRank(requireFloats(call.tensor(0), "the input"), 2, "the input");
}

/// `x` times the transpose of `weights`, in f32.
static Tensor applyWeights(const Tensor &x, const Tensor &weights) {
  return contract(x, weights, {{1}, {1}}, {}, F32);
}

static Tensor integerProduct(Call &call) {
  const Tensor a = centered(requireMatrix(call.tensor(0), {I8, U8}, "the left factor"), {});
  return matmul(a, centered(requireMatrix(call.tensor(1), {I8}, "the right factor"), {}));
}

/// `(x, codes, scales)`, with a scale for each row of the codes.
static Tensor int8Product(Call &call) {
  const Tensor x = activationsOf(call), codes = requireMatrix(call.tensor(1), {I8}, "the weights");
  const Tensor scales = requireShape(call.tensor(2), {codes.dim(0)}, "the scales");
  return castLike(applyWeights(x, dequantize(codes, {spreadParameter(scales, codes, 0), {}}, F32)),
                  x);
}

//===----------------------------------------------------------------------===//
// 4-bit weights
//===----------------------------------------------------------------------===//

namespace {

/// How PyTorch packs 4-bit codes [n, k] into bytes [n, k / 2] for its CPU kernels. The rows are cut
/// into panels. A panel is stored column by column, with two of its rows in each byte. Those are
/// neighbours, or with `pairsHalves` half a panel apart, unless the panel is the short last one.
///
/// That depends on the CPU, and the operators do not tell. So Python adds it to their arguments.
struct Int4Packing {
  Int4Packing(const Call &call, size_t index) {
    if (!call.has(index))
      unsupported("the layout of packed 4-bit weights depends on the CPU that PyTorch ran on; "
                  "pass the exported program to pliant.compile");
    panelRows = call.integer(index);
    pairsHalves = call.flag(index + 1);
    if (!llvm::is_contained({16, 32, 64}, panelRows))
      invalid("a panel cannot have {0} rows", panelRows);
  }

  struct Panel {
    /// Its first row, and the bytes in each of its columns.
    Size start, bytes;
    Scalar pairsHalves;
  };

  Panel panelOf(const Size &row, const Size &rows) const {
    const Size start = floorDiv(row, panelRows) * panelRows;
    const Size height = exactQuotient(rows, panelRows) ? panelRows : min(panelRows, rows - start);
    return {start, floorDiv(height, 2), equal(height, panelRows) & pairsHalves};
  }

  Tensor unpack(const Tensor &packed) const {
    const Size rows = requireWholePanels(packed), half = panelRows / 2;
    const Tensor bytes = flattened(packed);
    return generate({rows, packed.dim(1) * 2}, [&](const Index &i) {
      const Panel panel = panelOf(i[0], rows);
      const Size row = i[0] - panel.start;
      const Size byte = selectSize(panel.pairsHalves, mod(row, half), floorDiv(row, 2));
      const Size nibble = selectSize(panel.pairsHalves, floorDiv(row, half), mod(row, 2));
      const Scalar pair = bytes.at({panel.start * packed.dim(1) + i[1] * panel.bytes + byte});
      return (pair >> cast(nibble * 4, U8)) & 0xf;
    });
  }

  Tensor pack(const Tensor &codes) const {
    const Size rows = requireWholePanels(codes);
    const Size width = divideEvenly(codes.dim(1), 2, "rows of {0} codes do not fill whole bytes");
    return generate({rows, width}, [&](const Index &i) {
      const Panel panel = panelOf(i[0], rows);
      const Scalar position = (i[0] - panel.start) * width + i[1];
      const Size column = (position / panel.bytes).size(), byte = (position % panel.bytes).size();
      auto code = [&](int nibble) {
        const Size row =
            selectSize(panel.pairsHalves, byte + nibble * panel.bytes, byte * 2 + nibble);
        return cast(codes.at({panel.start + row, column}), U8);
      };
      const Scalar low = code(0);
      return low | (code(1) << 4);
    });
  }

  /// Returns the number of rows.
  static Size requireWholePanels(const Tensor &weights) {
    divideEvenly(weights.dim(0), 16, "4-bit weights have {0} rows, but need a multiple of {1}");
    return weights.dim(0);
  }

  int64_t panelRows;
  bool pairsHalves;
};

} // namespace

static Tensor packInt4(Call &call) {
  return Int4Packing(call, 2).pack(requireMatrix(call.tensor(0), {I32}, "the codes"));
}

/// `(x, packed, group size, parameters)`. Those are [group, row, 2], and a weight is
/// `(code - 8) * scale + offset`. An offset is no whole number of steps, so it multiplies the sum
/// of its group's inputs, in a second and much smaller product.
static Tensor int4Product(Call &call) {
  const Tensor x = activationsOf(call);
  const Tensor codes =
      Int4Packing(call, 4).unpack(requireMatrix(call.tensor(1), {U8}, "the packed weights"));
  requireEqual(x.dim(1), codes.dim(1), "the input has {0} columns, but the weights expect {1}");
  const Sizes block{1, call.size(2)};
  const Size groups = countBlocks(codes, block)[1];
  const Tensor parameters = requireShape(requireFloats(call.tensor(3), "the scales and offsets"),
                                         {groups, codes.dim(0), 2}, "the scales and offsets");
  auto parameter = [&](int64_t which) { return transpose(pick(parameters, 2, which), {1, 0}); };

  const Quantization quantization{spreadOverBlocks(parameter(0), codes, block, "scales"),
                                  full({}, Scalar::integer(8, U8))};
  const Tensor sums = sum(reshape(cast(x, F32), {x.dim(0), groups, block[1]}), {2});
  const Tensor offsets = applyWeights(sums, parameter(1));
  return castLike(applyWeights(x, dequantize(codes, quantization, F32)) + offsets, x);
}

Ops quantizedProductOps() {
  return {
      {"_int_mm", integerProduct},
      {"_weight_int8pack_mm", int8Product},
      {"_convert_weight_to_int4pack_for_cpu", packInt4},
      {"_weight_int4pack_mm_for_cpu", int4Product},
  };
}

} // namespace pliant::torch
