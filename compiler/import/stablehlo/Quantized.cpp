//===- Quantized.cpp - What the codes of a quantized type stand for -------===//
// StableHLO divides by the scale, and adds the zero point before it rounds.
//===----------------------------------------------------------------------===//

#include "compiler/import/stablehlo/Quantized.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Rounding.h"
#include "compiler/import/mlir/OpTable.h"
#include "compiler/import/mlir/Types.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"

namespace pliant::text::hlo {

namespace quant = mlir::quant;

std::optional<Uniform> Uniform::of(mlir::Type type) {
  auto element = mlir::dyn_cast<quant::QuantizedType>(mlir::getElementTypeOrSelf(type));
  if (!element)
    return std::nullopt;
  Uniform uniform{.storage = leafDType(element),
                  .expressed = dtypeOf(element.getExpressedType()),
                  .lowest = element.getStorageTypeMin(),
                  .highest = element.getStorageTypeMax()};
  if (isNarrow(uniform.expressed))
    unsupported("{0} is not supported: it must express floats of 16 bits or more",
                spelling(element));
  if (auto perAxis = mlir::dyn_cast<quant::UniformQuantizedPerAxisType>(element)) {
    uniform.axis = perAxis.getQuantizedDimension();
    llvm::append_range(uniform.scales, perAxis.getScales());
    llvm::append_range(uniform.zeros, perAxis.getZeroPoints());
  } else {
    auto perTensor = mlir::cast<quant::UniformQuantizedType>(element);
    uniform.scales = {perTensor.getScale()};
    uniform.zeros = {perTensor.getZeroPoint()};
  }
  for (const int64_t zero : uniform.zeros)
    if (zero < quant::QuantizedType::getDefaultMinimumForInteger(element.isSigned(),
                                                                 bitWidth(uniform.storage)) ||
        zero > quant::QuantizedType::getDefaultMaximumForInteger(element.isSigned(),
                                                                 bitWidth(uniform.storage)))
      invalid("the zero point {0} does not fit the codes of {1}", zero, spelling(element));
  return uniform;
}

/// A constant vector of `values`, as `dtype`.
template <typename Number>
static Tensor constantOf(llvm::ArrayRef<Number> values, DType dtype) {
  const DType given = std::is_floating_point_v<Number> ? DType::F64 : DType::I64;
  if (llvm::all_equal(values))
    return full({}, cast(Scalar(values.front()), dtype));
  std::string bytes(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(Number));
  return cast(constant(given, {std::ssize(values)}, Bytes::owning(std::move(bytes))), dtype);
}

Quantization Uniform::spreadOver(const Tensor &x, DType dtype) const {
  return {spreadParameter(constantOf<double>(scales, dtype), x, axis.value_or(0)),
          spreadParameter(constantOf<int64_t>(zeros, storage), x, axis.value_or(0))};
}

Tensor Uniform::codesOf(const Tensor &steps) const {
  const auto encode = [&](Scalar count, Scalar zero) {
    return nearestCode(count, zero, range(), AddZero::BeforeRounding);
  };
  return map(encode, steps, spreadOver(steps, expressed).zero);
}

Tensor convertBetween(const Tensor &x, mlir::Type from, mlir::Type to) {
  const std::optional<Uniform> source = Uniform::of(from), target = Uniform::of(to);
  if (source && source == target)
    return x;
  const Tensor values =
      source ? dequantize(x, source->spreadOver(x, source->expressed), source->expressed) : x;
  if (!target)
    return cast(values, leafDType(to));
  return target->codesOf(cast(values, target->expressed) /
                         target->spreadOver(values, target->expressed).scale);
}

/// The same for one element.
static Scalar convertBetween(Scalar x, mlir::Type from, mlir::Type to) {
  const auto scaleOf = [](const Uniform &type) {
    return Scalar::floating(type.scales.front(), type.expressed);
  };
  if (const std::optional<Uniform> source = Uniform::of(from))
    x = cast(cast(x, DType::I64) - source->zeros.front(), source->expressed) * scaleOf(*source);
  const std::optional<Uniform> target = Uniform::of(to);
  if (!target)
    return cast(x, leafDType(to));
  return nearestCode(asStored(cast(x, target->expressed)) / scaleOf(*target), target->zeros.front(),
                     target->range(), AddZero::BeforeRounding);
}

enum class Makes : uint8_t { Codes, Floats };

static Op conversion(const std::string &name, Makes makes) {
  const auto convert = [=](const Node &node, const auto &x) {
    const mlir::Type from = node.operand(0).getType(), to = node.resultType();
    const bool fits = makes == Makes::Codes
                          ? Uniform::of(to) && (Uniform::of(from) || isFloat(x.dtype()))
                          : Uniform::of(from) && isFloat(node.resultDType());
    if (!fits)
      invalid("it cannot turn {0} into {1}", spelling(from), spelling(to));
    return convertBetween(x, from, to);
  };
  return {name,
          [=](const Node &node) {
            return convert(node, conform(node.tensor(0), node.resultType(), "the result"));
          },
          [=](const Node &node) { return convert(node, node.scalar(0)); }};
}

Ops quantizedOps() {
  return {conversion("stablehlo.uniform_dequantize", Makes::Floats),
          conversion("stablehlo.uniform_quantize", Makes::Codes)};
}

} // namespace pliant::text::hlo
