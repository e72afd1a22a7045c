//===- Signature.cpp - A function, with the model's inputs and results ----===//
// The core IR has a byte for each narrow number, and an axis for the two parts
// of a complex one. At the function's edge they get upstream's types. Unsigned
// integers stay signless, since arith takes no others.
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/Signature.h"
#include "compiler/export/linalg/Tensors.h"
#include "compiler/support/Error.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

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

/// The type at the function's edge, for a tensor that the core IR has as `inner`.
static RankedTensorType outerTypeOf(Type inner, DType dtype) {
  auto type = cast<RankedTensorType>(inner);
  if (isComplex(dtype))
    return type.clone(type.getShape().drop_back(), ComplexType::get(type.getElementType()));
  if (!isNarrow(dtype))
    return type;
  return type.clone(isFloat(dtype) ? parseType(nameOf(dtype), type.getContext())
                                   : IntegerType::get(type.getContext(), bitWidth(dtype)));
}

/// A tensor of that `type`, whose leading axes are those of `inputs`, with `element` of theirs.
static Value mapElements(ImplicitLocOpBuilder &ops, ValueRange inputs, RankedTensorType type,
                         llvm::function_ref<Value(ValueRange)> element) {
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(ops, ops.getLoc(), inputs.front());
  const AffineMap all = ops.getMultiDimIdentityMap(type.getRank());
  SmallVector<AffineMap> maps(inputs.size(), all.getSliceMap(0, sizes.size()));
  maps.push_back(all);
  for (const int64_t size : type.getShape().drop_front(sizes.size()))
    sizes.push_back(ops.getIndexAttr(size));
  const Value room = tensor::EmptyOp::create(ops, sizes, type.getElementType());
  auto body = [&](OpBuilder &inside, Location, ValueRange arguments) {
    const OpBuilder::InsertionGuard restored(ops);
    ops.setInsertionPointToEnd(inside.getInsertionBlock());
    linalg::YieldOp::create(ops, element(arguments));
  };
  const SmallVector kinds(type.getRank(), utils::IteratorType::parallel);
  return linalg::GenericOp::create(ops, room.getType(), inputs, room, maps, kinds, body)
      .getResult(0);
}

static Value convertInput(ImplicitLocOpBuilder &ops, Value input, Type inner, DType dtype) {
  if (input.getType() == inner)
    return input;
  return mapElements(ops, input, cast<RankedTensorType>(inner), [&](ValueRange x) -> Value {
    if (isComplex(dtype)) {
      const Value part = linalg::IndexOp::create(ops, rankOf(input));
      const Value isReal = arith::CmpIOp::create(ops, arith::CmpIPredicate::eq, part,
                                                 arith::ConstantIndexOp::create(ops, 0));
      const Value real = complex::ReOp::create(ops, x[0]);
      return arith::SelectOp::create(ops, isReal, real, complex::ImOp::create(ops, x[0]));
    }
    const Value bits =
        ops.createOrFold<arith::BitcastOp>(ops.getIntegerType(bitWidth(dtype)), x[0]);
    return bitWidth(dtype) == 8 ? bits : arith::ExtUIOp::create(ops, ops.getI8Type(), bits);
  });
}

