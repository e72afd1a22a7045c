//===- Types.cpp - What a value of the source consists of -----------------===//

#include "compiler/import/mlir/Types.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/mlir/Queries.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Shape/IR/Shape.h"
#include "mlir/IR/TypeUtilities.h"

namespace pliant::text {

llvm::SmallVector<mlir::Type> leavesOf(mlir::TypeRange types) {
  llvm::SmallVector<mlir::Type> leaves;
  for (const mlir::Type type : types) {
    if (auto tuple = mlir::dyn_cast<mlir::TupleType>(type))
      leaves.append(leavesOf(tuple.getTypes()));
    else if (!mlir::isa<mlir::NoneType, mlir::shape::WitnessType>(type))
      leaves.push_back(type);
  }
  return leaves;
}

/// The dtype of the codes, if `element` is a quantized type that StableHLO has.
static std::optional<DType> storageOf(mlir::Type element) {
  using namespace mlir::quant;
  if (!mlir::isa<UniformQuantizedType, UniformQuantizedPerAxisType>(element))
    return std::nullopt;
  auto type = mlir::cast<QuantizedType>(element);
  if (!type.getStorageType().isInteger())
    return std::nullopt;
  return dtypeNamed((type.isSigned() ? "i" : "u") +
                    std::to_string(type.getStorageTypeIntegralWidth()));
}

DType leafDType(mlir::Type leaf) {
  if (mlir::isa<mlir::shape::ShapeType, mlir::shape::SizeType>(leaf))
    return DType::I64;
  if (mlir::isa<mlir::ShapedType>(leaf) && !mlir::isa<mlir::TensorType>(leaf))
    unsupported("{0} is not supported: values must be tensors or scalars", spelling(leaf));
  const mlir::Type element = mlir::getElementTypeOrSelf(leaf);
  const std::optional<DType> storage = storageOf(element);
  return storage ? *storage : dtypeOf(element);
}

size_t partCount(mlir::TypeRange types) {
  size_t count = 0;
  for (const mlir::Type leaf : leavesOf(types))
    count += isComplex(leafDType(leaf)) ? 2 : 1;
  return count;
}

std::optional<int64_t> boundOf(mlir::Type leaf, int64_t axis) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(leaf);
  auto bounds = mlir::dyn_cast_if_present<mlir::DenseI64ArrayAttr>(tensor ? tensor.getEncoding()
                                                                          : mlir::Attribute());
  if (!bounds || axis >= bounds.size() || mlir::ShapedType::isDynamic(bounds[axis]))
    return std::nullopt;
  return bounds[axis];
}

static void requireScales(const Tensor &x, mlir::Type leaf, const std::string &what) {
  auto type =
      mlir::dyn_cast<mlir::quant::UniformQuantizedPerAxisType>(mlir::getElementTypeOrSelf(leaf));
  if (!type)
    return;
  const int64_t axis = type.getQuantizedDimension();
  if (axis >= x.rank())
    invalid("{0} is {1}, but is quantized along axis {2}", what, x.str(), axis);
  requireEqual(x.dim(axis), type.getScales().size(),
               verbatim(what) + " has {0} slices along its quantized axis, but {1} scales");
}

Tensor conform(const Tensor &x, mlir::Type leaf, const std::string &what) {
  requireScales(x, leaf, what);
  if (mlir::isa<mlir::UnrankedTensorType>(leaf))
    return x;
  llvm::SmallVector<int64_t> declared;
  if (auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(leaf))
    declared.assign(tensor.getShape());
  else if (mlir::isa<mlir::shape::ShapeType>(leaf))
    declared.push_back(mlir::ShapedType::kDynamic);
  if (x.rank() != std::ssize(declared))
    invalid("{0} is {1}, but is declared as {2}", what, x.str(), spelling(leaf));

  Shape shape = x.shape();
  for (const auto [axis, size] : llvm::enumerate(declared)) {
    if (!mlir::ShapedType::isDynamic(size))
      shape[axis] = size;
    else if (const std::optional<int64_t> bound = boundOf(leaf, axis))
      check(Scalar(shape[axis]) <= *bound,
            "dimension {0} of " + verbatim(what) + " is {1}, but its bound is {2}",
            {axis, shape[axis], *bound});
  }
  return requireShape(x, shape, what);
}

Tensors placeholderFor(mlir::TypeRange types) {
  Tensors parts;
  for (const mlir::Type leaf : leavesOf(types)) {
    Shape shape;
    if (auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(leaf))
      for (const int64_t size : tensor.getShape())
        shape.push_back(mlir::ShapedType::isDynamic(size) ? 0 : size);
    parts.append(partCount(leaf), zeros(shape, partOf(leafDType(leaf))));
  }
  return parts;
}

} // namespace pliant::text
