//===- Interface.cpp - What a model says of itself ------------------------===//

#include "compiler/import/onnx/Interface.h"

#include "compiler/import/onnx/ml/Domain.h"
#include "compiler/support/Text.h"

#include "compiler/import/onnx/onnx-ml.pb.h"

namespace pliant::onnx {

namespace json = llvm::json;

static json::Object describe(const ::onnx::TypeProto &type) {
  const auto &content = type.has_optional_type() ? type.optional_type().elem_type() : type;
  json::Array shape, denotations;
  for (const auto &dimension : content.tensor_type().shape().dim()) {
    if (dimension.has_dim_value() && dimension.dim_value() >= 0)
      shape.push_back(dimension.dim_value());
    else if (!dimension.dim_param().empty())
      shape.push_back(asUtf8(dimension.dim_param()));
    else
      shape.push_back(nullptr);
    denotations.push_back(asUtf8(dimension.denotation()));
  }
  json::Object value{{"shape", std::move(shape)}};
  if (llvm::any_of(denotations, [](const json::Value &it) { return it != ""; }))
    value["denotations"] = std::move(denotations);
  if (content.sequence_type().elem_type().has_map_type())
    value["labels"] = nullptr;
  return value;
}

/// The keys of the maps that each ZipMap would give, by the names that its result has.
static std::map<std::string, json::Array> zippedLabels(const Graph &graph) {
  std::map<std::string, json::Array> labels;
  for (const NodeDefinition &node : graph.nodes) {
    if (node.inputs.size() != 1 || node.outputs.size() != 1)
      continue;
    if (node.op == "Identity" && labels.contains(node.inputs[0]))
      labels[node.outputs[0]] = labels[node.inputs[0]];
    if (node.op != ml::kZipMap)
      continue;
    json::Array &keys = labels[node.outputs[0]];
    for (const Attribute &attribute : llvm::make_second_range(node.attributes)) {
      if (const auto *numbers = std::get_if<Axes>(&attribute))
        llvm::append_range(keys, *numbers);
      if (const auto *texts = std::get_if<Strings>(&attribute))
        llvm::append_range(keys, llvm::map_range(*texts, asUtf8));
    }
  }
  return labels;
}

json::Object interfaceOf(const ::onnx::ModelProto &model, const ::onnx::GraphProto &declared,
                         const Graph &graph) {
  json::Object metadata, inputs, outputs;
  for (const auto &entry : model.metadata_props())
    metadata[asUtf8(entry.key())] = asUtf8(entry.value());
  for (const auto &input : declared.input())
    inputs[asUtf8(input.name())] = describe(input.type());
  const std::map<std::string, json::Array> labels = zippedLabels(graph);
  for (const auto &output : declared.output()) {
    json::Object value = describe(output.type());
    if (const auto found = labels.find(output.name()); found != labels.end())
      value["labels"] = json::Array(found->second);
    outputs[asUtf8(output.name())] = std::move(value);
  }

  json::Object interface{{"producer_name", asUtf8(model.producer_name())},
                         {"domain", asUtf8(model.domain())},
                         {"description", asUtf8(model.doc_string())},
                         {"graph_name", asUtf8(declared.name())},
                         {"graph_description", asUtf8(declared.doc_string())},
                         {"metadata", std::move(metadata)},
                         {"inputs", std::move(inputs)},
                         {"outputs", std::move(outputs)}};
  if (model.has_model_version())
    interface["version"] = model.model_version();
  return interface;
}

} // namespace pliant::onnx
