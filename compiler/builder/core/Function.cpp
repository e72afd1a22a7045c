//===- Function.cpp - Inputs and outputs ----------------------------------===//

#include "compiler/builder/core/Function.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Complex.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pliant {

static Block *addFunction(Program &program) {
  // The model's name for it is in the signature, and stays out of the symbols.
  auto builder = OpBuilder::atBlockEnd(program.module->getBody());
  std::string symbol = "function_" + std::to_string(program.signatures.size());
  return func::FuncOp::create(builder, builder.getUnknownLoc(), symbol,
                              builder.getFunctionType({}, {}))
      .addEntryBlock();
}

FunctionBuilder::FunctionBuilder(Program &program, const std::string &name,
                                 std::map<std::string, DimensionBounds> bounds)
    : builder(std::make_unique<Builder>(program, addFunction(program))), bounds(std::move(bounds)),
      stateBuilder(cast<func::FuncOp>(builder->ops.getInsertionBlock()->getParentOp()), name) {
  signature.name = name;
}

FunctionBuilder::~FunctionBuilder() {
  if (!builder)
    return;
  Operation *unfinished = builder->ops.getInsertionBlock()->getParentOp();
  builder.reset();
  unfinished->erase();
}

Tensor FunctionBuilder::addArgument(const std::string &name, DType dtype,
                                    std::vector<Dimension> &shape) {
  SmallVector<int64_t> declared;
  for (Dimension &dimension : shape) {
    auto bound = bounds.find(dimension.label);
    if (dimension.size == Dimension::kDynamic && bound != bounds.end() &&
        bound->second.lowest == bound->second.highest)
      dimension.size = bound->second.lowest;
    if (dimension.size < Dimension::kDynamic)
      invalid("input '{0}' has the negative size {1}", name, dimension.size);
    declared.push_back(dimension.size == Dimension::kDynamic ? ShapedType::kDynamic
                                                             : dimension.size);
  }
  Value argument = builder->ops.getInsertionBlock()->addArgument(
      RankedTensorType::get(declared, builder->storageType(dtype)), builder->location);

  Shape sizes;
  for (auto [axis, dimension] : llvm::enumerate(shape)) {
    if (dimension.size != Dimension::kDynamic) {
      sizes.push_back(dimension.size);
      continue;
    }
    Value value = builder->create<arith::IndexCastOp>(
        builder->ops.getI64Type(), builder->create<tensor::DimOp>(argument, axis));
    std::string description = llvm::formatv("dimension {0} of input '{1}'", axis, name);
    Range range{0, kLargestSize};
    if (auto bound = bounds.find(dimension.label); bound != bounds.end()) {
      range = {bound->second.lowest, std::min(bound->second.highest, kLargestSize)};
      Scalar size(value, DType::I64);
      check((size >= range.lowest) & (size <= range.highest),
            verbatim(description + " ('" + dimension.label + "')") +
                " is {0}, but the module was compiled for {1} to {2}",
            {size.size(), range.lowest, range.highest});
    }
    value = builder->create<ir::BindOp>(value.getType(), value, range.lowest, range.highest);
    std::string label =
        dimension.label.empty() ? llvm::formatv("{0}[{1}]", name, axis).str() : dimension.label;
    sizes.push_back(builder->sizes.declare(value, range, label));
    builder->descriptions[sizes.back().atom()] = description;
  }
  return {builder->create<ir::ReshapeOp>(builder->tensorType(sizes, dtype), argument,
                                         builder->valuesOf(sizes)),
          dtype};
}

Tensors FunctionBuilder::addInput(ValueSignature input) {
  Tensors tensors;
  auto add = [&](DType dtype, std::vector<Dimension> shape) {
    tensors.push_back(addArgument(input.name, dtype, shape));
    return shape;
  };
  if (input.isOptional)
    add(DType::Bool, {});
  if (input.isSequence) {
    add(input.dtype, {Dimension{}});
    add(DType::I64, {Dimension{}, input.hasAnyRank() ? Dimension{}
                                                     : Dimension{std::ssize(input.shape) + 1, ""}});
  } else if (isComplex(input.dtype)) {
    input.shape.push_back({2, ""});
    const Array parts = deinterleave(addArgument(input.name, partOf(input.dtype), input.shape));
    input.shape.pop_back();
    tensors.append(parts.parts());
  } else {
    input.shape = add(input.dtype, input.shape);
  }
  stateBuilder.addInput(input, builder->ops.getInsertionBlock()->getArguments().back(), tensors);
  signature.inputs.push_back(std::move(input));
  return tensors;
}

void FunctionBuilder::addOutput(ValueSignature output, ArrayRef<Tensor> tensors) {
  const Tensor &content = tensors[output.isOptional ? 1 : 0];
  output.dtype = content.dtype();
  if (!output.isSequence) {
    output.shape.clear();
    for (const Size &size : content.shape())
      output.shape.push_back(size.constant() ? Dimension{*size.constant(), ""}
                                             : Dimension{Dimension::kDynamic, size.str()});
  }
  for (const Tensor &tensor : tensors)
    results.push_back(tensor.value());
  stateBuilder.addOutput(output, tensors.back(), results.size() - 1);
  signature.outputs.push_back(std::move(output));
}

void FunctionBuilder::addComplexOutput(ValueSignature output, const Tensor &real,
                                       const Tensor &imaginary) {
  const Array z{real, imaginary};
  addOutput(std::move(output), interleave(z));
  signature.outputs.back().dtype = z.dtype();
  signature.outputs.back().shape.pop_back();
}

void FunctionBuilder::finish() {
  stateBuilder.finish(signature, results);
  auto function = cast<func::FuncOp>(builder->create<func::ReturnOp>(results)->getParentOp());
  function.setType(builder->ops.getFunctionType(function.front().getArgumentTypes(),
                                                ValueRange(results).getTypes()));
  stateBuilder.annotate();
  builder->program.signatures.push_back(std::move(signature));
  builder.reset();
}

Origin::Origin(const std::string &place) : previous(Builder::current().location) {
  Builder &builder = Builder::current();
  builder.location = NameLoc::get(builder.ops.getStringAttr(place));
}

Origin::~Origin() { Builder::current().location = previous; }

} // namespace pliant
