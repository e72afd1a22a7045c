//===- Writer.h - From the core IR's ops to upstream's --------------------===//
// The core IR is only read, so its sizes can be analyzed all along, and the
// upstream ops go into a module of their own.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/export/linalg/Blobs.h"
#include "compiler/ir/Ops.h"
#include "compiler/ir/SizeAnalysis.h"
#include "compiler/sizes/Equations.h"

#include "mlir/IR/IRMapping.h"

namespace pliant::exported {

using Values = llvm::SmallVector<mlir::Value>;

/// A tensor that has been written, and its sizes.
struct Shaped {
  mlir::Value value;
  Sizes shape;
};

/// Writes one function.
class Writer {
public:
  Writer(mlir::Location location, Blobs &blobs)
      : ops(location, location.getContext()), blobs(blobs) {}

  /// What an i64 of the core IR is, given all that has been asserted up to here.
  Size sizeOf(mlir::Value value);
  Sizes sizesOf(mlir::ValueRange values);
  Sizes shapeOf(mlir::Value tensor);
  Sizes resolve(llvm::ArrayRef<Size> all) const;
  bool areEqual(const Size &a, const Size &b) const;
  bool isAsserted(mlir::Value condition) const;
  /// Gives an input's dimension the name that messages use for it.
  void name(ir::BindOp dimension, const std::string &label);

  /// What has been written for a value of the core IR. For an update's buffer, that is the tensor
  /// as the last write has left it.
  mlir::Value operator[](mlir::Value value) const { return mapping.lookup(value); }
  Values operator[](mlir::ValueRange values) const;
  Shaped tensorOf(mlir::Value tensor);
  void bind(mlir::Value value, mlir::Value written) { mapping.map(value, written); }
  void bind(mlir::ValueRange values, mlir::ValueRange written) { mapping.map(values, written); }

  void write(mlir::Operation *op);
  /// Writes all but the terminator, and returns its operands.
  Values write(mlir::Block &block, mlir::ValueRange arguments);
  /// Writes the arithmetic for `size`, in i64.
  mlir::Value valueOf(const Size &size);
  /// As values of the type `index`, or as constants.
  llvm::SmallVector<mlir::OpFoldResult> asIndices(llvm::ArrayRef<Size> sizes);
  Values asIndices(mlir::ValueRange values);
  /// Between the type in which an element is stored and that in which it is computed.
  mlir::Value convert(mlir::Value element, mlir::Type type);

  /// What is asserted while this lives is forgotten afterwards.
  class Scope {
  public:
    explicit Scope(Writer &writer) : writer(writer) { writer.scopes.emplace_back(); }
    ~Scope() { writer.scopes.pop_back(); }
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;

  private:
    Writer &writer;
  };

  mlir::ImplicitLocOpBuilder ops;
  /// For the result of a reshape, the tensor that a further one may start from.
  llvm::DenseMap<mlir::Value, Shaped> unshaped;

private:
  struct Facts {
    llvm::DenseSet<mlir::Value> conditions;
    llvm::DenseMap<const Atom *, Size> solutions;
    /// Sizes that are 0, and that could not be solved for any atom.
    Sizes zeros;
  };

  std::string messageOf(ir::CheckOp check);
  void writeCheck(ir::CheckOp check);
  mlir::Value writeLoad(ir::LoadOp load);
  mlir::Value writeSizeFunction(mlir::Operation *op, mlir::ValueRange operands);

  Blobs &blobs;
  SizeAnalysis sizes;
  mlir::IRMapping mapping;
  llvm::DenseSet<const Atom *> named;
  std::vector<Facts> scopes{1};
};

} // namespace pliant::exported
