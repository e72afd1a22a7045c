//===- Inspect.cpp - `pliant inspect` -------------------------------------===//

#include "compiler/import/Unsupported.h"
#include "compiler/support/Text.h"
#include "tools/pliant/Commands.h"
#include "tools/pliant/Description.h"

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

struct Level {
  std::string name;
  std::vector<std::string> features;
  /// Whether it is the one that this machine takes.
  bool isChosen;
};

std::vector<Level> levelsOf(const pliant_module *module) {
  std::vector<Level> levels;
  const llvm::StringRef chosen = pliant_module_chosen_level(module);
  while (const char *name = pliant_module_level(module, levels.size())) {
    std::vector<std::string> features;
    while (const char *feature =
               pliant_module_level_feature(module, levels.size(), features.size()))
      features.push_back(asUtf8(feature));
    levels.push_back({asUtf8(name), std::move(features), name == chosen});
  }
  return levels;
}

json::Value toJSON(const Level &level) {
  return json::Object{
      {"name", level.name}, {"features", level.features}, {"chosen", level.isChosen}};
}

/// `stateOf` gives the name of a port's state, by its position.
json::Array toJson(llvm::ArrayRef<ValueSignature> ports,
                   llvm::function_ref<std::string(size_t)> stateOf = nullptr) {
  json::Array list;
  for (const auto [index, port] : llvm::enumerate(ports)) {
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
    if (stateOf && !stateOf(index).empty())
      list.back().getAsObject()->insert({"state", asUtf8(stateOf(index))});
  }
  return list;
}

void printJson(const Program &program, llvm::ArrayRef<Description> descriptions) {
  json::Array functions;
  for (const auto [index, signature, description] :
       llvm::enumerate(program.signatures, descriptions)) {
    json::Object function = description.whole;
    function["name"] = asUtf8(signature.name);
    const pliant_function *handle = program.function(index);
    function["inputs"] = toJson(signature.inputs, std::bind_front(stateOfInput, handle));
    if (const auto defaults = defaultsOf(handle); !defaults.empty())
      function["defaults"] = toJson(defaults);
    function["outputs"] = toJson(signature.outputs, std::bind_front(stateOfOutput, handle));
    functions.push_back(std::move(function));
  }
  const json::Value summary =
      json::Object{{"target", asUtf8(pliant_module_target(program.module()))},
                   {"features", json::Array(llvm::map_range(featuresOf(program.module()), asUtf8))},
                   {"levels", levelsOf(program.module())},
                   {"weight_bytes", pliant_module_weight_bytes(program.module())},
                   {"functions", std::move(functions)}};
  llvm::outs() << llvm::formatv("{0:2}\n", summary);
}

