//===- OpTable.h - The operators of ONNX's default domain -----------------===//
#pragma once

#include "compiler/import/onnx/Node.h"

namespace pliant::onnx {

/// The newest opset whose changes have been followed.
inline constexpr int64_t kNewestOpset = 29;

/// What an op's import returns. Results past the node's last output are dropped.
struct Results {
  Results(const Tensor &tensor) : values{tensor} {}
  Results(const Sequence &sequence) : values{sequence} {}
  Results(const Value &value) : values{value} {}
  Results(const Tensors &tensors) : values(tensors.begin(), tensors.end()) {}
  Results(Values values) : values(std::move(values)) {}

  Values values;
};

struct SinceOpset {
  int64_t version;
};

/// One function imports all versions of an op from `since` on.
struct Op {
  using Import = std::function<Results(Node &)>;

  llvm::StringRef name;
  SinceOpset since;
  Import import;
};

using Ops = std::vector<Op>;

/// Sorted by name.
llvm::ArrayRef<Op> allOps();
/// Null if there is none.
const Op *findOp(llvm::StringRef name);

// The families, each in the file of its name.
Ops attentionOps();
Ops controlOps();
Ops elementwiseOps();
Ops imageOps();
Ops indexingOps();
Ops normOps();
Ops packingOps();
Ops productOps();
Ops quantizationOps();
Ops randomOps();
Ops recurrentOps();
Ops reductionOps();
Ops sequenceOps();
Ops shapeOps();
Ops signalOps();
Ops windowOps();

} // namespace pliant::onnx
