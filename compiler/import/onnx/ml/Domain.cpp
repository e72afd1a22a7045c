//===- Domain.cpp - ONNX's operators for classical machine learning -------===//
#include "compiler/import/onnx/ml/Domain.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Tables.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Endian.h"

namespace pliant::onnx::ml {

Ops domainOps() {
  Ops ops;
  for (auto family : {featureOps, linearOps, treeOps})
    llvm::append_range(ops, family());
  return ops;
}

Tensor rowsOf(Node &node, size_t input) {
  const Tensor x = node.input(input);
  return x.rank() == 1 ? unsqueeze(x, {0}) : node.input(input, Rank{2});
}

static double numberAt(const char *bytes, DType dtype) {
  using namespace llvm::support::endian;
  switch (dtype) {
  case DType::U8:
    return static_cast<uint8_t>(*bytes);
  case DType::F16:
    return llvm::APFloat(llvm::APFloat::IEEEhalf(), llvm::APInt(16, read16le(bytes)))
        .convertToDouble();
  case DType::F32:
    return read<float>(bytes, llvm::endianness::little);
  case DType::F64:
    return read<double>(bytes, llvm::endianness::little);
  default:
    invalid("a tensor among its attributes cannot hold {0}", nameOf(dtype));
  }
}

Floats numbersOf(Node &node, llvm::StringRef name) {
  const std::string other = name.str() + "_as_tensor";
  Floats numbers = node.holds<Constant>(name) ? Floats() : node.attrOr(name, Floats());
  if (!node.hasAttr(other) && !node.holds<Constant>(name))
    return numbers;
  if (!numbers.empty())
    invalid("it has both '{0}' and '{1}'", name, other);
  const auto &tensor = node.attr<Constant>(node.hasAttr(other) ? other : name);
  const Bytes bytes = tensor.data.read();
  for (size_t at = 0; at < bytes.data.size(); at += byteWidth(tensor.dtype))
    numbers.push_back(numberAt(&bytes.data[at], tensor.dtype));
  return numbers;
}

Tensor floatsOf(Node &node, llvm::StringRef name) {
  const auto &numbers = node.attr<Floats>(name);
  return floatTable(numbers, {std::ssize(numbers)}, DType::F32);
}

Tensor integersOf(Node &node, llvm::StringRef name) {
  const auto &numbers = node.attr<Axes>(name);
  return integerTable(numbers, {std::ssize(numbers)}, DType::I64);
}

Tensor matrixOf(Node &node, llvm::StringRef name, int64_t rows) {
  const auto &numbers = node.attr<Floats>(name);
  if (rows < 1 || numbers.empty() || std::ssize(numbers) % rows != 0)
    invalid("attribute '{0}' has {1} values, which do not make {2} rows", name, numbers.size(),
            rows);
  return floatTable(numbers, {rows, std::ssize(numbers) / rows}, DType::F32);
}

void requireCount(llvm::StringRef name, size_t count, size_t needed) {
  if (count != needed)
    invalid("attribute '{0}' has {1} values, but needs {2}", name, count, needed);
}

} // namespace pliant::onnx::ml
