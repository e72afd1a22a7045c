//===- Run.cpp - `pliant run` and `pliant bench` --------------------------===//

#include "compiler/support/Error.h"
#include "compiler/support/Files.h"
#include "tools/pliant/Commands.h"
#include "tools/pliant/Npy.h"
#include "tools/pliant/Profile.h"
#include "tools/pliant/Program.h"
#include "tools/pliant/Values.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

#include <chrono>
#include <filesystem>

namespace pliant::cli {
namespace {

using llvm::StringRef;

/// The inputs, or the outputs, of a function.
struct Ports {
  /// For each port, the text that `flags` give it: by NAME= or else in order.
  using Texts = std::vector<std::optional<StringRef>>;

  std::string describe(size_t index) const {
    if (all[index].name.empty())
      return llvm::formatv("{0} {1}", noun, index);
    return llvm::formatv("{0} '{1}'", noun, all[index].name);
  }

  /// The port whose name and `=` start `flag`. A name may hold an `=`, so the longest wins.
  std::optional<size_t> namedBy(StringRef flag) const {
    std::optional<size_t> found;
    for (const auto [index, port] : llvm::enumerate(all))
      if (flag.starts_with(port.name + "=") &&
          startsWithValue(flag.drop_front(port.name.size() + 1)) &&
          (!found || port.name.size() > all[*found].name.size()))
        found = index;
    return found;
  }

  Texts match(llvm::ArrayRef<std::string> flags) const {
    Texts texts(all.size());
    std::vector<StringRef> unnamed;
    for (const StringRef flag : flags) {
      if (const std::optional<size_t> index = namedBy(flag)) {
        if (std::exchange(texts[*index], flag.drop_front(all[*index].name.size() + 1)))
          invalid("{0} is given twice", describe(*index));
      } else if (startsWithValue(flag)) {
        unnamed.push_back(flag);
      } else {
        const auto names = llvm::map_range(all, [](auto &port) { return "'" + port.name + "'"; });
        invalid("'{0}' starts with neither a type such as 2x3xf32 nor an {1}'s name and a value; "
                "the {1}s are {2}",
                flag.take_front(60), noun, llvm::join(names, ", "));
      }
    }
    if (flags.size() > all.size())
      invalid("too many {0}s: {1} are given, but the function has {2}", noun, flags.size(),
              all.size());
    // State takes its place in the order only if there are too many values to do without it.
    auto isPlainAndOpen = [&](size_t index) { return !texts[index] && !isKept(index); };
    const bool skipsState =
        llvm::count_if(llvm::seq(all.size()), isPlainAndOpen) >= std::ssize(unnamed);
    size_t index = 0;
    for (const StringRef flag : unnamed) {
      while (texts[index] || (skipsState && isKept(index)))
        ++index;
      texts[index] = flag;
    }
    return texts;
  }

  Datum parse(size_t index, StringRef text) const {
    try {
      return parseValue(text, all[index]);
    } catch (const CompileError &error) {
      throw error.at(describe(index));
    }
  }

  const char *noun;
  llvm::ArrayRef<ValueSignature> all;
  /// Whether the port at a position is state that the session keeps.
  std::function<bool(size_t)> isKept;
};

/// The inputs of a call, and the version of a function that takes them.
struct Arguments {
  Arguments(const pliant_function *plain, const CallFlags &flags) : function(plain) {
    std::vector<ValueSignature> all = signatureOf(plain).inputs;
    const size_t withoutDefaults = all.size();
    llvm::append_range(all, defaultsOf(plain));
    const Ports ports{"input", all, [&](size_t i) { return !stateOfInput(plain, i).empty(); }};
    for (const auto [index, text] : llvm::enumerate(ports.match(flags.inputs))) {
      if (!text && ports.isKept(index)) {
        inputs.emplace_back().isPresent = false;
        continue;
      }
      if (!text && !all[index].isOptional)
        invalid("{0} is missing; give it with --input", ports.describe(index));
      inputs.push_back(ports.parse(index, text.value_or("none")));
      if (index >= withoutDefaults && inputs.back().isPresent)
        function = pliant_function_overriding(plain);
    }
    inputs.resize(pliant_function_input_count(function));
  }

  /// Whether the call needs no session: all its state is donated, and is given.
  bool isPure() const {
    int64_t onlySet = 0;
    for (size_t i = 0; i < pliant_function_output_count(function); ++i)
      onlySet += stateOfOutput(function, i).empty() ? 0 : 1;
    for (const auto [i, input] : llvm::enumerate(inputs)) {
      if (stateOfInput(function, i).empty())
        continue;
      if (!input.isPresent || !pliant_function_input_is_donated(function, i))
        return false;
      --onlySet;
    }
    return onlySet == 0;
  }

