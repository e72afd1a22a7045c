//===- ProductOps.cpp - Products, convolutions, transforms and solves -----===//
// Precisions and algorithms ask for at least some accuracy, which sums in f32
// or f64 always have, so they are not read.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Convolution.h"
#include "compiler/builder/ops/Einsum.h"
#include "compiler/builder/ops/Fourier.h"
#include "compiler/builder/ops/GroupedProducts.h"
#include "compiler/builder/ops/LinearAlgebra.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Scans.h"
#include "compiler/import/mlir/OpTable.h"
#include "compiler/import/stablehlo/Quantized.h"
#include "compiler/import/stablehlo/RaggedMask.h"
#include "compiler/import/stablehlo/Window.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::text::hlo {

/// Takes two factors and the dtype in which to sum.
using Product = llvm::function_ref<Tensor(const Tensor &, const Tensor &, DType)>;

/// For each axis of the right factor, the axis of the result that it becomes, if any.
using KeptAxes = std::map<int64_t, int64_t>;

/// Sums the codes exactly, and applies all three scales to the sums as one factor. So where the
/// result's scale is the product of the others, as is usual for 32 bits, its codes are the sums.
static Tensor multiplyCodes(const Node &node, Product product, const KeptAxes &kept) {
  const auto left = Uniform::of(node.operand(0).getType());
  const auto result = Uniform::of(node.resultType());
  auto right = Uniform::of(node.operand(1).getType());
  if (!left || !right || !result)
    invalid("both factors and the result must be quantized");
  if (right->axis && !kept.contains(*right->axis))
    invalid("its right factor cannot be quantized along axis {0}, which is summed", *right->axis);

  const bool areBytes = bitWidth(left->storage) <= 8 && bitWidth(right->storage) <= 8;
  const DType exact = areBytes ? DType::I32 : DType::I64;
  const auto factor = [&](int64_t i, const Uniform &type) {
    return cast(centered(node.tensor(i), type.spreadOver(node.tensor(i), type.expressed).zero),
                exact);
  };
  const Tensor a = factor(0, *left);
  const Tensor sums = product(a, factor(1, *right), exact);

  if (right->axis)
    right->axis = kept.at(*right->axis);
  const Tensor scale = right->spreadOver(sums, DType::F64).scale * left->scales.front() /
                       result->spreadOver(sums, DType::F64).scale;
  const DType precision =
      bitWidth(result->storage) > 16 ? DType::F64 : atLeastF32(result->expressed);
  return result->codesOf(cast(sums, precision) * cast(scale, precision));
}

/// Applies `product` to the first two operands. They are quantized only if both are.
static Results multiply(const Node &node, Product product, const KeptAxes &kept = {}) {
  if (Uniform::of(node.operand(1).getType()))
    return multiplyCodes(node, product, kept);
  const DType result = node.resultDType();
  DType sums = partOf(result);
  if (isNarrow(result))
    sums = isFloat(result) ? DType::F32 : DType::I32;
  return cast(bilinear(node.array(0), node.array(1),
                       [&](const Tensor &a, const Tensor &b) { return product(a, b, sums); }),
              result);
}

static AxisPairs pairsOf(const Node &node, const std::string &role) {
  return {node.integers("lhs_" + role + "_dimensions"),
          node.integers("rhs_" + role + "_dimensions")};
}

static Results contractAlong(const Node &node, const AxisPairs &contracted,
                             const AxisPairs &batch) {
  KeptAxes kept;
  for (const auto [place, axis] : llvm::enumerate(batch.right))
    kept[axis] = static_cast<int64_t>(place);
  for (int64_t axis = node.array(1).rank() - 1, place = -1; axis >= 0; --axis)
    if (!kept.contains(axis) && !llvm::is_contained(contracted.right, axis))
      kept[axis] = place--;
  const auto product = [&](const Tensor &a, const Tensor &b, DType dtype) {
    return contract(a, b, contracted, batch, dtype);
  };
  return multiply(node, product, kept);
}

