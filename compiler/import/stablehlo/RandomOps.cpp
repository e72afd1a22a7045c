//===- RandomOps.cpp - Random numbers and random bits ---------------------===//

#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/BitGenerators.h"
#include "compiler/builder/ops/Random.h"
#include "compiler/import/mlir/Elementwise.h"

namespace pliant::text::hlo {

static Results rng(const Node &node) {
  const Scalar a = node.scalar(0), b = node.scalar(1);
  const DType dtype = node.resultDType();
  const Shape shape = requireSizes(node.sizes(2));
  if (node.word("rng_distribution") == "NORMAL")
    return cast(randomNormal(shape, DType::F64, freshKey()) * cast(b, DType::F64) +
                    cast(a, DType::F64),
                dtype);
  return map(
      [&](Scalar unit) {
        if (!isFloat(dtype)) {
          const Scalar low = cast(a, DType::U64), span = cast(b, DType::U64) - low;
          return cast(low + cast(unit * cast(span, DType::F64), DType::U64), dtype);
        }
        const Scalar low = cast(a, DType::F64);
        const Scalar drawn = cast(low + unit * (cast(b, DType::F64) - low), dtype);
        // Rounding must not reach the upper end.
        return select(widened(drawn) < widened(b), drawn, a);
      },
      randomUniform(shape, DType::F64, freshKey()));
}

/// XLA's state is made of u64. IREE also takes four i32, and has the counter's upper half first.
static Tensor swapCounterHalves(const Tensor &state) {
  if (bitWidth(state.dtype()) != 32 || state.count() != 4)
    return state;
  const Scalars words = state.elements();
  return vectorOf({words[0], words[1], words[3], words[2]}, state.dtype());
}

static Results generateBits(const Node &node, const Shape &shape) {
  const Tensor given = requireRank(requireIntegers(node.tensor(0), "the state"), 1, "the state");
  const Tensor state = repack(swapCounterHalves(given),
                              {floorDiv(given.count() * bitWidth(given.dtype()), 64)}, DType::U64);
  // XLA's default on a CPU is Philox.
  const auto generator = node.word("rng_algorithm") == "THREE_FRY" ? threefry : philox;
  if (isComplex(node.resultDType(1)))
    invalid("random bits cannot be complex");
  const auto [next, bits] = generator(state, shape, node.resultDType(1));
  return Tensors{swapCounterHalves(repack(next, given.shape(), given.dtype())), bits};
}

Ops randomOps() {
  return {
      {"stablehlo.custom_call @stablehlo.dynamic_rng_bit_generator",
       [](const Node &node) { return generateBits(node, requireSizes(node.sizes(1))); }},
      {"stablehlo.rng", rng},
      {"stablehlo.rng_bit_generator",
       [](const Node &node) { return generateBits(node, node.resultShape(1)); }},
  };
}

} // namespace pliant::text::hlo
