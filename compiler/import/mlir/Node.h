//===- Node.h - One op of the source, as its import sees it ---------------===//
// Nothing has verified the ops whose syntax we read ourselves, so whatever is
// missing or of the wrong kind is an error here.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Complex.h"
#include "compiler/import/mlir/Walker.h"

namespace pliant::text {

class Node {
public:
  Node(mlir::Operation *op, Walker &walker) : op(op), walker(walker) {}

  int64_t operandCount() const { return op->getNumOperands(); }
  mlir::Value operand(int64_t i) const;
  /// `count` of them, or else all the rest.
  mlir::ValueRange operands(int64_t first = 0, std::optional<int64_t> count = {}) const;

  Array array(int64_t i) const { return walker.arrayOf(operand(i)); }
  /// One that must be real.
  Tensor tensor(int64_t i) const;
  /// An operand of one element.
  Number number(int64_t i) const { return walker.numberOf(operand(i)); }
  Scalar scalar(int64_t i) const;
  Size size(int64_t i) const;
  /// The elements of an integer tensor, such as a shape.
  Sizes sizes(int64_t i) const;
  /// One for each of several operands.
  Sizes sizes(mlir::ValueRange values) const;
  Sizes sizes(llvm::ArrayRef<mlir::OpFoldResult> mixed) const;

  mlir::Type resultType(int64_t i = 0) const;
  DType resultDType(int64_t i = 0) const;
  /// The declared shape, with `dynamic` in place of its question marks.
  Shape resultShape(int64_t i = 0, llvm::ArrayRef<Size> dynamic = {}) const;

  /// It has one block.
  mlir::Region &region(int64_t i = 0) const;
  /// The body of the function that an attribute names.
  mlir::Region &callee(llvm::StringRef name) const;

  // A name is also looked for inside dictionaries, such as `dimension_numbers`.
  mlir::Attribute find(llvm::StringRef name) const;
  mlir::Attribute attribute(llvm::StringRef name) const;
  int64_t integer(llvm::StringRef name, std::optional<int64_t> otherwise = {}) const;
  /// Nested lists are flattened. Empty if there is no such attribute.
  Axes integers(llvm::StringRef name) const;
  bool flag(llvm::StringRef name) const { return integer(name, 0) != 0; }
  double real(llvm::StringRef name, std::optional<double> otherwise = {}) const;
  /// A string, or the case of an enumeration.
  llvm::StringRef word(llvm::StringRef name, const char *otherwise = nullptr) const;

  mlir::Operation *op;
  Walker &walker;
};

} // namespace pliant::text
