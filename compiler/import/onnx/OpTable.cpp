//===- OpTable.cpp - The operators of all domains -------------------------===//
#include "compiler/import/onnx/OpTable.h"

#include "compiler/import/onnx/microsoft/Domain.h"
#include "compiler/import/onnx/ml/Domain.h"

namespace pliant::onnx {

static Ops collectOps() {
  Ops ops;
  for (auto family :
       {attentionOps, controlOps, elementwiseOps, imageOps, indexingOps, normOps, packingOps,
        productOps, quantizationOps, randomOps, recurrentOps, reductionOps, sequenceOps, shapeOps,
        signalOps, windowOps, microsoft::domainOps, ml::domainOps})
    llvm::append_range(ops, family());
  std::ranges::sort(ops, {}, &Op::name);
  return ops;
}

llvm::ArrayRef<Op> allOps() {
  static const Ops ops = collectOps();
  return ops;
}

const Op *findOp(llvm::StringRef name) {
  llvm::ArrayRef<Op> ops = allOps();
  const Op *found = std::ranges::lower_bound(ops, name, {}, &Op::name);
  return found != ops.end() && found->name == name ? found : nullptr;
}

} // namespace pliant::onnx
