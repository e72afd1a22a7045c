//===- Function.h - Where an importer starts ------------------------------===//
#pragma once

#include "compiler/builder/core/DimensionBounds.h"
#include "compiler/builder/core/State.h"
#include "compiler/ir/Program.h"

#include <map>

namespace pliant {

class Builder;

/// Adds one function to a program. While it lives, the builder's operations on this thread go into
/// that function:
///
///   FunctionBuilder function(program, "main", options.dimensions);
///   Tensor x = function.addInput({"x", DType::F32, {{.label = "n"}}}).front();
///   function.addOutput({"y"}, {exp(x)});
///   function.finish();
class FunctionBuilder {
public:
  FunctionBuilder(Program &program, const std::string &name,
                  std::map<std::string, DimensionBounds> bounds = {});
  /// A function that was not finished leaves the program.
  ~FunctionBuilder();

  /// For what the model itself says of state.
  StateBuilder &state() { return stateBuilder; }
  /// Returns the tensors that stand for the input, as Signature.h lays them out: most often one.
  /// Each dynamic dimension is a new symbol, whatever its label, unless the bounds pin it.
  /// A complex tensor is two: its real and its imaginary part.
  Tensors addInput(ValueSignature signature);
  /// The dtype and shape in `signature` are filled in from `tensors`, except a sequence's shape.
  void addOutput(ValueSignature signature, llvm::ArrayRef<Tensor> tensors);
  void addComplexOutput(ValueSignature signature, const Tensor &real, const Tensor &imaginary);
  void finish();

private:
  Tensor addArgument(const std::string &name, DType dtype, std::vector<Dimension> &shape);

  std::unique_ptr<Builder> builder;
  std::map<std::string, DimensionBounds> bounds;
  FunctionSignature signature;
  StateBuilder stateBuilder;
  llvm::SmallVector<mlir::Value> results;
};

/// While it lives, new operations are attributed to `place`, such as "node 'conv1' (Conv)", and
/// run-time errors start with it. Compile-time errors get theirs from `CompileError::at`.
class Origin {
public:
  explicit Origin(const std::string &place);
  ~Origin();
  Origin(const Origin &) = delete;
  Origin &operator=(const Origin &) = delete;

private:
  mlir::Location previous;
};

} // namespace pliant
