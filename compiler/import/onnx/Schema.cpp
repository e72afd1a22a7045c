//===- Schema.cpp - What ONNX lets a node have ----------------------------===//
#include "compiler/import/onnx/Schema.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::onnx {

namespace {

struct Schema {
  std::string_view op;
  int64_t since;
  size_t mostInputs;
  /// With spaces between them.
  llvm::StringRef attributes;
};

constexpr size_t kAny = std::numeric_limits<size_t>::max();

/// Sorted by name, and then by version.
constexpr Schema kSchemas[] = {
#include "compiler/import/onnx/Schemas.inc"
};

} // namespace

/// An operator that is imported before its first version is read as that version.
static const Schema &schemaOf(std::string_view op, int64_t opset) {
  const auto versions = std::ranges::equal_range(kSchemas, op, {}, &Schema::op);
  assert(!versions.empty() && "each imported operator is one of ONNX's");
  const Schema *later = std::ranges::upper_bound(versions, opset, {}, &Schema::since);
  return later == versions.begin() ? *later : later[-1];
}

void requireNothingDropped(const NodeDefinition &node, const Node &use) {
  const Schema &schema = schemaOf(node.op, use.opset());
  for (size_t index = schema.mostInputs; index < node.inputs.size(); ++index)
    if (use.has(index) && !use.hasRead(index))
      invalid("it has {0} inputs, but at opset {1} the operator takes at most {2}", index + 1,
              use.opset(), schema.mostInputs);

  const auto known = llvm::split(schema.attributes, ' ');
  for (const std::string &name : node.attributeNames())
    if (use.hasAttr(name) && !use.hasRead(name) && !llvm::is_contained(known, name))
      invalid("at opset {0} the operator has no attribute '{1}'{2}{3}", use.opset(), name,
              schema.attributes.empty() ? "" : ", only ", llvm::join(known, ", "));
}

} // namespace pliant::onnx
