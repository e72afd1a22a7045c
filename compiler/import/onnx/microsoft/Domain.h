//===- Domain.h - ONNX Runtime's own operators ----------------------------===//
// The domain `com.microsoft` is specified by ONNX Runtime's ContribOperators.md,
// and where that is silent, by its CPU kernels. An input or an attribute that an
// import does not read is refused, so each must read all that it accepts.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/onnx/OpTable.h"

namespace pliant::onnx::microsoft {

/// The domain has one version, whatever the model's opset is.
inline constexpr SinceOpset kAlways{0};

Ops domainOps();

// The families, each in the file of its name.
Ops attentionOps();
Ops blockOps();
Ops expertOps();
Ops fusedOps();
Ops groupQueryOps();
Ops integerOps();
Ops normOps();
Ops rotaryOps();
Ops stateOps();

/// The first result of one of ONNX's own operators, on the inputs and attributes of `node`.
Tensor asStandard(llvm::StringRef op, Node &node);
/// The same on other inputs and attributes, at the newest opset.
Tensor asStandard(llvm::StringRef op, const Tensors &inputs, Attributes attributes = {});
/// The same, with all results.
Results importStandard(llvm::StringRef op, const Tensors &inputs, Attributes attributes);
/// Those of a convolution or a pool.
Attributes windowAttributes(Node &node);

/// Refuses an integer attribute that is given with another value than `supported`.
void requireAttr(Node &node, llvm::StringRef name, int supported);
/// Accepts an integer attribute, or some inputs, that rightly have no effect.
void disregard(Node &node, llvm::StringRef attribute);
void disregard(Node &node, std::initializer_list<size_t> inputs);
/// The attribute 'scale' of attention, where 0 stands for the default; see `attentionScores`.
Scalar scoreScale(Node &node);
/// Adds the optional input `bias`, a vector, along the last axis of `x`, and in its dtype.
Tensor plusBias(Node &node, size_t bias, const Tensor &x);

/// Applies `compute` to [batch, channel, space...], even if `x` and the result have channels last.
Tensor withChannelsFirst(const Tensor &x, bool channelsLast,
                         llvm::function_ref<Tensor(const Tensor &)> compute);

/// The `count` unsigned codes of 2, 4 or 8 `bits` in each row of `bytes`, the first in the lowest
/// bits. Checks that the rows are just long enough; `what` names `bytes` in errors.
Tensor unpackRows(const Tensor &bytes, int64_t bits, const Size &count, const std::string &what);
/// The zero point of such codes, if none is given.
Tensor middleCode(int64_t bits);

} // namespace pliant::onnx::microsoft