void printJson(const Lacking &lacking) {
  json::Object ops;
  for (const auto &[name, count] : lacking.ops)
    ops[asUtf8(name)] = count;
  const json::Value summary = json::Object{{"unsupported_ops", std::move(ops)},
                                           {"unsupported_types", json::Array(lacking.types)}};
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

std::string spell(const ValueSignature &port) {
  return llvm::formatv("{0}: {1}{2}{3}", port.name, port.isOptional ? "optional " : "",
                       port.isSequence ? "sequence of " : "", port.spellType());
}

/// Each with the features that it needs beyond the target's. Most targets are their only level.
void printLevels(const pliant_module *module) {
  std::vector<Level> levels = levelsOf(module);
  if (levels.size() == 1)
    return;
  const std::vector<std::string> common = featuresOf(module);
  for (auto &[name, features, isChosen] : levels) {
    llvm::erase_if(features, [&](const std::string &it) { return llvm::is_contained(common, it); });
    const std::string more = features.empty() ? "" : " (+ " + llvm::join(features, " ") + ")";
    llvm::outs() << "level:   " << printable(name + more)
                 << (isChosen ? ", chosen on this machine\n" : "\n");
  }
}

void printText(const Program &program, llvm::ArrayRef<Description> descriptions) {
  llvm::outs() << llvm::formatv("target:  {0} ({1})\n", pliant_module_target(program.module()),
                                llvm::join(featuresOf(program.module()), " "));
  printLevels(program.module());
  llvm::outs() << llvm::formatv("weights: {0:N} bytes\n",
                                pliant_module_weight_bytes(program.module()));
  auto line = [](const char *role, const std::string &text) {
    llvm::outs() << llvm::formatv("  {0,-6} {1}\n", role, printable(text));
  };
  for (const auto [index, signature, description] :
       llvm::enumerate(program.signatures, descriptions)) {
    llvm::outs() << "function " << printable(signature.name) << "\n";
    const pliant_function *function = program.function(index);
    for (const auto [i, port] : llvm::enumerate(signature.inputs))
      line("input", spell(port) + (stateOfInput(function, i).empty() ? "" : ", state"));
    for (const ValueSignature &port : defaultsOf(function))
      line("input", spell(port) + ", with a default");
    for (const auto [i, port] : llvm::enumerate(signature.outputs)) {
      const std::string state = stateOfOutput(function, i);
      line("output", spell(port) + (state.empty() ? "" : ", kept as " + state));
    }
    for (const auto &[origin, text, always] : description.conditions)
      line("check",
           text + (origin.empty() ? "" : ", for " + origin) + (always ? "" : ", if that runs"));
    for (const Description::Kernel &kernel : description.kernels)
      line("kernel", llvm::join(kernel.origins, ", ") +
                         (kernel.results.empty() ? "" : " -> " + llvm::join(kernel.results, ", ")));
  }
}

/// A DOT string of these lines, in which nothing is markup.
std::string dotLabel(llvm::ArrayRef<std::string> lines) {
  std::string label = "\"";
  for (const std::string &line : lines) {
    for (const char c : printable(line))
      label += c == '&' ? "&amp;" : std::string(c == '"' || c == '\\' ? "\\" : "") + c;
    label += "\\n";
  }
  return label + "\"";
}

void printDot(const Program &program, llvm::ArrayRef<Description> descriptions) {
  llvm::raw_ostream &out = llvm::outs();
  out << "digraph {\n";
  for (const auto [function, signature, description] :
       llvm::enumerate(program.signatures, descriptions)) {
    auto id = [&](const char *kind, size_t index) {
      return llvm::formatv("{0}_{1}_{2}", kind, function, index).str();
    };
    auto node = [&](const std::string &name, const char *shape, llvm::ArrayRef<std::string> lines,
                    const Description::Sources &sources) {
      out << "    " << name << " [shape=" << shape << ", label=" << dotLabel(lines) << "]\n";
      for (const uint64_t input : sources.inputs)
        out << "    " << id("input", input) << " -> " << name << "\n";
      for (const uint64_t kernel : sources.kernels)
        out << "    " << id("kernel", kernel) << " -> " << name << "\n";
    };
    out << "  subgraph cluster_" << function << " {\n    label=" << dotLabel(signature.name)
        << "\n";
    for (const auto [i, port] : llvm::enumerate(signature.inputs))
      node(id("input", i), "ellipse", spell(port), {});
    for (const auto [i, kernel] : llvm::enumerate(description.kernels))
      node(id("kernel", i), "box",
           llvm::to_vector_of<std::string>(
               llvm::concat<const std::string>(kernel.origins, kernel.results)),
           kernel.reads);
    for (const auto [i, port, sources] :
         llvm::enumerate(signature.outputs, description.outputSources))
      node(id("output", i), "ellipse", spell(port), sources);
    out << "  }\n";
  }
  out << "}\n";
}

} // namespace

bool inspect(const Options &options) try {
  const Program program(options.files[0], options);
  const std::vector<Description> descriptions = Description::of(program);
  if (options.json)
    printJson(program, descriptions);
  else
    (options.dot ? printDot : printText)(program, descriptions);
  return true;
} catch (const UnsupportedModel &error) {
  if (options.json)
    printJson(error.lacking);
  throw;
}

} // namespace pliant::cli
