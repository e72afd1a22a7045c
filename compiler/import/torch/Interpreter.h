//===- Interpreter.h - Walk a function of the Torch dialect ---------------===//
// Each op is run on values that stand for the real ones, so ranks and dtypes
// are inferred whatever the types say. Where a rank, or whether a value is None,
// depends on the data, the walk forks as the ONNX importer's does:
//
//   y = If(c, x[0], x); z = f(y)   =>   z = If(c, f(x[0]), f(x))
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/mlir/Source.h"
#include "compiler/import/torch/Dialect.h"
#include "compiler/import/torch/Memory.h"
#include "compiler/import/torch/OpTable.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace pliant::torch {

class Interpreter {
public:
  using Variables = llvm::DenseMap<mlir::Value, Value>;

  explicit Interpreter(const text::Source &source);

  /// Nothing if `op` can be imported, and else its name.
  static std::optional<std::string> unsupportedName(mlir::Operation *op);

  /// `symbols` has the values of `torch.symbolic_int`. The results hold no references.
  Values importEntry(mlir::FunctionOpInterface function, const Values &arguments,
                     const Variables &symbols);

private:
  /// An op, with its operands looked up.
  struct Use {
    mlir::Operation *op;
    Values operands;
    Decisions &decisions;
  };
  using Handler = Values (Interpreter::*)(const Use &);

  /// Null for an op of the ATen table.
  static Handler handlerOf(llvm::StringRef name);

  /// Returns the terminator's operands. `outer` is null if the block has a region of the result to
  /// itself, and otherwise belongs to the op in whose place it stands.
  Values importRegion(mlir::Region &region, ValuesRef arguments, Decisions *outer);
  Values importForking(mlir::Block::iterator next, Decisions decisions);
  void importOp(mlir::Operation *op, Decisions &decisions);
  Values operandsOf(mlir::Operation *op) const;
  /// Gives `value` a cell if the program might write to it.
  Value held(const Value &value, mlir::Type type, const Memory::Storages &shared = {});
  /// Reads the lists among `operands`, and leaves references to tensors as they are if it can.
  Values openLists(ValuesRef operands) const;
  /// Both give an op of the table its effect on memory: the first if it works in place.
  Value writeBack(const Use &use, const Op &row, Value content);
  Values holdAll(const Use &use, const Op &row, const Call &call, Values results);
  Scalar truthOf(const Value &value) const;

  Values tableOp(const Use &use);
  Values constantOp(const Use &use);
  Values literal(const Use &use);
  Values externalWeight(const Use &use);
  Values identity(const Use &use);
  Values ignored(const Use &use);
  Values uncheckedCast(const Use &use);
  Values copy(const Use &use);
  Values overwrite(const Use &use);
  Values symbol(const Use &use);
  Values assertion(const Use &use);
  Values callFunction(const Use &use);
  Values conditional(const Use &use);
  Values loop(const Use &use);
  /// In OnnxOperators.cpp.
  Values onnxOperator(const Use &use);

  const text::Source &source;
  /// Whether the file writes to anything. If not, there are no references.
  bool hasWrites = false;
  Memory memory;
  Variables variables;
  int depth = 0, forks = 0, unrolledTrips = 0;
};

/// "aten.add.Tensor", "onnx.Add" or "func.call", also for a `torch.operator`.
llvm::StringRef operatorName(mlir::Operation *op);

/// An error if it is missing or of another kind.
template <typename Attribute>
Attribute requireAttribute(mlir::Operation *op, llvm::StringRef name) {
  auto attribute = mlir::dyn_cast_if_present<Attribute>(attributeOf(op, name));
  if (!attribute)
    invalid("attribute '{0}' is missing or has the wrong type", name);
  return attribute;
}

} // namespace pliant::torch