  const pliant_function *function;
  std::vector<Datum> inputs;
};

/// Leaving an output out by accident would pass unchecked, so only names may pick some of them.
std::vector<std::optional<Datum>> parseExpected(const Ports &ports,
                                                llvm::ArrayRef<std::string> flags) {
  const bool allNamed = llvm::all_of(flags, [&](StringRef flag) { return ports.namedBy(flag); });
  std::vector<std::optional<Datum>> expected(ports.all.size());
  for (const auto [index, text] : llvm::enumerate(ports.match(flags))) {
    if (text)
      expected[index] = ports.parse(index, *text);
    else if (!allNamed && !ports.isKept(index))
      invalid("{0} has no --expected_output; give one for each, or pick with NAME=",
              ports.describe(index));
  }
  return expected;
}

/// Whether writing to one would replace what was written to the other.
bool collide(StringRef a, StringRef b) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (a == "-" || fs::is_other(a.str(), error))
    return false;
  auto resolve = [&](StringRef path) {
    return fs::weakly_canonical(fs::absolute(path.str(), error), error);
  };
  return resolve(a) == resolve(b) && !error;
}

/// All inputs have been read by now.
Ports::Texts parseDestinations(const Ports &ports, llvm::ArrayRef<std::string> flags) {
  Ports::Texts paths = ports.match(flags);
  for (auto [index, path] : llvm::enumerate(paths)) {
    if (!path)
      continue;
    if (!path->consume_front("@"))
      throw UsageError("--output takes @FILE, not '" + path->str() + "'");
    if (ports.all[index].isSequence)
      invalid("{0} is a sequence, and a file holds only a tensor", ports.describe(index));
    requireUnread(path->str());
    for (size_t earlier = 0; earlier < index; ++earlier)
      if (paths[earlier] && collide(*path, *paths[earlier]))
        invalid("{0} would overwrite {1} in '{2}'", ports.describe(index), ports.describe(earlier),
                *path);
  }
  return paths;
}

void save(const Array &array, StringRef path) {
  writeAtomically(path.str(), [&](llvm::raw_ostream &out) {
    if (path.ends_with(".npy"))
      writeNpy(out, array);
    else
      out << array.bytes;
  });
}

/// Makes one of the calls of `options`, and returns whether its results are as expected.
bool runOne(const Program &program, const Session &shared, const CallFlags &flags,
            const Options &options) {
  const size_t function = program.find(flags.function);
  const FunctionSignature &signature = program.signatures[function];
  const Arguments arguments(program.function(function), flags);
  const Session session = options.calls.size() == 1 && arguments.isPure() ? nullptr : shared;
  const Ports ports{"output", signature.outputs, [&](size_t index) {
                      return session && !stateOfOutput(arguments.function, index).empty();
                    }};
  const auto expected = parseExpected(ports, flags.expectedOutputs);
  const Ports::Texts paths = parseDestinations(ports, flags.outputs);

  BoundCall call(arguments.function, arguments.inputs, session);
  call.run();

  llvm::outs() << "EXEC @" << signature.name << "\n";
  bool matches = true;
  for (const auto [index, want, path] : llvm::enumerate(expected, paths)) {
    if (ports.isKept(index) && !want && !path)
      continue;
    const Datum result = call.result(index);
    if (path && !result.isPresent)
      invalid("{0} is absent, so there is nothing to write", ports.describe(index));
    if (path)
      save(result.arrays.front(), *path);
    if (!path && !want)
      llvm::outs() << "result[" << index << "]: " << ports.all[index].name << "\n"
                   << printValue(result) << "\n";
    if (const auto mismatch = want ? describeMismatch(result, *want) : std::nullopt) {
      report(options.files[0], "error", ports.describe(index) + ": " + *mismatch);
      matches = false;
    }
  }
  if (matches && !flags.expectedOutputs.empty())
    llvm::outs() << "[SUCCESS] the outputs match their expected values\n";
  return matches;
}

} // namespace

bool run(const Options &options) {
  const Program program(options.files[0], options);
  const Session session = program.newSession();
  bool matches = true;
  for (const CallFlags &flags : options.calls)
    matches &= runOne(program, session, flags, options);
  return matches;
}

bool bench(const Options &options) {
  const Program program(options.files[0], options);
  const Session session = program.newSession();
  for (const CallFlags &flags : llvm::drop_end(options.calls)) {
    const Arguments arguments(program.function(program.find(flags.function)), flags);
    BoundCall(arguments.function, arguments.inputs, session).run();
  }
  const size_t function = program.find(options.calls.back().function);
  const Arguments arguments(program.function(function), options.calls.back());
  requireUnread(options.trace);
  BoundCall call(arguments.function, arguments.inputs, arguments.isPure() ? nullptr : session);

  // Each call's milliseconds, in order of size.
  auto measure = [&](size_t leastCalls, double leastMilliseconds) {
    std::vector<double> times;
    using Clock = std::chrono::steady_clock;
    auto since = [](Clock::time_point start) {
      return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
    };
    for (const auto first = Clock::now();
         times.size() < leastCalls || since(first) < leastMilliseconds;) {
      call.startOver();
      const auto start = Clock::now();
      call.run();
      times.push_back(since(start));
    }
    llvm::sort(times);
    return times;
  };
  // The first calls map the weights and settle the arena.
  measure(2, 100);
  const std::vector<double> times = measure(5, 1000);
  llvm::outs() << llvm::formatv(
      "{0}: median {1:f4} ms, fastest {2:f4} ms, 90th percentile {3:f4} ms ({4} calls, {5} "
      "threads)\n",
      program.signatures[function].name, times[times.size() / 2], times.front(),
      times[times.size() * 9 / 10], times.size(), pliant_module_threads(program.module()));
  if (options.profile)
    printProfile(call, times.size());
  if (!options.trace.empty())
    writeTrace(call, options.trace);
  return true;
}

} // namespace pliant::cli
