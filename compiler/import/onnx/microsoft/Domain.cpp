//===- Domain.cpp - ONNX Runtime's own operators --------------------------===//
#include "compiler/import/onnx/microsoft/Domain.h"

#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"

namespace pliant::onnx::microsoft {

Ops domainOps() {
  Ops ops;
  for (auto family : {attentionOps, blockOps, expertOps, fusedOps, groupQueryOps, integerOps,
                      normOps, rotaryOps, stateOps})
    llvm::append_range(ops, family());
  return ops;
}

Tensor asStandard(llvm::StringRef op, Node &node) {
  return findOp(op)->import(node).values.front().tensor();
}

Tensor asStandard(llvm::StringRef op, const Tensors &inputs, Attributes attributes) {
  return importStandard(op, inputs, std::move(attributes)).values.front().tensor();
}

Results importStandard(llvm::StringRef op, const Tensors &inputs, Attributes attributes) {
  Decisions none;
  Node node(kNewestOpset, Values(inputs.begin(), inputs.end()), std::move(attributes), 1, none);
  return findOp(op)->import(node);
}

Attributes windowAttributes(Node &node) {
  Attributes attributes{{"auto_pad", node.attrOr<std::string>("auto_pad", "NOTSET")}};
  for (const char *name : {"dilations", "kernel_shape", "pads", "strides"})
    if (node.hasAttr(name))
      attributes[name] = node.attr<Axes>(name);
  for (const char *name : {"ceil_mode", "count_include_pad", "group"})
    if (node.hasAttr(name))
      attributes[name] = node.attr<int64_t>(name);
  return attributes;
}

void requireAttr(Node &node, llvm::StringRef name, int supported) {
  if (int64_t value = node.attr(name, supported); value != supported)
    unsupported("attribute '{0}' is {1}, but only {2} is supported", name, value, supported);
}

void disregard(Node &node, llvm::StringRef attribute) { node.flag(attribute); }

void disregard(Node &node, std::initializer_list<size_t> inputs) {
  for (size_t input : inputs)
    node.optionalInput(input);
}

Scalar scoreScale(Node &node) {
  double scale = node.attr("scale", 0.0);
  return scale == 0 ? Scalar() : Scalar(scale);
}

Tensor plusBias(Node &node, size_t bias, const Tensor &x) {
  if (!node.has(bias))
    return x;
  return x + castLike(requireShape(node.input(bias), {x.dim(-1)}, "the bias"), x);
}

Tensor withChannelsFirst(const Tensor &x, bool channelsLast,
                         llvm::function_ref<Tensor(const Tensor &)> compute) {
  requireMinRank(x, 3, "the input");
  return channelsLast ? moveAxis(compute(moveAxis(x, -1, 1)), 1, -1) : compute(x);
}

static void requireCodeBits(int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8)
    unsupported("codes have {0} bits, but only 2, 4 and 8 are supported", bits);
}

Tensor unpackRows(const Tensor &bytes, int64_t bits, const Size &count, const std::string &what) {
  requireCodeBits(bits);
  if (bytes.dtype() != DType::U8)
    invalid("{0} must be u8, but are {1}", what, bytes.str());
  int64_t last = bytes.axis(-1), perByte = 8 / bits;
  Tensor rows = requireShape(bytes, replaced(bytes.shape(), last, ceilDiv(count, perByte)), what);
  if (perByte == 1)
    return rows;
  return generate(replaced(rows.shape(), last, count), [&](const Index &i) {
    Scalar byte = rows.at(replaced(i, last, floorDiv(i[last], perByte)));
    return (byte >> cast(mod(i[last], perByte) * bits, DType::U8)) & llvm::maxUIntN(bits);
  });
}

Tensor middleCode(int64_t bits) {
  requireCodeBits(bits);
  return full({}, Scalar::integer(int64_t{1} << (bits - 1), DType::U8));
}

} // namespace pliant::onnx::microsoft
