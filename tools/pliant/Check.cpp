//===- Check.cpp - `pliant check` -----------------------------------------===//
// A test is a function that ran a check. It fails if a check does. So does a
// part of a file that cannot be compiled, and a file in which no check ran.
//===----------------------------------------------------------------------===//

#include "compiler/driver/ScratchDirectory.h"
#include "compiler/import/mlir/BytecodeOutline.h"
#include "compiler/support/Files.h"
#include "tools/pliant/Commands.h"
#include "tools/pliant/Program.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

namespace pliant::cli {
namespace {

using llvm::StringRef;

struct Part {
  int firstLine = 1;
  /// Starts with blank lines, so that a message has the line number of the whole file.
  std::string text;
  bool hasCode = false;
};

std::vector<Part> splitIntoParts(StringRef file) {
  // Bytecode has no lines.
  if (file.starts_with(text::kBytecodeMagic))
    return {{.text = file.str()}};
  file.consume_front("\xEF\xBB\xBF");
  std::vector<Part> parts(1);
  int number = 0;
  for (const StringRef line : llvm::split(file, '\n')) {
    ++number;
    if (line.trim() == "// -----") {
      parts.push_back({number + 1, std::string(number, '\n')});
      continue;
    }
    parts.back().text.append(line).push_back('\n');
    parts.back().hasCode |= !line.trim().empty() && !line.ltrim().starts_with("//");
  }
  llvm::erase_if(parts, [](const Part &part) { return !part.hasCode; });
  return parts;
}

class Checker {
public:
  explicit Checker(Options given) : options(std::move(given)) {
    options.compile.import.selfChecking = true;
  }

  void checkFile(const std::string &file) {
    options.compile.import.warn = [file](const std::string &text) {
      report(file, "warning", text);
    };
    const int before = passed + failed;
    attempt(file, [&] {
      const std::vector<Part> parts = splitIntoParts(readFile(file));
      for (const Part &part : parts) {
        const std::string place =
            parts.size() == 1 ? file : llvm::formatv("{0}:{1}", file, part.firstLine).str();
        attempt(place, [&] { checkPart(place, llvm::sys::path::filename(file), part); });
      }
      if (passed + failed == before)
        invalid("no check ran");
    });
  }

  int passed = 0, failed = 0;

private:
  void attempt(const std::string &place, llvm::function_ref<void()> action) {
    try {
      action();
    } catch (const std::runtime_error &error) {
      report(place, "error", error.what());
      ++failed;
    }
  }

  void checkPart(const std::string &place, StringRef name, const Part &part) {
    const ScratchDirectory scratch;
    const Program program(scratch.add(name, part.text), options);
    for (size_t i = 0; i < program.signatures.size(); ++i)
      attempt(place + ": @" + program.signatures[i].name, [&] {
        BoundCall call(program.function(i), {}, nullptr);
        call.run();
        if (program.signatures[i].outputs.size() == 1 &&
            call.result(0).arrays.at(0).numberAt(0) > 0)
          ++passed;
      });
  }

  Options options;
};

} // namespace

bool check(const Options &options) {
  Checker checker(options);
  for (const std::string &file : options.files)
    checker.checkFile(file);
  llvm::outs() << checker.passed << " passed, " << checker.failed << " failed\n";
  return checker.failed == 0;
}

} // namespace pliant::cli
