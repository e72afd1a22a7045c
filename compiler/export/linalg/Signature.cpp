//===- Signature.cpp - A function, with the model's inputs and results ----===//

#include "compiler/export/linalg/Signature.h"
#include "compiler/export/linalg/OuterTypes.h"
#include "compiler/export/linalg/Tensors.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pliant::exported {

namespace {

/// One tensor of those that an input or an output consists of.
struct Port {
  std::string name;
  DType dtype;
  /// Of a plain tensor: what the model calls its sizes.
  std::vector<Dimension> shape;
};

} // namespace

static std::vector<Port> portsOf(ArrayRef<ValueSignature> values, StringRef noun) {
  std::vector<Port> ports;
  for (const ValueSignature &value : values) {
    if (value.hasAnyRank())
      unsupported("{0} '{1}' is a sequence of mixed ranks, or of undeclared ones, which linalg "
                  "cannot express",
                  noun, value.name);
    if (value.isOptional)
      ports.push_back({value.name + ".present", DType::Bool});
    ports.push_back(
        {value.name, value.dtype, value.isSequence ? std::vector<Dimension>() : value.shape});
    if (value.isSequence)
      ports.push_back({value.name + ".items", DType::I64});
  }
  return ports;
}

/// Each is a `pliant.bind` of a cast of a `tensor.dim`. It goes by its label, unless others share
/// that.
static void nameDimensions(Writer &writer, func::FuncOp function, ArrayRef<Port> inputs) {
  llvm::StringMap<int> uses;
  for (const Port &port : inputs)
    for (const Dimension &dimension : port.shape)
      ++uses[dimension.label];
  for (auto size : function.getOps<ir::BindOp>()) {
    auto widened = size.getValue().getDefiningOp<arith::IndexCastOp>();
    auto dim = widened ? widened.getIn().getDefiningOp<tensor::DimOp>() : nullptr;
    if (!dim)
      continue;
    const Port &port = inputs[cast<BlockArgument>(dim.getSource()).getArgNumber()];
    const size_t axis = *dim.getConstantIndex();
    const std::string label = axis < port.shape.size() ? port.shape[axis].label : "";
    const bool isTelling = !label.empty() && uses.lookup(label) == 1;
    writer.name(size, isTelling ? label : llvm::formatv("{0}[{1}]", port.name, axis).str());
  }
}

ir::NonceOp firstFreshNonceOf(func::FuncOp function) {
  ir::NonceOp first;
  function.walk([&](ir::NonceOp nonce) { first = first || nonce.getRepeatable() ? first : nonce; });
  return first;
}

/// Gives each nonce the value before its first visit. Those that are to differ from call to call
/// start far apart, wherever `seed` puts them. That is null if there are none.
static void startNonces(Writer &writer, func::FuncOp function, Value seed) {
  constexpr int64_t kOddSpreader = 0x2545f4914f6cdd1d;
  ImplicitLocOpBuilder &ops = writer.ops;
  Value start = seed ? tensor::ExtractOp::create(ops, seed, ValueRange()) : Value();
  function.walk([&](ir::NonceOp nonce) {
    if (nonce.getRepeatable())
      return writer.bind(nonce, writer.valueOf(-1));
    start = arith::AddIOp::create(ops, start, writer.valueOf(1));
    start = arith::MulIOp::create(ops, start, constantI64(ops, ops.getLoc(), kOddSpreader));
    writer.bind(nonce, start);
  });
}

void writeFunction(func::FuncOp function, const FunctionSignature &signature, Blobs &blobs,
                   ModuleOp module) {
  // Upstream's own attribute for the names of inputs and results.
  constexpr StringLiteral kName = "ml_program.identifier";
  const std::vector<Port> inputs = portsOf(signature.inputs, "input");
  const std::vector<Port> outputs = portsOf(signature.outputs, "output");
  auto outerTypesOf = [](TypeRange inner, ArrayRef<Port> ports) {
    SmallVector<Type> types;
    for (auto [type, port] : llvm::zip_equal(inner, ports))
      types.push_back(outerTypeOf(type, port.dtype));
    return types;
  };

  Writer writer(module.getLoc(), blobs);
  ImplicitLocOpBuilder &ops = writer.ops;
  ops.setInsertionPointToEnd(module.getBody());
  SmallVector<Type> argumentTypes = outerTypesOf(function.getArgumentTypes(), inputs);
  const bool takesSeed = static_cast<bool>(firstFreshNonceOf(function));
  if (takesSeed)
    argumentTypes.push_back(typeOf({}, ops.getI64Type()));
  auto written = func::FuncOp::create(
      ops, signature.name,
      ops.getFunctionType(argumentTypes, outerTypesOf(function.getResultTypes(), outputs)));
  if (takesSeed)
    written.setArgAttr(inputs.size(), kName, ops.getStringAttr("seed"));
  ops.setInsertionPointToEnd(written.addEntryBlock());
  for (auto [number, port, inner] : llvm::enumerate(inputs, function.getArguments())) {
    written.setArgAttr(number, kName, ops.getStringAttr(port.name));
    writer.bind(inner, convertInput(ops, written.getArgument(number), inner.getType(), port.dtype));
  }
  nameDimensions(writer, function, inputs);
  startNonces(writer, function, takesSeed ? written.getArguments().back() : Value());
  for (Operation &op : function.front().without_terminator())
    writer.write(&op);

  Values results;
  for (auto [number, port, inner, type] :
       llvm::enumerate(outputs, function.front().back().getOperands(), written.getResultTypes())) {
    written.setResultAttr(number, kName, ops.getStringAttr(port.name));
    results.push_back(castTo(writer, convertOutput(writer, inner, type, port.dtype), type));
  }
  func::ReturnOp::create(ops, results);
}

} // namespace pliant::exported
