//===- FunctionOps.h - Kinds of op that every dialect has -----------------===//
#pragma once

#include "compiler/import/mlir/OpTable.h"

namespace pliant::text {

/// The value of an attribute. A number counts as a tensor of rank 0.
Array constantArray(const Node &node, llvm::StringRef name);
Number constantNumber(const Node &node, llvm::StringRef name);

/// Gives its attribute `value`. In a self-checking file, a tensor is hidden from the optimizer.
Op constantOp(const std::string &name);
/// Gives its operands, which are checked against the types of its results.
Op identityOp(const std::string &name);
/// Passes its operands to a region.
Op inlineOp(const std::string &name, const std::function<mlir::Region &(const Node &)> &regionOf);

/// The first region whose condition holds, or else the last.
struct Choice {
  llvm::SmallVector<std::pair<Scalar, mlir::Region *>> cases;
  /// Null to do nothing.
  mlir::Region *otherwise = nullptr;
};
Op choiceOp(const std::string &name, Choice (*choiceOf)(const Node &));

/// All operands, end to end along `axis`.
Array concatenateOperands(const Node &node, int64_t axis);

/// Checks `condition` if the op is reached.
void require(const Node &node, Scalar condition, const std::string &message,
             llvm::ArrayRef<Size> values = {});

} // namespace pliant::text
