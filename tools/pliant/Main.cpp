//===- Main.cpp - The `pliant` command ------------------------------------===//

#include "compiler/driver/ScratchDirectory.h"
#include "compiler/import/onnx/OpTable.h"
#include "compiler/import/torch/OpTable.h"
#include "compiler/support/Error.h"
#include "compiler/support/Files.h"
#include "tools/pliant/Commands.h"
#include "tools/pliant/Program.h"
#include "tools/pliant/Progress.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <sys/socket.h>
#include <unistd.h>

using namespace pliant;
using namespace pliant::cli;

namespace {

enum ExitStatus : uint8_t { Success, Failure, WrongUsage };

void listReads(const std::string &list) {
  writeAtomically(list, [](llvm::raw_ostream &out) {
    // The compiler's temporary files are gone.
    for (const std::string &path : filesRead())
      if (llvm::sys::fs::exists(path))
        out << path << '\0';
  });
}

/// Sends an open file to the process at the other end of standard output. That saves a copy of the
/// module, and unlike a path it stays good whatever becomes of the cache.
void handOver(int descriptor) {
  char byte = 0;
  iovec payload{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {};
  msghdr message{.msg_iov = &payload,
                 .msg_iovlen = 1,
                 .msg_control = control,
                 .msg_controllen = sizeof control};
  cmsghdr *header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  if (sendmsg(STDOUT_FILENO, &message, MSG_NOSIGNAL) < 0)
    invalid("cannot hand over the cached module: {0}", llvm::sys::StrError());
}

bool compileModel(const Options &options) {
  const std::vector<NamedModel> models =
      options.models.empty() ? std::vector<NamedModel>{{.path = options.files[0]}} : options.models;
  llvm::SmallString<128> destination(options.destination);
  if (destination.empty() && options.compile.emit != Phase::Module) {
    destination = "-";
  } else if (destination.empty()) {
    destination = models.front().path;
    llvm::sys::path::replace_extension(destination, "pliant");
  }
  for (const auto &[function, path] : models) {
    if (isModule(path))
      invalid("{0} is a compiled module, not a model",
              function.empty() ? "this" : "'" + path + "'");
    if (llvm::sys::fs::equivalent(path, destination))
      throw UsageError("-o would overwrite the model");
  }
  CompileOptions how = options.compile;
  if (options.handOver)
    how.takeCached = handOver;
  compile(models, destination.str().str(), how);
  if (!options.listOfReads.empty())
    listReads(options.listOfReads);
  return true;
}

bool listOps() {
  for (const onnx::Op &op : onnx::allOps())
    llvm::outs() << "onnx." << op.name << "\n";
  for (const std::string &name : llvm::make_first_range(torch::allOps()))
    llvm::outs() << name << "\n";
  return true;
}

bool dispatch(const Options &options) {
  switch (options.command) {
  case Command::Compile:
    return compileModel(options);
  case Command::Run:
    return run(options);
  case Command::Check:
    return check(options);
  case Command::Inspect:
    return inspect(options);
  case Command::Bench:
    return bench(options);
  case Command::Cache:
    return showCache(options);
  case Command::Ops:
    return listOps();
  case Command::Help:
    llvm::outs() << kHelp;
    return true;
  case Command::Version:
    llvm::outs() << "pliant " << pliant_version() << " (LLVM " LLVM_VERSION_STRING ")\n";
    return true;
  }
  llvm_unreachable("every command is handled");
}

} // namespace

int main(int argc, char **argv) {
  ScratchDirectory::removeOnSignals();
  llvm::setBugReportMsg("pliant: internal error: this is a bug in Pliant, not in the model.\n");
  llvm::EnablePrettyStackTrace();
  llvm::sys::PrintStackTraceOnErrorSignal(argv[0]);
  // LLVM takes this for a crash. Ignored, a limit on the size of files is an error of the write.
  std::signal(SIGXFSZ, SIG_IGN);

  std::string place = "pliant";
  try {
    Options options = Options::parse({argv + 1, argv + argc});
    if (!options.files.empty())
      place = options.files[0];
    Progress progress;
    options.compile.progress = [&](const char *phase) { progress.show(phase); };
    options.compile.import.warn = [&](const std::string &text) {
      progress.show("");
      report(place, "warning", text);
    };
    const bool succeeded = dispatch(options);
    llvm::outs().flush();
    if (const std::error_code error = llvm::outs().error()) {
      llvm::outs().clear_error();
      invalid("cannot write to standard output: {0}", error.message());
    }
    return succeeded ? Success : Failure;
  } catch (const UsageError &error) {
    report("pliant", "error", error.what());
    llvm::errs() << "Try 'pliant --help'.\n";
    return WrongUsage;
  } catch (const std::bad_alloc &) {
    report(place, "error", "out of memory");
  } catch (const std::length_error &) {
    report(place, "error", "out of memory");
  } catch (const std::exception &error) {
    report(place, "error", error.what());
  }
  return Failure;
}
