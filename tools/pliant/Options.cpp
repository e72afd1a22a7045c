//===- Options.cpp - The command line -------------------------------------===//

#include "tools/pliant/Options.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace pliant::cli {

const char *const kHelp = R"(Pliant compiles a model once, to native code that runs at any size.

Usage:
  pliant compile MODEL [-o FILE] [--emit PHASE]
  pliant compile --model FUNCTION=MODEL... -o FILE
  pliant run     MODEL|MODULE [--input=V]... [--output=@FILE]... [--expected_output=V]...
  pliant bench   MODEL|MODULE [--input=V]...
  pliant inspect MODEL|MODULE [--json | --dot]
  pliant check   FILE...
  pliant cache   [--json] [--clear]
                 (lists or empties the cache of compiled modules)
  python -m pliant compare MODEL [--input=V]...
                 (names the first node on which the reference, or ONNX Runtime, disagrees)
  python -m pliant chat MODEL [--weights W]
                 (talks with a language model from Hugging Face, or with a saved one)
  pliant ops     (lists the operators of ONNX and PyTorch that are supported)

A MODEL is an .onnx file, or MLIR as text or bytecode. A MODULE is a .pliant file.

Options:
  -o FILE            where to write; by default MODEL's name with .pliant, or standard output
                     with --emit
  --emit PHASE       write core, fused, scheduled, llvm or asm as text, or list the
                     values to --keep
  --emit linalg      write upstream MLIR for another back end; as bytecode if FILE ends in .mlirbc
  --target T         host (default), x86-64, x86-64-v3, x86-64-v4, aarch64, gfx1100, sm_80 or sm_90;
                     also x86-64-v3-vnni, x86-64-v4-vnni, x86-64-zen4, aarch64-dot or aarch64-i8mm
  --weights W        store the weights of products and embeddings as bf16, int8 or int4
  --emulate          run a GPU target's kernels on the CPU, a lane at a time
  --reference        compile without optimizations, to check the default against
  --dim NAME=N       pin every input dimension called NAME
  --dim NAME=LO..HI  bound it
  --keep NAME        make the intermediate value NAME an output too
  --state IN=OUT     keep output OUT, or FUNCTION:OUT, as the next call's input IN
  --model F=MODEL    make MODEL the function F of the module; equal weights are stored once
  --function F       the function to call, if there are several and it is not main
  --then             start another call in the same session; bench times the last
  --threads N        by default, as many as the process has CPUs
  --device N         the GPU to run on, as its driver numbers them; by default 0
  --no-cache         neither look for the module in the cache, nor keep it there
  --shared           map a MODULE and share its pages with other processes, instead of copying it
  --list-reads FILE  write the paths of the model's files, each followed by a null byte
  --profile          show each kernel's time, GFLOP/s and GB/s
  --trace FILE       write one call's kernels as a Chrome trace
  --help, --version

Values:
  2x3xf32=1,2,3,4,5,6   2x3xf32=1   f32=1.5   2x3xf32=@raw.bin   @x.npy
  NAME= in front picks an input or output by name. Semicolons separate the tensors of a sequence,
  and an absent optional is none.

Examples:
  pliant compile model.onnx --dim batch=1
  pliant run model.pliant --input=tokens=@tokens.npy --output=@scores.npy
  pliant run add.mlir --input=2xf32=1,2 --input=2xf32=10 --expected_output=2xf32=11,12
)";

