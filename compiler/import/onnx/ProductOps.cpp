//===- ProductOps.cpp - Matrix products and linear algebra ----------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Determinant.h"
#include "compiler/builder/ops/Einsum.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/import/onnx/OpTable.h"

namespace pliant::onnx {

/// Integers are scaled as f64, since the factor need not be whole.
static Tensor scaled(const Tensor &x, double factor) {
  if (factor == 1)
    return x;
  return isFloat(x.dtype()) ? x * factor : castLike(cast(x, DType::F64) * factor, x);
}

static Tensor gemm(Node &node) {
  Tensor a = node.input(0, MinRank{1}), b = node.input(1, Rank{2});
  int64_t depthOfA = a.rank() - (node.flag("transA") && a.rank() > 1 ? 2 : 1);
  int64_t depthOfB = node.flag("transB") ? 1 : 0;
  Tensor y = contract(a, b, {{depthOfA}, {depthOfB}}, {}, atLeastF32(a.dtype()));
  y = scaled(y, node.attr("alpha", 1.0));
  if (double beta = node.attr("beta", 1.0); node.has(2) && beta != 0)
    y = y + broadcastTo(scaled(atLeastF32(node.input(2)), beta), y.shape());
  return castLike(y, a);
}

/// Multiplies each row by the matrices that it selects.
static Tensor groupedMatMul(Node &node) {
  Tensor weights = node.input(1, Rank{3}), groups = node.input(2, Rank{2});
  if (node.flag("transB"))
    weights = transpose(weights, {0, 2, 1});
  Tensor x = requireShape(node.input(0), {groups.dim(0), weights.dim(1)}, "the input");
  Tensor selected = gather(weights, groups, 0, BadIndex::Fail);
  Tensor y = contract(x, selected, {{1}, {2}}, {{0}, {0}}, atLeastF32(x.dtype()));
  if (node.has(3)) {
    Tensor bias = requireShape(node.input(3), {weights.dim(0), weights.dim(2)}, "the bias");
    y = y + atLeastF32(gather(bias, groups, 0, BadIndex::Fail));
  }
  return castLike(y, x);
}

Ops productOps() {
  return {
      {"MatMul", SinceOpset{1}, [](Node &node) { return matmul(node.input(0), node.input(1)); }},
      {"Gemm", SinceOpset{7}, gemm},
      {"GroupedMatMul", SinceOpset{29}, groupedMatMul},
      {"Einsum", SinceOpset{12},
       [](Node &node) { return einsum(node.attr<std::string>("equation"), node.inputs()); }},
      {"Det", SinceOpset{11}, [](Node &node) { return determinant(node.input(0)); }},
  };
}

} // namespace pliant::onnx