/// Whether bufferization may leave `tensor` in a slice of some other tensor's memory.
static bool mayBeSlice(Value tensor) {
  SetVector<Value> aliases;
  aliases.insert(tensor);
  auto addLikeIt = [&](ValueRange values) {
    for (const Value value : values)
      if (isa<TensorType>(value.getType()) && elementTypeOf(value) == elementTypeOf(tensor))
        aliases.insert(value);
  };
  for (size_t i = 0; i < aliases.size(); ++i) {
    Value alias = aliases[i];
    const auto result = dyn_cast<OpResult>(alias);
    Operation *op = result ? result.getOwner() : alias.getParentBlock()->getParentOp();
    if (isa<tensor::ExtractSliceOp>(op))
      return true;
    if (isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
      aliases.insert(op->getOperand(0));
    if (auto filled = dyn_cast<DestinationStyleOpInterface>(op))
      aliases.insert(filled.getTiedOpOperand(result)->get());
    if (isa<RegionBranchOpInterface>(op)) {
      addLikeIt(op->getOperands());
      for (Region &region : op->getRegions())
        addLikeIt(region.front().back().getOperands());
    }
  }
  return false;
}

/// A result is dense. Upstream's bufferization would take a slice that starts at 0 for dense,
/// whatever its strides, so that gets a copy.
static Value dense(Writer &writer, const Shaped &x) {
  if (!mayBeSlice(x.value))
    return x.value;
  const Value room = empty(writer, x.shape, elementTypeOf(x.value)).value;
  return linalg::CopyOp::create(writer.ops, x.value, room).getResult(0);
}

static Value convertOutput(Writer &writer, Value result, Type outer, DType dtype) {
  ImplicitLocOpBuilder &ops = writer.ops;
  const auto type = cast<RankedTensorType>(outer);
  const Shaped x = writer.tensorOf(result);
  if (isNarrow(dtype))
    return mapElements(ops, x.value, type, [&](ValueRange byte) {
      const Value bits =
          bitWidth(dtype) == 8
              ? byte[0]
              : arith::TruncIOp::create(ops, ops.getIntegerType(bitWidth(dtype)), byte[0]);
      return ops.createOrFold<arith::BitcastOp>(type.getElementType(), bits);
    });
  if (!isComplex(dtype))
    return dense(writer, x);
  Values parts;
  Box box{Sizes(x.shape.size(), 0), x.shape, Sizes(x.shape.size(), 1)};
  box.lengths.back() = 1;
  for (const int part : {0, 1}) {
    box.starts.back() = part;
    parts.push_back(reshape(writer, slice(writer, x, box), ArrayRef(x.shape).drop_back()).value);
  }
  return mapElements(ops, parts, type, [&](ValueRange z) -> Value {
    return complex::CreateOp::create(ops, type.getElementType(), z[0], z[1]);
  });
}

/// Each is a `pliant.bind` of a cast of a `tensor.dim`.
static void nameDimensions(Writer &writer, func::FuncOp function, ArrayRef<Port> inputs) {
  for (auto size : function.getOps<ir::BindOp>()) {
    auto widened = size.getValue().getDefiningOp<arith::IndexCastOp>();
    auto dim = widened ? widened.getIn().getDefiningOp<tensor::DimOp>() : nullptr;
    if (!dim)
      continue;
    const Port &port = inputs[cast<BlockArgument>(dim.getSource()).getArgNumber()];
    const size_t axis = *dim.getConstantIndex();
    const bool hasLabel = axis < port.shape.size() && !port.shape[axis].label.empty();
    writer.name(size, hasLabel ? port.shape[axis].label
                               : llvm::formatv("{0}[{1}]", port.name, axis).str());
  }
}

ir::NonceOp firstFreshNonceOf(func::FuncOp function) {
  ir::NonceOp first;
  function.walk([&](ir::NonceOp nonce) { first = first || nonce.getRepeatable() ? first : nonce; });
  return first;
}

/// Gives each nonce the value before its first visit. Those that are to differ from call to call
/// start far apart, wherever the last argument puts them.
static void startNonces(Writer &writer, func::FuncOp function, func::FuncOp written) {
  constexpr int64_t kOddSpreader = 0x2545f4914f6cdd1d;
  ImplicitLocOpBuilder &ops = writer.ops;
  Value start;
  if (firstFreshNonceOf(function))
    start = tensor::ExtractOp::create(ops, written.getArguments().back(), ValueRange());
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
  if (firstFreshNonceOf(function))
    argumentTypes.push_back(typeOf({}, ops.getI64Type()));
  auto written = func::FuncOp::create(
      ops, signature.name,
      ops.getFunctionType(argumentTypes, outerTypesOf(function.getResultTypes(), outputs)));
  if (firstFreshNonceOf(function))
    written.setArgAttr(inputs.size(), kName, ops.getStringAttr("seed"));
  ops.setInsertionPointToEnd(written.addEntryBlock());
  for (auto [number, port, inner] : llvm::enumerate(inputs, function.getArguments())) {
    written.setArgAttr(number, kName, ops.getStringAttr(port.name));
    writer.bind(inner, convertInput(ops, written.getArgument(number), inner.getType(), port.dtype));
  }
  nameDimensions(writer, function, inputs);
  startNonces(writer, function, written);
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