namespace {

using llvm::StringRef;

template <typename... Args>
[[noreturn]] void misused(const char *format, Args &&...args) {
  throw UsageError(llvm::formatv(format, std::forward<Args>(args)...).str());
}

void setDimension(Options &options, StringRef text) {
  const auto [name, range] = text.rsplit('=');
  const auto [lowest, highest] = range.contains("..") ? range.split("..") : std::pair(range, range);
  DimensionBounds bounds{};
  if (name.empty() || lowest.getAsInteger(10, bounds.lowest) ||
      highest.getAsInteger(10, bounds.highest) || bounds.lowest < 0 ||
      bounds.lowest > bounds.highest)
    misused("--dim takes NAME=N or NAME=LO..HI with 0 <= LO <= HI, not '{0}'", text);
  if (!options.compile.import.dimensions.emplace(name, bounds).second)
    misused("--dim is given twice for '{0}'", name);
  options.hasCompileFlags = true;
}

/// A name may hold an `=`, but seldom does.
std::pair<std::string, std::string> namePair(StringRef text, const char *usage) {
  const auto [left, right] = text.split('=');
  if (left.empty() || right.empty())
    misused("{0}, not '{1}'", usage, text);
  return {left.str(), right.str()};
}

void addState(Options &options, StringRef text) {
  options.compile.state.push_back(namePair(text, "--state takes INPUT=OUTPUT"));
  options.hasCompileFlags = true;
}

void addModel(Options &options, StringRef text) {
  auto [function, path] = namePair(text, "--model takes FUNCTION=MODEL");
  options.models.push_back({std::move(function), std::move(path)});
}

void setTarget(Options &options, StringRef text) {
  options.compile.target = text;
  options.hasCompileFlags = true;
}

void setPhase(Options &options, StringRef text) {
  options.compile.emit = llvm::StringSwitch<Phase>(text)
                             .Case("values", Phase::Values)
                             .Case("linalg", Phase::Linalg)
                             .Case("core", Phase::Core)
                             .Case("fused", Phase::Fused)
                             .Case("scheduled", Phase::Scheduled)
                             .Case("llvm", Phase::LLVM)
                             .Case("asm", Phase::Assembly)
                             .Default(Phase::Module);
  if (options.compile.emit == Phase::Module)
    misused("--emit takes linalg, values, core, fused, scheduled, llvm or asm, not '{0}'", text);
}

void setWeights(Options &options, StringRef text) {
  options.compile.weights = llvm::StringSwitch<WeightFormat>(text)
                                .Case("bf16", WeightFormat::BF16)
                                .Case("int8", WeightFormat::Int8)
                                .Case("int4", WeightFormat::Int4)
                                .Default(WeightFormat::AsGiven);
  if (options.compile.weights == WeightFormat::AsGiven)
    misused("--weights takes bf16, int8 or int4, not '{0}'", text);
  options.hasCompileFlags = true;
}

void setThreads(Options &options, StringRef text) {
  if (text.getAsInteger(10, options.threads) || options.threads == 0)
    misused("--threads takes a positive number, not '{0}'", text);
}

void setDevice(Options &options, StringRef text) {
  if (text.getAsInteger(10, options.device))
    misused("--device takes the number of a GPU, not '{0}'", text);
}

template <auto Field>
void assign(Options &options, StringRef text) {
  options.*Field = text;
}

template <auto Field>
void append(Options &options, StringRef text) {
  (options.calls.back().*Field).emplace_back(text);
}

template <typename... Commands>
constexpr unsigned maskOf(Commands... commands) {
  return ((1U << static_cast<unsigned>(commands)) | ...);
}

struct Flag {
  StringRef name;
  unsigned commands;
  void (*apply)(Options &, StringRef value);
  bool takesValue = true;
};

using enum Command;

constexpr Flag kFlags[] = {
    {"-o", maskOf(Compile), assign<&Options::destination>},
    {"--list-reads", maskOf(Compile), assign<&Options::listOfReads>},
    // Only for the Python package.
    {"--hand-over", maskOf(Compile), [](Options &options, StringRef) { options.handOver = true; },
     false},
    {"--emit", maskOf(Compile), setPhase},
    {"--target", maskOf(Compile, Run, Bench, Inspect, Check), setTarget},
    {"--weights", maskOf(Compile, Run, Bench, Inspect), setWeights},
    {"--dim", maskOf(Compile, Run, Bench, Inspect), setDimension},
    {"--keep", maskOf(Compile, Run, Bench, Inspect),
     [](Options &options, StringRef name) {
       options.compile.import.kept.emplace_back(name);
       options.hasCompileFlags = true;
     }},
    {"--state", maskOf(Compile, Run, Bench, Inspect), addState},
    {"--model", maskOf(Compile), addModel},
    {"--function", maskOf(Run, Bench),
     [](Options &options, StringRef name) { options.calls.back().function = name; }},
    {"--threads", maskOf(Run, Bench, Check), setThreads},
    {"--device", maskOf(Run, Bench, Check), setDevice},
    {"--input", maskOf(Run, Bench), append<&CallFlags::inputs>},
    {"--output", maskOf(Run), append<&CallFlags::outputs>},
    {"--expected_output", maskOf(Run), append<&CallFlags::expectedOutputs>},
    {"--then", maskOf(Run, Bench),
     [](Options &options, StringRef) { options.calls.emplace_back(); }, false},
    {"--emulate", maskOf(Compile, Run, Bench, Inspect, Check),
     [](Options &options, StringRef) { options.compile.emulate = options.hasCompileFlags = true; },
     false},
    {"--reference", maskOf(Compile, Run, Bench, Inspect, Check),
     [](Options &options, StringRef) {
       options.compile.reference = options.hasCompileFlags = true;
     },
     false},
    {"--no-cache", maskOf(Compile, Run, Bench, Inspect, Check),
     [](Options &options, StringRef) { options.compile.usesCache = false; }, false},
    {"--clear", maskOf(Cache), [](Options &options, StringRef) { options.clear = true; }, false},
    {"--profile", maskOf(Bench), [](Options &options, StringRef) { options.profile = true; },
     false},
    {"--shared", maskOf(Run, Bench, Inspect),
     [](Options &options, StringRef) { options.shared = true; }, false},
    {"--trace", maskOf(Bench), assign<&Options::trace>},
    {"--json", maskOf(Inspect, Cache), [](Options &options, StringRef) { options.json = true; },
     false},
    {"--dot", maskOf(Inspect), [](Options &options, StringRef) { options.dot = true; }, false},
};

Command commandNamed(StringRef name) {
  const auto command = llvm::StringSwitch<std::optional<Command>>(name)
                           .Case("compile", Compile)
                           .Case("run", Run)
                           .Case("check", Check)
                           .Case("inspect", Inspect)
                           .Case("bench", Bench)
                           .Case("cache", Cache)
                           .Case("ops", Ops)
                           .Cases({"help", "--help", "-h"}, Help)
                           .Case("--version", Version)
                           .Default(std::nullopt);
  if (name == "compare" || name == "chat")
    misused("{0} is part of the Python package, so it is run as `python -m pliant {0}`", name);
  if (!command)
    misused("unknown command '{0}'", name);
  return *command;
}

} // namespace

