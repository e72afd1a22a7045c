//===- BlockOps.cpp - Weights that are quantized by blocks ----------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Quantization.h"
#include "compiler/import/onnx/microsoft/Domain.h"

#include <bit>

namespace pliant::onnx::microsoft {

static int64_t blockSizeOf(Node &node, std::optional<int64_t> fallback = std::nullopt) {
  int64_t size = node.positive("block_size", fallback);
  if (size < 16 || !std::has_single_bit(static_cast<uint64_t>(size)))
    invalid("attribute 'block_size' is {0}, but must be a power of 2, and at least 16", size);
  return size;
}

/// A matrix, which may be stored as a vector.
static Tensor matrixOf(const Tensor &x, const Shape &shape, const std::string &what) {
  if (x.rank() == 1)
    return reshape(requireShape(x, {product(shape)}, what), shape);
  return requireShape(x, shape, what);
}

/// Input 0, as the left factor of a product with `terms` terms.
static Tensor leftFactor(Node &node, const Size &terms) {
  Tensor x = requireFloats(node.input(0, MinRank{1}), "the input");
  return atLeastF32(requireShape(x, replaced(x.shape(), x.axis(-1), terms), "the input"));
}

//===----------------------------------------------------------------------===//
// MatMulNBits
//===----------------------------------------------------------------------===//

/// The weights, as [N, K].
static Tensor nBitWeights(Node &node, DType dtype) {
  int64_t terms = node.positive("K"), columns = node.positive("N"), block = blockSizeOf(node);
  int64_t bits = node.positive("bits", 4);
  Tensor zero = middleCode(bits);
  Size blocks = ceilDiv(Size(terms), block), blockBytes = block * bits / 8;

  Tensor bytes = requireShape(node.input(1), {columns, blocks, blockBytes}, "the weights");
  Tensor rows = reshape(bytes, {columns, blocks * blockBytes});
  Tensor codes = narrow(unpackRows(rows, bits, blocks * block, "the weights"), 1, 0, terms);

  // With 'g_idx', each term says which block's scale and zero point it has.
  auto spread = [&](const Tensor &parameter) {
    if (!node.has(4))
      return spreadParameter(parameter, codes, 1, block);
    Tensor groups = node.input(4, Rank{1});
    bool isPadded = groups.dim(0) == blocks * block;
    groups = isPadded ? narrow(groups, 0, 0, terms) : requireShape(groups, {terms}, "g_idx");
    return gather(parameter, groups, 1, BadIndex::Fail);
  };
  Tensor scales =
      matrixOf(requireFloats(node.input(2), "the scales"), {columns, blocks}, "the scales");
  if (node.has(3) && isFloat(node.input(3).dtype())) {
    zero = spread(matrixOf(node.input(3), {columns, blocks}, "the zero points"));
  } else if (node.has(3)) {
    Tensor packed =
        matrixOf(node.input(3), {columns, ceilDiv(blocks * bits, 8)}, "the zero points");
    zero = spread(unpackRows(packed, bits, blocks, "the zero points"));
  }
  return dequantize(codes, {spread(scales), zero}, dtype);
}

static Tensor matMulNBits(Node &node) {
  constexpr int kInt8Accuracy = 4;
  requireAttr(node, "weight_prepacked", 0);
  Tensor x = leftFactor(node, node.positive("K"));
  Tensor weights = nBitWeights(node, x.dtype());
  // Rounding gains nothing unless each block of terms is a product of integers.
  bool isIntegral = !node.has(4) && !(node.has(3) && isFloat(node.input(3).dtype()));
  if (node.attr("accuracy_level", 0) == kInt8Accuracy && isIntegral)
    x = roundByBlocks(x, blockSizeOf(node));
  return castLike(plusBias(node, 5, matmul(x, transpose(weights, {1, 0}))), node.input(0));
}

//===----------------------------------------------------------------------===//
// MatMulBnb4
//===----------------------------------------------------------------------===//

/// What the 16 codes of bitsandbytes stand for, in units of their block's largest magnitude.
static Tensor bnbCodebook(Node &node) {
  // A sign, two bits of exponent and one of mantissa, over the largest such number.
  static constexpr double kFp4[] = {
      0,    0.0625 / 12,  8.0 / 12,  1,  4.0 / 12,  6.0 / 12,  2.0 / 12,  3.0 / 12,
      -0.0, -0.0625 / 12, -8.0 / 12, -1, -4.0 / 12, -6.0 / 12, -2.0 / 12, -3.0 / 12};
  // Quantiles of the normal distribution.
  static constexpr double kNf4[] = {-1,
                                    -0.6961928009986877,
                                    -0.5250730514526367,
                                    -0.39491748809814453,
                                    -0.28444138169288635,
                                    -0.18477343022823334,
                                    -0.09105003625154495,
                                    0,
                                    0.07958029955625534,
                                    0.16093020141124725,
                                    0.24611230194568634,
                                    0.33791524171829224,
                                    0.44070982933044434,
                                    0.5626170039176941,
                                    0.7229568362236023,
                                    1};
  int64_t type = node.attr<int64_t>("quant_type");
  if (type != 0 && type != 1)
    invalid("attribute 'quant_type' is {0}, but must be 0 for FP4 or 1 for NF4", type);
  llvm::ArrayRef<double> values = type == 0 ? kFp4 : kNf4;
  return vectorOf(Scalars(values.begin(), values.end()), DType::F32);
}

/// Blocks run on from one row into the next, and a byte's first code is in its high bits.
static Tensor matMulBnb4(Node &node) {
  Shape shape{node.positive("N"), node.positive("K")};
  int64_t block = blockSizeOf(node);
  Tensor bytes = requireShape(node.input(1), {ceilDiv(product(shape), 2)}, "the weights");
  Tensor pairs = unpackRows(bytes, 4, bytes.dim(0) * 2, "the weights");
  Tensor largest = requireShape(requireFloats(node.input(2), "the scales"),
                                {ceilDiv(product(shape), block)}, "the scales");
  Tensor codes = generate(shape, [&](const Index &i) {
    Size position = flatten(i, shape);
    return pairs.at({position + 1 - 2 * mod(position, 2)});
  });
  Tensor scales = generate(
      shape, [&](const Index &i) { return largest.at({floorDiv(flatten(i, shape), block)}); });

  // 'training_mode' only keeps ONNX Runtime from packing the weights.
  disregard(node, "training_mode");
  bool isTransposed = node.flag("transB", true);
  Tensor x = leftFactor(node, shape[isTransposed ? 1 : 0]);
  Tensor weights =
      dequantize(gather(bnbCodebook(node), codes, 0, BadIndex::Clamp), {scales, {}}, x.dtype());
  return castLike(matmul(x, isTransposed ? transpose(weights, {1, 0}) : weights), node.input(0));
}

//===----------------------------------------------------------------------===//
// GatherBlockQuantized
//===----------------------------------------------------------------------===//

static Tensor blockTable(Node &node) {
  Tensor codes = node.input(0, MinRank{1}), zero = node.optionalInput(3);
  int64_t bits = node.positive("bits", 4), axis = codes.axis(node.attr("quantize_axis", 1));
  bool isPacked = codes.dtype() == DType::U8, hasFloats = isFloat(codes.dtype());
  if (zero.exists() && (hasFloats || zero.dtype() != codes.dtype()))
    invalid("codes of {0} cannot have zero points of {1}", codes.str(), zero.str());
  if (isPacked)
    codes = unpackRows(codes, bits, floorDiv(codes.dim(-1) * 8, bits), "the codes");

  bool isOneBlock = hasFloats && node.attr("block_size", 1) == 0;
  int64_t block = isOneBlock ? kLargestSize : blockSizeOf(node, 128);
  Shape blocks = replaced(codes.shape(), axis, ceilDiv(codes.dim(axis), block));
  Tensor scales =
      requireRank(requireFloats(node.input(2), "the scales"), codes.rank(), "the scales");
  scales = hasFloats ? broadcastTo(scales, blocks) : requireShape(scales, blocks, "the scales");
  if (zero.exists()) {
    zero = isPacked ? unpackRows(zero, bits, blocks.back(), "the zero points") : zero;
    zero = spreadParameter(requireShape(zero, blocks, "the zero points"), codes, axis, block);
  } else if (isPacked) {
    zero = middleCode(bits);
  }
  return dequantize(codes, {spreadParameter(scales, codes, axis, block), zero}, scales.dtype());
}

/// A negative index counts from the end, and one that is out of range gives zeros.
static Tensor gatherBlockQuantized(Node &node) {
  Tensor table = blockTable(node);
  int64_t axis = node.attr("gather_axis", 0);
  Tensor indices = cast(requireIntegers(node.input(1), "the indices"), DType::I64);
  auto wrap = [&](Scalar index) { return select(index < 0, index + table.dim(axis), index); };
  return gather(table, map(wrap, indices), axis, BadIndex::Skip);
}

Ops blockOps() {
  return {
      {"com.microsoft.MatMulNBits", kAlways, matMulNBits},
      {"com.microsoft.MatMulBnb4", kAlways, matMulBnb4},
      {"com.microsoft.GatherBlockQuantized", kAlways, gatherBlockQuantized},
  };
}

} // namespace pliant::onnx::microsoft
