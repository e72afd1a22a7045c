//===- SizeAnalysis.h - Between i64 values and symbolic sizes -------------===//
// The IR is the only record of what sizes are: this reads the algebra off the
// arithmetic, and writes it back. It remembers the values that it has seen, so
// it must not outlive any of them.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/sizes/Size.h"

#include "mlir/IR/Builders.h"

namespace pliant {

class SizeAnalysis {
public:
  /// Whatever is not size arithmetic becomes a symbol.
  Size of(mlir::Value value);
  Sizes of(mlir::ValueRange values);
  Sizes shapeOf(mlir::Value tensor);
  /// The position in `tensor`'s memory of the element at `index`.
  Size addressOf(mlir::Value tensor, mlir::ValueRange index);

  /// Whether `value` is size arithmetic, and so a function of other symbols.
  bool seesThrough(mlir::Value value);

  /// Makes `value` a symbol with more than its defining op tells.
  Size declare(mlir::Value value, Range range, std::string name);
  /// The same for a loop's index.
  Size declareIndex(mlir::Value value, const Size &extent);
  /// Saves reading `size` back from `value`, which was computed from it.
  void remember(mlir::Value value, const Size &size) { known.try_emplace(value, size); }

  static mlir::Value valueOf(const Atom &symbol) {
    return mlir::Value::getFromOpaquePointer(symbol.handle);
  }

private:
  Size analyze(mlir::Value value);

  AtomTable atoms;
  /// Of the values that are being analyzed.
  int depth = 0;
  llvm::DenseMap<mlir::Value, Size> known;
};

/// Writes the arithmetic for sizes.
struct SizeWriter {
  mlir::OpBuilder &builder;
  mlir::Location location;
  /// What to use for the value that a symbol stands for.
  llvm::function_ref<mlir::Value(mlir::Value)> lookup;
  /// Gets each new op, and returns the value to use for it.
  llvm::function_ref<mlir::Value(mlir::Operation *)> adopt;

  mlir::Value write(const Size &size) const;

private:
  mlir::Value write(const Atom &atom) const;
  template <typename Op, typename... Args>
  mlir::Value create(Args &&...args) const;
};

} // namespace pliant