/// The product of RaggedMask.h, if that is what `node` is.
static std::optional<Results> asRaggedDot(const Node &node, AxisPairs contracted) {
  const std::optional<Groups> groups = groupsMasking(node.operand(0), node.walker);
  const bool sumsGroupsLast = contracted.left.size() == contracted.right.size() &&
                              !contracted.left.empty() && contracted.left.back() == 0;
  if (!groups || !sumsGroupsLast || llvm::is_contained(contracted.left, groups->axis + 1) ||
      llvm::any_of(llvm::drop_end(contracted.left), [](int64_t axis) { return axis < 1; }) ||
      Uniform::of(node.operand(0).getType()) || Uniform::of(node.operand(1).getType()))
    return std::nullopt;
  contracted.left.pop_back();
  for (int64_t &axis : contracted.left)
    --axis;
  const int64_t matrixAxis = contracted.right.pop_back_val();
  const Tensor copies = Node(node.operand(0).getDefiningOp(), node.walker).tensor(1);
  return multiply(node, [&](const Tensor &, const Tensor &b, DType dtype) {
    return contractGroupsOfRows(pick(copies, 0, 0), b, contracted, {}, *groups, matrixAxis, dtype);
  });
}

static Results dotGeneral(const Node &node) {
  const AxisPairs contracted = pairsOf(node, "contracting"), batch = pairsOf(node, "batching");
  if (batch.left.empty() && batch.right.empty())
    if (std::optional<Results> grouped = asRaggedDot(node, contracted))
      return *grouped;
  return contractAlong(node, contracted, batch);
}

static Results dot(const Node &node) { return contractAlong(node, {{-1}, {0}}, {}); }

static Results binaryEinsum(const Node &node) {
  return multiply(node, [&](const Tensor &a, const Tensor &b, DType dtype) {
    return einsum(node.word("einsum_config"), {cast(a, dtype), cast(b, dtype)});
  });
}

static Results unaryEinsum(const Node &node) {
  return node.array(0).each([&](const Tensor &x) { return einsum(node.word("einsum_config"), x); });
}

/// Runs of the left operand along its ragged axis belong to different groups.
static Tensor raggedProduct(const Node &node, const Tensor &a, const Tensor &b, DType dtype) {
  const AxisPairs contracted = pairsOf(node, "contracting"), batch = pairsOf(node, "batching");
  const Axes raggedAxes = node.integers("lhs_ragged_dimensions");
  const Axes groupAxes = node.integers("rhs_group_dimensions");
  if (raggedAxes.size() != 1)
    invalid("it needs one ragged dimension, but has {0}", raggedAxes.size());
  const int64_t ragged = a.axis(raggedAxes[0]);
  auto isRagged = [&](int64_t axis) { return a.axis(axis) == ragged; };
  if (llvm::any_of(batch.left, isRagged))
    return contract(a, b, contracted, batch, dtype);

  const Tensor lengths = cast(requireIntegers(node.tensor(2), "the group sizes"), DType::I64);
  const Groups groups{ragged, cumulativeSum(lengths, -1)};
  if (llvm::any_of(contracted.left, isRagged))
    return contractGroupsOfTerms(a, b, contracted, batch, groups, dtype);
  if (groupAxes.size() != 1)
    invalid("it needs one group dimension, but has {0}", groupAxes.size());
  return contractGroupsOfRows(a, b, contracted, batch, groups, groupAxes[0], dtype);
}

static Results raggedDot(const Node &node) {
  return multiply(node, [&](const Tensor &a, const Tensor &b, DType dtype) {
    return raggedProduct(node, a, b, dtype);
  });
}

//===----------------------------------------------------------------------===//
// Convolutions
//===----------------------------------------------------------------------===//

/// The axes of `tensor` in the builder's order: the two that are named, and then the spatial ones.
static Axes layoutOf(const Node &node, const std::string &tensor, const std::string &first,
                     const std::string &second) {
  Axes axes{node.integer(tensor + "_" + first + "_dimension"),
            node.integer(tensor + "_" + second + "_dimension")};
  axes.append(node.integers(tensor + "_spatial_dimensions"));
  return axes;
}

/// Groups of the batch become groups of features.
static Tensor batchToFeatures(const Tensor &x, int64_t groups) {
  const Size batch =
      divideEvenly(x.dim(0), groups, "a batch of {0} cannot be split into {1} groups");
  const Tensor split = reshape(x, joined({Size(groups), batch, after(x.shape(), 1)}));
  return reshape(moveAxis(split, 0, 1), joined({batch, x.dim(1) * groups, after(x.shape(), 2)}));
}

