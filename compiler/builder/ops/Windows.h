//===- Windows.h - Sliding windows and pooling ----------------------------===//
// A window has one entry for each of the last axes of its operand, and leaves
// the axes before those alone. Its numbers may be known only at run time.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/Indexing.h"

namespace pliant {

struct WindowAxis {
  /// The number of taps.
  Size size = 1;
  Size stride = 1;
  /// The distance between two taps.
  Size dilation = 1;
  /// Padding. A negative amount crops.
  Size low = 0, high = 0;
  /// The distance between two elements of the input, with holes between them.
  Size inputDilation = 1;
  /// Adds a last window that overhangs the padding, if it starts before the input's end.
  bool roundUp = false;

  /// From the first tap to the last.
  Size span() const;
  /// How many windows fit into an axis of `length`; perhaps none.
  Size placesIn(const Size &length) const;
  /// The element of that axis under `tap` of the window at `place`. Not valid in padding or holes.
  Position source(const Size &place, const Size &tap, const Size &length) const;
  /// The other way around: which of `places` windows has its `tap` on `element`, if one does.
  Position placeOver(const Size &element, const Size &tap, const Size &places) const;
  /// Pads so that `ceil(length / stride)` windows fit. An odd element goes last unless
  /// `extraFirst`.
  void padToSame(const Size &length, bool extraFirst = false);
};

using Window = llvm::SmallVector<WindowAxis, 3>;

/// A window laid over a shape. Checks that strides and dilations are positive.
class Sliding {
public:
  Sliding(llvm::ArrayRef<Size> input, llvm::ArrayRef<WindowAxis> window);

  /// The input's leading sizes, then the number of places on each axis of the window.
  const Shape &shape() const { return places; }
  /// The window's sizes.
  Shape taps() const;

  struct Source {
    Index index;
    Scalar valid;
  };
  /// The input's index for an index of `shape` and one of `taps`.
  Source source(llvm::ArrayRef<Size> place, llvm::ArrayRef<Size> tap) const;

private:
  Shape input, places;
  Window window;
};

/// Folds each window of `operands`, which have one shape, in row-major order. `step` gets the
/// running values and the next elements. Padding and holes hold `initial`.
Tensors reduceWindows(llvm::ArrayRef<Tensor> operands, llvm::ArrayRef<WindowAxis> window,
                      const Scalars &initial,
                      llvm::function_ref<Scalars(const Scalars &, const Scalars &)> step);

Tensor maxPool(const Tensor &x, llvm::ArrayRef<WindowAxis> window);
/// Where each window's first maximum is, as an i64 row-major position within the window's axes.
Tensor argMaxPool(const Tensor &x, llvm::ArrayRef<WindowAxis> window);
Tensor sumPool(const Tensor &x, llvm::ArrayRef<WindowAxis> window);

/// Whether padding counts toward an average. What overhangs the padding never does.
enum class Padding : uint8_t { Counts, Ignored };
Tensor averagePool(const Tensor &x, llvm::ArrayRef<WindowAxis> window, Padding padding);

/// PyTorch's adaptive pools: the last axes get `sizes`, from windows that cover the input evenly.
Tensor adaptiveAveragePool(const Tensor &x, llvm::ArrayRef<Size> sizes);
Tensor adaptiveMaxPool(const Tensor &x, llvm::ArrayRef<Size> sizes);
Tensor adaptiveArgMaxPool(const Tensor &x, llvm::ArrayRef<Size> sizes);

/// All windows, with zeros for padding, as [leading..., taps..., places...].
Tensor unfoldWindows(const Tensor &x, llvm::ArrayRef<WindowAxis> window);
/// The transpose of that: adds the windows up where they overlap, in axes of `sizes`.
Tensor foldWindows(const Tensor &windows, llvm::ArrayRef<WindowAxis> window,
                   llvm::ArrayRef<Size> sizes);

} // namespace pliant
