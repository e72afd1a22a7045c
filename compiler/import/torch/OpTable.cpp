//===- OpTable.cpp - PyTorch's operators ----------------------------------===//
#include "compiler/import/torch/OpTable.h"

#include "compiler/builder/core/Views.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::torch {

const std::map<std::string, const Op *, std::less<>> &allOps() {
  static const std::vector<Ops> kFamilies = {
      calibrationOps(),      complexOps(),  creationOps(),
      elementwiseOps(),      gradientOps(), indexingOps(),
      linalgOps(),           listOps(),     normOps(),
      numberOps(),           productOps(),  quantizationOps(),
      quantizedProductOps(), randomOps(),   reductionOps(),
      resamplingOps(),       shapeOps(),    sortingOps(),
      windowOps(),
  };
  static const auto kByName = [] {
    std::map<std::string, const Op *, std::less<>> byName;
    for (const Ops &family : kFamilies)
      for (const Op &op : family)
        for (llvm::StringRef name : llvm::split(op.names, ' ')) {
          bool isQualified = llvm::is_contained(
              {"prim", "prims", "quantized_decomposed", "torchao", "transformers"},
              name.split('.').first);
          [[maybe_unused]] bool isNew =
              byName.emplace((isQualified ? "" : "aten.") + name.str(), &op).second;
          assert(isNew && "an op has two rows");
        }
    return byName;
  }();
  return kByName;
}

Import withScalars(Import import) {
  return [import = std::move(import)](Call &call) {
    if (call.tensor(0).rank() > 0)
      return import(call);
    Call onVector = call.on(reshape(call.tensor(0), {1}));
    Results results = import(onVector);
    for (Value &result : results.values)
      result = reshape(result.tensor(), {});
    return results;
  };
}

} // namespace pliant::torch
