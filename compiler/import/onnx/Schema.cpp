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

/// Null unless the operator is one of ONNX's. Before its first version, it is read as that version.
static const Schema *schemaOf(std::string_view op, int64_t opset) {
  const auto versions = std::ranges::equal_range(kSchemas, op, {}, &Schema::op);
  if (versions.empty())
    return nullptr;
  const Schema *later = std::ranges::upper_bound(versions, opset, {}, &Schema::since);
  return later == versions.begin() ? later : later - 1;
}

/// ONNX Runtime's operators gain inputs and attributes without a new version, so nothing that an
/// import has passed over can be taken to be harmless.
static void requireAllRead(const NodeDefinition &node, const Node &use) {
  for (auto [index, name] : llvm::enumerate(node.inputs))
    if (use.has(index) && !use.hasRead(index))
      unsupported("input {0}, '{1}', is not supported", index, name);
  for (const std::string &name : node.attributeNames())
    if (use.hasAttr(name) && !use.hasRead(name))
      unsupported("attribute '{0}' is not supported", name);
}

void requireNothingDropped(const NodeDefinition &node, const Node &use) {
  const Schema *found = schemaOf(node.op, use.opset());
  if (!found)
    return requireAllRead(node, use);
  const Schema &schema = *found;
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
