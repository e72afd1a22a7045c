//===- State.h - How the IR says what a session keeps ---------------------===//
// An argument that is state has the attribute `pliant.state`, and its function
// holds a reference to its memory. Where an argument or a result is a store, a
// further i64 one is its length, and `pliant.length_of` gives the store's number:
//
//   func @f(%past: tensor<?x?xf32> {pliant.state}, %n: i64 {pliant.length_of = 0})
//       -> (tensor<?x?xf32>, i64 {pliant.length_of = 0})
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/ir/Ops.h"
#include "runtime/abi/State.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#define GET_OP_CLASSES
#include "compiler/ir/Stores.h.inc"

namespace pliant {

inline constexpr llvm::StringLiteral kStateAttr = "pliant.state";
inline constexpr llvm::StringLiteral kLengthOfAttr = "pliant.length_of";

bool isStateArgument(mlir::Value value);
/// If the argument, or the result, of that `number` is a length: the number of its store.
std::optional<unsigned> storeMeasuredByArgument(mlir::func::FuncOp function, unsigned number);
std::optional<unsigned> storeMeasuredByResult(mlir::func::FuncOp function, unsigned number);

/// What the module's file will say of a public function.
abi::Ties tiesOf(mlir::func::FuncOp function);
void setTies(mlir::func::FuncOp function, const abi::Ties &ties);
/// Whether the function around `op` has any.
bool hasState(mlir::Operation *op);

/// A user's wish that an input be state, and that an output set it.
struct TieRequest {
  std::string input, output;
  /// Along which some function is known to append to it.
  int64_t axis = abi::kNone;
};
/// They hold for the functions that are added to `module` from now on.
void requestTies(mlir::ModuleOp module, llvm::ArrayRef<TieRequest> requests);
std::vector<TieRequest> requestedTies(mlir::ModuleOp module);

} // namespace pliant