Options Options::parse(llvm::ArrayRef<const char *> arguments) {
  if (arguments.empty())
    misused("a command is needed: compile, run, bench, inspect, check, cache or ops");
  const StringRef command = arguments.consume_front();
  Options options{.command = commandNamed(command)};
  if (options.command == Ops && !arguments.empty())
    misused("ops takes no arguments");
  if (options.command == Ops || options.command == Help || options.command == Version)
    return options;

  while (!arguments.empty()) {
    const StringRef argument = arguments.consume_front();
    if (argument == "--help" || argument == "-h")
      return {.command = Help};
    if (argument == "--") {
      llvm::append_range(options.files, arguments);
      break;
    }
    if (!argument.starts_with("-")) {
      options.files.emplace_back(argument);
      continue;
    }

    auto [name, value] = argument.split('=');
    const Flag *flag = llvm::find_if(kFlags, [&](const Flag &it) { return it.name == name; });
    if (flag == std::end(kFlags) || !(flag->commands & maskOf(options.command)))
      misused("{0} has no option {1}", command, name);
    if (argument.contains('=') && !flag->takesValue)
      misused("{0} takes no value", name);
    if (!argument.contains('=') && flag->takesValue) {
      if (arguments.empty())
        misused("{0} needs a value", name);
      value = arguments.consume_front();
    }
    flag->apply(options, value);
  }

  if (options.json && options.dot)
    misused("give --json or --dot, not both");
  if (options.command == Cache) {
    if (!options.files.empty())
      misused("cache takes only --json and --clear, not '{0}'", options.files.front());
    return options;
  }
  if (!options.models.empty()) {
    if (!options.files.empty())
      misused("with --model, '{0}' needs one too", options.files.front());
    if (options.destination.empty() && options.compile.emit == Phase::Module)
      misused("--model needs -o");
    return options;
  }
  if (options.files.empty())
    misused("{0} needs a file", command);
  if (options.files.size() > 1 && options.command != Check)
    misused("{0} takes one file, but '{1}' is a second", command, options.files[1]);
  return options;
}

} // namespace pliant::cli