static Results convolveWith(const Node &node, const Sizes &padding) {
  const Axes output = layoutOf(node, "output", "batch", "feature");
  const auto list = [&](llvm::StringRef name) { return sizesOf(node.integers(name)); };
  const Window window = windowOf(std::ssize(output) - 2, {.strides = list("window_strides"),
                                                          .inputDilations = list("lhs_dilation"),
                                                          .dilations = list("rhs_dilation"),
                                                          .padding = padding});
  const int64_t featureGroups = node.integer("feature_group_count", 1);
  const int64_t batchGroups = node.integer("batch_group_count", 1);
  if (std::min(featureGroups, batchGroups) != 1)
    invalid("it cannot have {0} feature groups and {1} batch groups", featureGroups, batchGroups);
  Axes reversed, order(normalizeAxes(output, std::ssize(output)));
  for (const auto [axis, isReversed] : llvm::enumerate(node.integers("window_reversal")))
    if (isReversed)
      reversed.push_back(static_cast<int64_t>(axis) + 2);
  for (int64_t &axis : order)
    axis = llvm::find(output, axis) - output.begin();

  const auto product = [&](const Tensor &lhs, const Tensor &rhs, DType dtype) {
    Tensor x = transpose(lhs, layoutOf(node, "input", "batch", "feature"));
    if (batchGroups > 1)
      x = batchToFeatures(x, batchGroups);
    const Tensor weights =
        transpose(rhs, layoutOf(node, "kernel", "output_feature", "input_feature"));
    return transpose(
        convolve(x, reverse(weights, reversed), window, featureGroups * batchGroups, dtype), order);
  };
  return multiply(node, product, {{node.integer("kernel_output_feature_dimension"), output[1]}});
}

static Results convolution(const Node &node) {
  return convolveWith(node, sizesOf(node.integers("padding")));
}

static Results dynamicConv(const Node &node) { return convolveWith(node, node.sizes(2)); }

//===----------------------------------------------------------------------===//
// Transforms and solves
//===----------------------------------------------------------------------===//

static Results fft(const Node &node) {
  const llvm::StringRef kind = node.word("fft_type");
  const Axes lengths = node.integers("fft_length");
  const Array x = node.array(0);
  if (!llvm::is_contained({"FFT", "IFFT", "RFFT", "IRFFT"}, kind) || lengths.empty() ||
      x.isComplex() == (kind == "RFFT"))
    invalid("there is no {0} over {1} axes of {2}", kind, lengths.size(), x.str());
  const Direction direction = kind.starts_with("I") ? Direction::Inverse : Direction::Forward;
  for (const auto [back, length] : llvm::enumerate(llvm::reverse(lengths)))
    requireEqual(x.dim(-1 - static_cast<int64_t>(back)),
                 kind == "IRFFT" && back == 0 && length > 0 ? length / 2 + 1 : length,
                 "the transform gets {0} elements, but needs {1}");

  Array y = x;
  if (kind == "RFFT")
    y = realFourier(x.real, -1, lengths.back());
  const auto count = std::ssize(lengths);
  for (int64_t i = 0; i < count - kind.contains('R'); ++i)
    y = fourier(y, i - count, lengths[i], direction);
  if (kind == "IRFFT")
    return inverseRealFourier(y, -1, lengths.back());
  return y;
}

static Triangle triangleOf(const Node &node) {
  return node.flag("lower") ? Triangle::Lower : Triangle::Upper;
}

static Results cholesky(const Node &node) { return cholesky(node.array(0), triangleOf(node)); }

static Results triangularSolve(const Node &node) {
  const llvm::StringRef transposition = node.word("transpose_a");
  return solveTriangular(node.array(0), node.array(1),
                         {.triangle = triangleOf(node),
                          .matrixOnLeft = node.flag("left_side"),
                          .unitDiagonal = node.flag("unit_diagonal"),
                          .transposed = transposition != "NO_TRANSPOSE",
                          .conjugated = transposition == "ADJOINT"});
}

Ops productOps() {
  return {
      {"chlo.ragged_dot", raggedDot},
      {"stablehlo.cholesky", cholesky},
      {"stablehlo.convolution", convolution},
      {"stablehlo.dot", dot},
      {"stablehlo.dot_general", dotGeneral},
      {"stablehlo.dynamic_conv", dynamicConv},
      {"stablehlo.einsum", binaryEinsum},
      {"stablehlo.fft", fft},
      {"stablehlo.triangular_solve", triangularSolve},
      {"stablehlo.unary_einsum", unaryEinsum},
  };
}

} // namespace pliant::text::hlo
