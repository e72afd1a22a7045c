//===- Inspect.cpp - `pliant inspect` -------------------------------------===//

#include "tools/pliant/Commands.h"
#include "tools/pliant/Program.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace pliant::cli {
namespace {

namespace json = llvm::json;

std::vector<std::string> featuresOf(const pliant_module *module) {
  std::vector<std::string> features;
  while (const char *feature = pliant_module_feature(module, features.size()))
    features.emplace_back(feature);
  return features;
}

/// A model's names need not be UTF-8, but JSON must.
std::string asUtf8(const std::string &text) {
  return json::isUTF8(text) ? text : json::fixUTF8(text);
}

json::Array toJson(llvm::ArrayRef<ValueSignature> ports) {
  json::Array list;
  for (const ValueSignature &port : ports) {
    json::Array shape;
    for (const auto &[size, label] : port.shape) {
      if (size != Dimension::kDynamic)
        shape.push_back(size);
      else
        shape.push_back(label.empty() ? json::Value(nullptr) : asUtf8(label));
    }
    list.push_back(json::Object{{"name", asUtf8(port.name)},
                                {"dtype", std::string(nameOf(port.dtype))},
                                {"shape", std::move(shape)},
                                {"sequence", port.isSequence},
                                {"optional", port.isOptional}});
  }
  return list;
}

void printJson(const Program &program) {
  json::Array functions;
  for (const FunctionSignature &signature : program.signatures)
    functions.push_back(json::Object{{"name", asUtf8(signature.name)},
                                     {"inputs", toJson(signature.inputs)},
                                     {"outputs", toJson(signature.outputs)}});
  const json::Value summary =
      json::Object{{"target", asUtf8(pliant_module_target(program.module()))},
                   {"features", json::Array(llvm::map_range(featuresOf(program.module()), asUtf8))},
                   {"weight_bytes", pliant_module_weight_bytes(program.module())},
                   {"functions", std::move(functions)}};
  llvm::outs() << llvm::formatv("{0:2}\n", summary);
}

/// Keeps a model's names from controlling the terminal.
std::string printable(const std::string &name) {
  std::string text;
  for (const char c : asUtf8(name))
    text +=
        llvm::isASCII(c) && !llvm::isPrint(c) ? "\\x" + llvm::toHex({&c, 1}) : std::string(1, c);
  return text;
}

void printPort(const char *role, const ValueSignature &port) {
  std::vector<std::string> shape;
  for (const auto &[size, label] : port.shape) {
    if (size != Dimension::kDynamic)
      shape.push_back(std::to_string(size));
    else
      shape.push_back(label.empty() ? "?" : printable(label));
  }
  llvm::outs() << llvm::formatv("  {0,-6} {1}: {2}{3}{4}[{5}]\n", role, printable(port.name),
                                port.isOptional ? "optional " : "",
                                port.isSequence ? "sequence of " : "", nameOf(port.dtype),
                                llvm::join(shape, ","));
}

void printText(const Program &program) {
  llvm::outs() << llvm::formatv(
      "target:  {0} ({1})\nweights: {2:N} bytes\n", pliant_module_target(program.module()),
      llvm::join(featuresOf(program.module()), " "), pliant_module_weight_bytes(program.module()));
  for (const FunctionSignature &signature : program.signatures) {
    llvm::outs() << "function " << printable(signature.name) << "\n";
    for (const ValueSignature &port : signature.inputs)
      printPort("input", port);
    for (const ValueSignature &port : signature.outputs)
      printPort("output", port);
  }
}

} // namespace

bool inspect(const Options &options) {
  const Program program(options.files[0], options);
  options.json ? printJson(program) : printText(program);
  return true;
}

} // namespace pliant::cli
