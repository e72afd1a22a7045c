//===- Interruption.h - Ending a call early -------------------------------===//
#pragma once

#include "python/Errors.h"

#include <algorithm>
#include <csignal>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <vector>

namespace pliant::python {

/// While it is set, every call that is given it ends with `Stopped`. The GIL guards it.
struct Stop {
  void set(bool value) {
    isSet = value;
    if (isSet)
      std::ranges::for_each(running, pliant_canceller_cancel);
  }

  bool isSet = false;
  std::vector<pliant_canceller *> running;
};

/// What can end one call early. It is made and destroyed with the GIL.
/// Python only notes a signal, for when the interpreter next runs. While this lives on the main
/// thread, SIGINT also cancels the running call.
class Interruption {
public:
  /// `stop` may be null.
  Interruption(const pliant_call_options &given, Stop *stop) : options(given), stop(stop) {
    if (stop && stop->isSet)
      fail("Stopped", nb::str("the call was stopped"));
    isWatching = isMainThread && sigaction(SIGINT, nullptr, &previous) == 0 &&
                 previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN;
    if (isWatching)
      watchSignal();
    else if (stop)
      check(pliant_canceller_create(&options.canceller));
    if (stop)
      stop->running.push_back(options.canceller);
  }
  Interruption(const Interruption &) = delete;
  ~Interruption() {
    if (stop)
      std::erase(stop->running, options.canceller);
    if (isWatching)
      sigaction(SIGINT, &previous, nullptr);
    else if (stop)
      pliant_canceller_free(options.canceller);
  }

  /// Comes once, before the first of these is made.
  static void prepare() {
    check(pliant_canceller_create(&canceller));
    // Whichever thread forks is the child's main thread.
    pthread_atfork(nullptr, nullptr, [] { isMainThread = true; });
  }

  pliant_call_options options;

private:
  void watchSignal() {
    pliant_canceller_reset(canceller);
    struct sigaction action = previous;
    action.sa_flags |= SA_SIGINFO;
    action.sa_sigaction = handle;
    sigaction(SIGINT, &action, nullptr);
    options.canceller = canceller;
  }

  static void handle(int signal, siginfo_t *info, void *context) {
    if (previous.sa_flags & SA_SIGINFO)
      previous.sa_sigaction(signal, info, context);
    else
      previous.sa_handler(signal);
    pliant_canceller_cancel(canceller);
  }

  Stop *stop;
  bool isWatching;
  static inline struct sigaction previous;
  /// The main thread's.
  static inline pliant_canceller *canceller;
  // A wheel runs on glibc 2.28, which has no `gettid`.
  static inline thread_local bool isMainThread = syscall(SYS_gettid) == getpid();
};

} // namespace pliant::python
