//===- OuterTypes.cpp - The types of inputs and results -------------------===//

#include "compiler/export/linalg/OuterTypes.h"
#include "compiler/export/linalg/Tensors.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace pliant::exported {

RankedTensorType outerTypeOf(Type inner, DType dtype) {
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

Value convertInput(ImplicitLocOpBuilder &ops, Value input, Type inner, DType dtype) {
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

Value convertOutput(Writer &writer, Value result, Type outer, DType dtype) {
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

} // namespace pliant::exported
