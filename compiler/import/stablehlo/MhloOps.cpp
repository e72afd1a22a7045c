//===- MhloOps.cpp - MHLO, the dialect that StableHLO was forked from -----===//
// Nearly every op has a twin in StableHLO or CHLO, whose row serves it. `Node`
// reads the attributes of all ages alike: a list may be a `dense` tensor, an
// enumeration a string, and dimension numbers a dictionary.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Operands.h"
#include "compiler/import/mlir/FunctionOps.h"

#include "llvm/ADT/StringMap.h"

namespace pliant::text::hlo {

std::string rowNameForMhlo(llvm::StringRef name) {
  static const llvm::StringMap<std::string> kRenamed = {
      {"acos", "chlo.acos"},
      {"acosh", "chlo.acosh"},
      {"asin", "chlo.asin"},
      {"asinh", "chlo.asinh"},
      {"atanh", "chlo.atanh"},
      {"cosh", "chlo.cosh"},
      {"dynamic-slice", "stablehlo.dynamic_slice"},
      {"dynamic-update-slice", "stablehlo.dynamic_update_slice"},
      {"erf", "chlo.erf"},
      {"mulhi", "chlo.mulhi"},
      {"sinh", "chlo.sinh"},
      {"topk", "chlo.top_k"},
  };
  llvm::StringRef own = name;
  if (!own.consume_front("mhlo."))
    return name.str();
  const std::string twin = kRenamed.contains(own) ? kRenamed.at(own) : "stablehlo." + own.str();
  return findOp(twin) ? twin : name.str();
}

/// Works out the size of -1 in a shape, from the number of elements.
static Results computeReshapeShape(const Node &node) {
  const Size count = node.size(0);
  Sizes shape = node.sizes(1);
  Size known = 1;
  for (const Size &size : shape)
    known = known * selectSize(equal(size, -1), 1, size);
  for (Size &size : shape)
    size = selectSize(equal(size, -1), floorDiv(count, max(known, 1)), size);
  return cast(vectorOf(shape), node.resultDType());
}

/// The reshape that this guards makes the same check.
static Elements reshapable(const Node &) { return {}; }

Ops mhloOps() {
  return {
      // Its second operand is a token, which has no parts.
      identityOp("mhlo.add_dependency"),
      {"mhlo.compute_reshape_shape", computeReshapeShape},
      identityOp("mhlo.copy"),
      {"mhlo.cstr_reshapable", {}, reshapable},
      inlineOp("mhlo.fusion", [](const Node &node) -> auto & { return node.region(); }),
  };
}

} // namespace pliant::text::hlo
