//===- Codes.h - Quantizing to a range of codes, and by blocks ------------===//
// Formats agree on what a code stands for, which is `dequantize`. They differ
// in how they find the nearest one, and that shows at every tie.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// The codes that are in use, which may be fewer than `dtype` has.
struct CodeRange {
  DType dtype;
  Scalar lowest, highest;
};

/// When the zero point is added. With an odd one, that decides which way a tie goes.
enum class AddZero : uint8_t { BeforeRounding, AfterRounding };

/// The code that is `steps` from `zero`. Works in the dtype of `steps`, and rounds to nearest even.
Scalar nearestCode(Scalar steps, Scalar zero, const CodeRange &range, AddZero when);

/// How many blocks of the sizes `block` there are along each axis of `x`. Checks that all are
/// whole.
Shape countBlocks(const Tensor &x, llvm::ArrayRef<Size> block);

/// Shapes `parameter`, which has an element for each block in row-major order, so that it
/// broadcasts to `x`. `what` names its elements in errors.
Tensor spreadOverBlocks(const Tensor &parameter, const Tensor &x, llvm::ArrayRef<Size> block,
                        const std::string &what);

struct Interval {
  Tensor low, high;
};

/// For each block, the least interval that holds its elements and 0.
Interval intervalsOfBlocks(const Tensor &x, llvm::ArrayRef<Size> block);

} // namespace pliant
