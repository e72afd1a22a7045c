//===- State.h - The inputs and outputs that a session keeps --------------===//
// An input that is state starts as a view of its argument. The first op that
// lengthens it makes that argument a store along the op's axis, as in Growth.h:
//
//   present = concat(past, new, axis 2)    =>    store[b,h,length+t,d] = new[b,h,t,d]
//
// If the tied output is a prefix of a store too, both cross the function's edge
// as stores. Any other output replaces the state.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/FirstSizes.h"
#include "compiler/builder/core/Growth.h"
#include "compiler/builder/core/SharedConstant.h"
#include "compiler/ir/State.h"
#include "runtime/abi/Signature.h"

namespace pliant {

/// Whether `x` is an input that is state, or what appends and updates have made of one.
bool isState(const Tensor &x);
/// Whether it can also grow in place along `axis`. The first axis that is asked for is the one.
bool growsAsState(const Tensor &x, int64_t axis);

/// The part of a `FunctionBuilder` that deals with state. It is told of every input and output.
class StateBuilder {
public:
  /// An input's tie, as the model states it. What the user requests comes first.
  struct Offer {
    std::string input, output;
    bool isDonated = false;
  };

  StateBuilder(mlir::func::FuncOp function, const std::string &name);

  /// Ahead of that input.
  void offer(Offer offer);
  /// Gives an input that is state another first value than zeros.
  void startFrom(const std::string &input, const SharedConstant &value) {
    firstValues.try_emplace(input, value);
  }
  /// `tensors` stand for the input, and may be replaced. `argument` is the last of its arguments.
  void addInput(const ValueSignature &, mlir::BlockArgument argument, Tensors &tensors);
  /// `result` is the number of its last result.
  void addOutput(const ValueSignature &, const Tensor &last, size_t result);
  /// Lets the stores cross, which adds to the function's arguments and to `results`.
  void finish(const FunctionSignature &, llvm::SmallVectorImpl<mlir::Value> &results);
  /// Once the function has its type.
  void annotate();

private:
  struct Input {
    std::optional<Store> store() const { return view.exists() ? storeOf(view) : std::nullopt; }

    mlir::BlockArgument argument;
    /// As it was declared: each dynamic size is a symbol of its own.
    Shape shape;
    /// What the model sees of state.
    Tensor view;
  };
  struct Output {
    Tensor tensor;
    size_t result;
  };

  std::optional<size_t> outputOf(const std::string &state) const;
  void requireFitting(const ValueSignature &input, const ValueSignature &output, const Tensor &);
  /// Fills in the first sizes that are plain, and returns the others.
  std::vector<OpenSize> openSizes(const FunctionSignature &);
  void takeAsStore(const Input &, int64_t axis);

  mlir::func::FuncOp function;
  std::vector<Offer> offers;
  llvm::StringMap<SharedConstant> firstValues;
  abi::Ties ties;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// Along which the module's other functions keep each state as a store.
  llvm::StringMap<int64_t> knownAxes;
  /// For each length, in order: the number of its store.
  llvm::SmallVector<int64_t> measuredArguments, measuredResults;
};

} // namespace pliant
