//===- ShapeOps.cpp - Arithmetic on values of the type !tosa.shape --------===//
// A shape is a vector of i64, whose elements the builder follows as sizes.
//===----------------------------------------------------------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Slices.h"
#include "compiler/import/tosa/Dialect.h"

namespace pliant::text::tosa {

/// An empty shape may be written with one value.
static Tensor constantShape(const Node &node) {
  if (node.resultShape().front() == 0)
    return zeros({0}, DType::I64);
  return vectorOf(sizesOf(node.integers("values")));
}

static Tensor dimension(const Node &node) {
  return vectorOf(Sizes{node.tensor(0).dim(node.integer("axis"))});
}

static Tensor concatShapes(const Node &node) {
  Sizes all;
  for (int64_t i = 0; i < node.operandCount(); ++i)
    all.append(node.sizes(i));
  return vectorOf(all);
}

static Tensor sliceShape(const Node &node) {
  return extractBox(node.tensor(0), {{node.size(1)}, {node.size(2)}, {1}});
}

static Op unary(const std::string &name, Scalar (*function)(Scalar)) {
  return {name, [=](const Node &node) { return map(function, node.tensor(0)); }};
}

static Op binary(const std::string &name, Scalar (*function)(Scalar, Scalar)) {
  return {name, [=](const Node &node) { return map(function, node.tensor(0), node.tensor(1)); }};
}

static Scalar requirePositive(Scalar x) {
  check(x > 0, "a size here must be positive, but is {0}", {x.size()});
  return x;
}

static Scalar difference(Scalar a, Scalar b) { return a - b; }
static Scalar quotientDown(Scalar a, Scalar b) { return floorDiv(a, requirePositive(b)); }
static Scalar quotientUp(Scalar a, Scalar b) { return quotientDown(a + b - 1, b); }
static Scalar modulo(Scalar a, Scalar b) { return mod(a, requirePositive(b)); }
static Scalar log2Down(Scalar x) { return 63 - leadingZeros(requirePositive(x)); }
static Scalar log2Up(Scalar x) { return 64 - leadingZeros(requirePositive(x) - 1); }

static Scalar powerOfTwo(Scalar x) {
  check(inBounds(x.size(), 63), "2 to the power of {0} is not a size", {x.size()});
  return 1 << x;
}

Ops shapeOps() {
  return {
      binary("tosa.add_shape", operator+),
      binary("tosa.div_ceil_shape", quotientUp),
      binary("tosa.div_floor_shape", quotientDown),
      binary("tosa.max_shape", max),
      binary("tosa.min_shape", min),
      binary("tosa.mod_shape", modulo),
      binary("tosa.mul_shape", operator*),
      binary("tosa.sub_shape", difference),
      unary("tosa.exp2_shape", powerOfTwo),
      unary("tosa.log2_ceil_shape", log2Up),
      unary("tosa.log2_floor_shape", log2Down),
      {"tosa.concat_shape", concatShapes},
      {"tosa.const_shape", constantShape},
      {"tosa.dim", dimension},
      {"tosa.slice_shape", sliceShape},
  };
}

} // namespace pliant::text::tosa
