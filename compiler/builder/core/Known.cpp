//===- Known.cpp - Constants, and tensors made of host scalars ------------===//

#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Rounding.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <cstring>

namespace pliant {

namespace arith = mlir::arith;

static Scalar fromBytes(const char *bytes, DType dtype) {
  int64_t bits = 0;
  std::memcpy(&bits, bytes, byteWidth(dtype));
  if (!isFloat(dtype) || byteWidth(dtype) == 1)
    return dtype == DType::Bool ? Scalar::integer(bits, dtype)
                                : bitcast(Scalar::integer(bits, containerOf(dtype)), dtype);
  Builder &builder = Builder::current();
  auto stored = mlir::cast<mlir::FloatType>(builder.storageType(dtype));
  llvm::APFloat value(stored.getFloatSemantics(), llvm::APInt(stored.getWidth(), bits));
  if (stored != builder.computeType(dtype))
    return Scalar::floating(value.convertToDouble(), dtype);
  return {builder.compute<arith::ConstantOp>(builder.ops.getFloatAttr(stored, value)), dtype};
}

/// The stored form of a constant.
static std::optional<std::string> toBytes(Scalar element) {
  llvm::APInt bits;
  llvm::APFloat number(0.0);
  if (mlir::matchPattern(element.value(), mlir::m_ConstantFloat(&number))) {
    auto stored = mlir::cast<mlir::FloatType>(Builder::current().storageType(element.dtype()));
    bool inexact = false;
    number.convert(stored.getFloatSemantics(), llvm::APFloat::rmNearestTiesToEven, &inexact);
    bits = number.bitcastToAPInt();
  } else if (!mlir::matchPattern(element.value(), mlir::m_ConstantInt(&bits))) {
    return std::nullopt;
  }
  uint64_t word = bits.getZExtValue();
  return std::string(reinterpret_cast<const char *>(&word), byteWidth(element.dtype()));
}

/// The value of every element, if one value from outside the formula is.
static mlir::Value splatOf(mlir::Value tensor) {
  auto generate = tensor.getDefiningOp<ir::GenerateOp>();
  if (!generate || !llvm::hasSingleElement(*generate.getBody()))
    return {};
  mlir::Value element =
      generate.getBody()->back().getOperand(mlir::cast<mlir::OpResult>(tensor).getResultNumber());
  return element.getParentBlock() == generate.getBody() ? mlir::Value() : element;
}

bool isKnown(mlir::Value tensor) {
  return mlir::isa_and_present<ir::WeightOp, mlir::tensor::FromElementsOp>(
             tensor.getDefiningOp()) ||
         splatOf(tensor);
}

std::optional<Scalar> knownElement(const Tensor &x, const Size &position) {
  if (mlir::Value splat = splatOf(x.value()))
    return asStored({splat, x.dtype()});
  Builder &builder = Builder::current();
  std::optional<int64_t> at = builder.resolve(position).constant();
  if (!at || !isKnown(x.value()))
    return std::nullopt;
  // Only a guarded read, or one in a loop of no trips, can be out of bounds.
  if (*at < 0 || *at >= mlir::cast<mlir::ShapedType>(x.value().getType()).getNumElements())
    return bitcast(
        Scalar::integer(0, x.dtype() == DType::Bool ? DType::Bool : containerOf(x.dtype())),
        x.dtype());
  if (auto weight = x.value().getDefiningOp<ir::WeightOp>()) {
    Bytes bytes = builder.program.weights[weight.getIdAttr().getInt()].read();
    return fromBytes(bytes.data.data() + *at * byteWidth(x.dtype()), x.dtype());
  }
  mlir::Value element = x.value().getDefiningOp()->getOperand(*at);
  if (mlir::Type type = builder.computeType(x.dtype()); type != element.getType())
    element = builder.compute<arith::ExtFOp>(type, element);
  return Scalar(element, x.dtype());
}

Tensor full(llvm::ArrayRef<Size> shape, Scalar value) {
  return generateKernel(shape, [&](const Index &) { return Scalars{value}; }).front();
}

Tensor zeros(llvm::ArrayRef<Size> shape, DType dtype) {
  return full(shape, Scalar::integer(0, dtype));
}

Tensor constant(DType dtype, llvm::ArrayRef<int64_t> shape, Weight data) {
  Builder &builder = Builder::current();
  Shape sizes(shape.begin(), shape.end());
  mlir::RankedTensorType type = builder.tensorType(sizes, dtype);
  uint64_t needed = type.getNumElements() * byteWidth(dtype);
  if (data.size() != needed)
    invalid("a constant {0}{1} needs {2} bytes, but has {3}", nameOf(dtype), str(sizes), needed,
            data.size());
  if (type.getNumElements() == 1)
    return full(sizes, fromBytes(data.read().data.data(), dtype));
  return {builder.compute<ir::WeightOp>(type, builder.program.weights.add(std::move(data))), dtype};
}

Tensor fromElements(llvm::ArrayRef<Scalar> elements, llvm::ArrayRef<Size> shape) {
  if (llvm::all_equal(valuesOf(elements)))
    return full(shape, elements.front());
  Builder &builder = Builder::current();
  DType dtype = elements.front().dtype();
  mlir::RankedTensorType type = builder.tensorType(shape, dtype);
  std::string bytes;
  for (Scalar element : elements)
    bytes += toBytes(element).value_or("");
  if (bytes.size() == elements.size() * byteWidth(dtype))
    return constant(dtype, type.getShape(), Bytes::owning(std::move(bytes)));

  llvm::SmallVector<mlir::Value> stored = valuesOf(elements);
  for (mlir::Value &value : stored)
    if (value.getType() != type.getElementType())
      value = builder.compute<arith::TruncFOp>(type.getElementType(), value);
  return {builder.create<mlir::tensor::FromElementsOp>(type, stored), dtype};
}

Tensor vectorOf(llvm::ArrayRef<Scalar> elements, DType dtype) {
  if (elements.empty())
    return zeros({0}, dtype);
  Scalars typed;
  for (Scalar element : elements)
    typed.push_back(requireDType(element, dtype));
  return fromElements(typed, {elements.size()});
}

Tensor vectorOf(llvm::ArrayRef<Size> sizes) {
  return vectorOf(Scalars(sizes.begin(), sizes.end()), DType::I64);
}

std::optional<Tensor> reshapeKnown(const Tensor &x, llvm::ArrayRef<Size> shape) {
  if (mlir::Value splat = splatOf(x.value()))
    return full(shape, {splat, x.dtype()});
  Builder &builder = Builder::current();
  mlir::RankedTensorType type = builder.tensorType(shape, x.dtype());
  if (!isKnown(x.value()) || !type.hasStaticShape())
    return std::nullopt;
  if (auto weight = x.value().getDefiningOp<ir::WeightOp>())
    return Tensor(builder.compute<ir::WeightOp>(type, weight.getIdAttr()), x.dtype());
  return Tensor(
      builder.create<mlir::tensor::FromElementsOp>(type, x.value().getDefiningOp()->getOperands()),
      x.dtype());
}

std::optional<llvm::SmallVector<Index>> allIndices(llvm::ArrayRef<Size> shape, int64_t limit) {
  llvm::SmallVector<Index> all(1);
  for (const Size &size : Builder::current().resolve(shape)) {
    std::optional<int64_t> extent = size.constant();
    if (!extent || *extent > limit || *extent * std::ssize(all) > limit)
      return std::nullopt;
    llvm::SmallVector<Index> longer;
    for (const Index &prefix : all)
      for (int64_t i = 0; i < *extent; ++i)
        longer.emplace_back(prefix).push_back(i);
    all = std::move(longer);
  }
  return all;
}

//===----------------------------------------------------------------------===//
// Reading them back
//===----------------------------------------------------------------------===//

Scalars Tensor::elements() const {
  std::optional<llvm::SmallVector<Index>> indices = allIndices(shape(), kMostFollowed);
  if (!indices)
    unsupported("the length of this operand must be at most {0} and known at compile time, but it "
                "is {1}",
                kMostFollowed, str());
  return llvm::map_to_vector<4>(*indices, [&](const Index &i) { return at(i); });
}

Sizes Tensor::sizes() const {
  return llvm::map_to_vector<4>(elements(),
                                [](Scalar element) { return requireNoOverflow(element.size()); });
}

} // namespace pliant
