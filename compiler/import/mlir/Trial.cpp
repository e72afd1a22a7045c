//===- Trial.cpp - Try what may crash in a copy of the process ------------===//

#include "compiler/import/mlir/Trial.h"
#include "compiler/support/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"

#include <csignal>
#include <fstream>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace pliant::text {

void Trial::fail(llvm::StringRef why) {
  llvm::copy(why.take_while(llvm::isPrint).take_front(reason.size() - 1), reason.begin());
  _exit(1);
}

/// A damaged count can ask for all the memory there is. The limits leave room for an op in every
/// few bytes of the input.
static void confine(size_t inputSize) {
  // The parent's handlers would print a stack trace, and remove its temporary files.
  for (int number = 1; number < NSIG; ++number)
    std::signal(number, SIG_DFL);
  close(STDERR_FILENO);
  prctl(PR_SET_DUMPABLE, 0);

  const auto lower = [](auto resource, rlim_t most) {
    const rlimit limit{most, most};
    setrlimit(resource, &limit);
  };
  rlim_t pages = 0;
  if (std::ifstream("/proc/self/statm") >> pages)
    lower(RLIMIT_AS, pages * getpagesize() + (rlim_t{1} << 30) + 256 * inputSize);
  lower(RLIMIT_CPU, 10 + inputSize / 100'000);
}

[[noreturn]] static void runAsChild(Trial &trial, size_t inputSize,
                                    llvm::function_ref<bool(Trial &)> attempt) noexcept {
  confine(inputSize);
  trial.passed = attempt(trial);
  _exit(0);
}

std::optional<std::string> tryInChild(size_t inputSize, llvm::StringRef otherwise,
                                      llvm::function_ref<bool(Trial &)> attempt) {
  void *shared =
      mmap(nullptr, sizeof(Trial), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED)
    throw std::bad_alloc();
  const llvm::scope_exit unmap([&] { munmap(shared, sizeof(Trial)); });
  Trial &trial = *new (shared) Trial;

  const pid_t child = fork();
  if (child < 0)
    unsupported("cannot start the process that checks the file: {0}", llvm::sys::StrError());
  if (child == 0)
    runAsChild(trial, inputSize, attempt);
  llvm::sys::RetryAfterSignal(-1, waitpid, child, nullptr, 0);
  if (trial.passed)
    return std::nullopt;
  return trial.reason.front() ? trial.reason.data() : otherwise.str();
}

} // namespace pliant::text
