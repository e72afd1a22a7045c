//===- Description.cpp - What a module says of its checks and kernels -----===//

#include "tools/pliant/Description.h"

#include "compiler/support/Error.h"

namespace pliant::cli {

namespace json = llvm::json;

static bool fromJSON(const json::Value &value, Description::Condition &it, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("origin", it.origin) && fields.map("condition", it.text) &&
         fields.map("always", it.always);
}

static bool fromJSON(const json::Value &value, Description::Sources &it, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("inputs", it.inputs) && fields.map("kernels", it.kernels);
}

static bool fromJSON(const json::Value &value, Description::Kernel &it, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("origins", it.origins) && fields.map("results", it.results) &&
         fields.map("reads", it.reads);
}

static bool fromJSON(const json::Value &value, Description &it, json::Path path) {
  json::ObjectMapper fields(value, path);
  if (!fields)
    return false;
  it.whole = *value.getAsObject();
  return fields.map("conditions", it.conditions) && fields.map("kernels", it.kernels) &&
         fields.map("output_sources", it.outputSources);
}

std::vector<Description> Description::of(const Program &program) {
  auto all = json::parse<std::vector<Description>>(pliant_module_description(program.module()));
  if (!all)
    invalid("the module's description is damaged: {0}", llvm::toString(all.takeError()));
  if (!llvm::equal(*all, program.signatures, [](const auto &description, const auto &signature) {
        return description.outputSources.size() == signature.outputs.size();
      }))
    invalid("the module's description does not match its signatures");
  return std::move(*all);
}

} // namespace pliant::cli
