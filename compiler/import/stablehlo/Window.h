//===- Window.h - A window from StableHLO's parallel lists ----------------===//
#pragma once

#include "compiler/builder/ops/Windows.h"

namespace pliant::text::hlo {

/// An empty list stands for the default.
struct WindowLists {
  Sizes sizes, strides, inputDilations, dilations;
  /// Low and high for each axis in turn.
  Sizes padding;
};

inline Window windowOf(int64_t rank, const WindowLists &lists) {
  Window window(rank);
  const auto fill = [&](const Sizes &list, const char *what, Size WindowAxis::*field,
                        int64_t first = 0, int64_t step = 1) {
    if (list.empty())
      return;
    // StableHLO does not verify these lengths in a dynamic op, and files with a surplus exist.
    if (std::ssize(list) < rank * step ||
        (std::ssize(list) > rank * step && !llvm::all_equal(list)))
      invalid("found {0} {1} for a window with {2} axes", list.size(), what, rank);
    for (int64_t axis = 0; axis < rank; ++axis)
      window[axis].*field = list[first + axis * step];
  };
  fill(lists.sizes, "sizes", &WindowAxis::size);
  fill(lists.strides, "strides", &WindowAxis::stride);
  fill(lists.inputDilations, "dilations of the input", &WindowAxis::inputDilation);
  fill(lists.dilations, "dilations", &WindowAxis::dilation);
  fill(lists.padding, "paddings", &WindowAxis::low, 0, 2);
  fill(lists.padding, "paddings", &WindowAxis::high, 1, 2);
  return window;
}

} // namespace pliant::text::hlo
