//===- Indexing.h - Gathers, scatters and padding -------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// What becomes of an index that is out of range.
enum class BadIndex : uint8_t {
  Fail,
  /// The same, but -1 to -size count from the end, as in NumPy.
  WrapOrFail,
  /// The nearest valid index stands in.
  Clamp,
  /// A gather gives 0, and a scatter drops the update.
  Skip,
};

/// An index that came from data. `at` may be used only where `valid` holds.
struct Position {
  Size at;
  Scalar valid;
};
Position resolveIndex(Scalar index, const Size &size, BadIndex policy);

/// NumPy's `take`: the axes of `indices` replace `axis`.
Tensor gather(const Tensor &x, const Tensor &indices, int64_t axis, BadIndex policy);
/// NumPy's `take_along_axis`, without broadcasting: the result has the shape of `indices`.
Tensor gatherElements(const Tensor &x, const Tensor &indices, int64_t axis, BadIndex policy);
/// The last axis of `indices`, whose size is static, holds coordinates for the axes of `x` that
/// follow the `batchAxes` shared ones.
Tensor gatherSlices(const Tensor &x, const Tensor &indices, int64_t batchAxes, BadIndex policy);

/// Gives an element's new value from its old one and an update.
using Combiner = llvm::function_ref<Scalar(Scalar, Scalar)>;
/// The combiner that overwrites.
inline Scalar replace(Scalar, Scalar update) { return update; }

/// The inverses of the last two gathers. Updates to one element apply in row-major order.
Tensor scatterElements(const Tensor &x, const Tensor &indices, const Tensor &updates, int64_t axis,
                       Combiner combine, BadIndex policy);
Tensor scatterSlices(const Tensor &x, const Tensor &indices, const Tensor &updates,
                     Combiner combine, BadIndex policy);

/// A scatter whose indices are already chosen.
using Scatter = llvm::function_ref<Tensor(const Tensor &x, const Tensor &updates, Combiner)>;
/// Each element that gets updates becomes their mean, of which its own value is a term if
/// `includeSelf`. Integers round down.
Tensor scatterMean(const Tensor &x, const Tensor &updates, bool includeSelf, Scatter scatter);

/// `low` and `high` have one entry for each axis, and a negative one crops.
Tensor pad(const Tensor &x, llvm::ArrayRef<Size> low, llvm::ArrayRef<Size> high, Scalar value);

/// What lies beyond the ends of "abc": "aa|abc|cc", "cb|abc|ba" or "bc|abc|ab".
enum class Border : uint8_t { Edge, Reflect, Wrap };

/// The position inside a positive `size` that stands for `index`.
Size foldIntoRange(const Size &index, const Size &size, Border border);
/// Crops first, and then extends what is left.
Tensor extend(const Tensor &x, llvm::ArrayRef<Size> low, llvm::ArrayRef<Size> high, Border border);

/// `repeats[i]` copies along each axis `i`.
Tensor tile(const Tensor &x, llvm::ArrayRef<Size> repeats);
/// Consecutive pieces. Checks that `lengths` add up to the size of `axis`.
Tensors split(const Tensor &x, int64_t axis, llvm::ArrayRef<Size> lengths);
/// `start`, `start + step`, ... up to but without `limit`. Checks that `step` is not 0.
Tensor arange(Scalar start, Scalar limit, Scalar step);

} // namespace pliant
