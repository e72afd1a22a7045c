//===- ReductionOps.cpp - Reductions, products and Fourier transforms -----===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Fourier.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Ranking.h"
#include "compiler/builder/ops/Reductions.h"
#include "compiler/import/mlir/Elementwise.h"
#include "compiler/import/tosa/Dialect.h"

#include <cmath>

namespace pliant::text::tosa {

using Reduction = Tensor (*)(const Tensor &, llvm::ArrayRef<int64_t>, ReducedAxes);

/// `ignoring` is the step that takes the place of `whole` if the op says to pass over NaN. The
/// result is then NaN only if all elements are.
static Op reduction(const std::string &name, Reduction whole,
                    Scalar (*ignoring)(Scalar, Scalar) = nullptr) {
  return {name, [=](const Node &node) {
            const Tensor x = map(widened, node.tensor(0));
            const int64_t axis = node.integer("axis");
            return cast(ignoring && ignoresNaN(node) && isFloat(x.dtype())
                            ? reduce(x, axis, KeepDims, std::nan(""), ignoring)
                            : whole(x, axis, KeepDims),
                        node.resultDType());
          }};
}

static Tensor argMax(const Node &node) {
  Tensor x = map(widened, node.tensor(0));
  const auto belowAllIfNaN = [](Scalar number) {
    const Scalar key = sortKeyOf(number, Extremum::Smallest);
    return select(isNaN(number), Scalar::lowest(key.dtype()), key);
  };
  if (ignoresNaN(node))
    x = map(belowAllIfNaN, x);
  return cast(argExtremum(x, node.integer("axis"), Extremum::Largest, Tie::First, DropDims),
              node.resultDType());
}

static Tensor batchProduct(const Node &node) {
  return contract(requireRank(centeredOperand(node, 0, 2), 3, "operand 0"),
                  requireRank(centeredOperand(node, 1, 3), 3, "operand 1"), {{2}, {1}}, {{0}, {0}},
                  node.resultDType());
}

static Tensors partsLike(const Array &spectrum, const Tensor &model) {
  return {castLike(spectrum.real, model), castLike(spectrum.imaginary, model)};
}

/// TOSA's inverse does not divide by the size. So it is the forward transform, with the real and
/// the imaginary part swapped before and after.
static Tensors fourier2D(const Node &node) {
  const Tensor real = requireRank(node.tensor(0), 3, "the real part");
  const auto turned = [&](const Array &x) {
    return node.flag("inverse") ? Array(x.imaginary, x.real) : x;
  };
  Array x = turned({real, requireShape(node.tensor(1), real.shape(), "the imaginary part")});
  for (const int64_t axis : {2, 1})
    x = fourier(x, axis, real.dim(axis), Direction::Forward);
  return partsLike(turned(x), real);
}

static Tensors realFourier2D(const Node &node) {
  const Tensor x = requireRank(node.tensor(0), 3, "the input");
  return partsLike(fourier(realFourier(x, 2, x.dim(2)), 1, x.dim(1), Direction::Forward), x);
}

Ops reductionOps() {
  return {
      reduction("tosa.reduce_all", smallest),
      reduction("tosa.reduce_any", largest),
      reduction("tosa.reduce_max", largest, maxNumber),
      reduction("tosa.reduce_min", smallest, minNumber),
      reduction("tosa.reduce_product", prod),
      reduction("tosa.reduce_sum", sum),
      {"tosa.argmax", argMax},
      {"tosa.fft2d", fourier2D},
      {"tosa.matmul", batchProduct},
      {"tosa.rfft2d", realFourier2D},
  };
}

} // namespace pliant::text::tosa
