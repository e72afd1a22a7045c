//===- Codes.cpp - Quantizing to a range of codes, and by blocks ----------===//
#include "compiler/builder/ops/Codes.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Rounding.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Reductions.h"

namespace pliant {

Scalar nearestCode(Scalar steps, Scalar zero, const CodeRange &range, AddZero when) {
  const DType precision = requireFloat(steps).dtype();
  auto shifted = [&](Scalar x) { return asStored(x + cast(zero, precision)); };
  steps = asStored(steps);
  Scalar code =
      when == AddZero::BeforeRounding ? roundEven(shifted(steps)) : shifted(roundEven(steps));
  return cast(clamp(code, cast(range.lowest, precision), cast(range.highest, precision)),
              range.dtype);
}

Shape countBlocks(const Tensor &x, llvm::ArrayRef<Size> block) {
  if (std::ssize(block) != x.rank())
    invalid("a block of {0} cannot have {1} sizes", x.str(), block.size());
  Shape counts;
  for (auto [size, length] : llvm::zip_equal(x.shape(), block))
    counts.push_back(
        size == length ? 1 : divideEvenly(size, length, "{0} elements do not make blocks of {1}"));
  return counts;
}

Tensor spreadOverBlocks(const Tensor &parameter, const Tensor &x, llvm::ArrayRef<Size> block,
                        const std::string &what) {
  const Shape counts = countBlocks(x, block);
  requireEqual(parameter.count(), product(counts), "there are {0} " + what + " for {1} blocks");
  Tensor spread = reshape(parameter, counts);
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (counts[axis] != 1 && block[axis] != 1)
      spread = generate(replaced(spread.shape(), axis, x.dim(axis)), [&](const Index &i) {
        return spread.at(replaced(i, axis, floorDiv(i[axis], block[axis])));
      });
  return spread;
}

Interval intervalsOfBlocks(const Tensor &x, llvm::ArrayRef<Size> block) {
  // The axes of the blocks come first, and then those along which a block extends.
  Shape shape = countBlocks(x, block);
  llvm::copy_if(block, std::back_inserter(shape), [](const Size &length) { return length != 1; });
  const Tensor blocks = generate(shape, [&](llvm::ArrayRef<Size> i) {
    llvm::ArrayRef<Size> within = i.drop_front(x.rank());
    Index source;
    for (auto [number, length] : llvm::zip(i, block))
      source.push_back(length == 1 ? number : number * length + within.consume_front());
    return x.at(source);
  });
  const Axes inner = axesFrom(x.rank(), blocks);
  return {min(smallest(blocks, inner), 0), max(largest(blocks, inner), 0)};
}

} // namespace pliant
