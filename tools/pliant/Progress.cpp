//===- Progress.cpp - Shows a long compile's phase on a terminal ----------===//

#include "tools/pliant/Progress.h"

#include "llvm/Support/raw_ostream.h"

#include <mutex>

namespace pliant::cli {

static constexpr const char *kClearLine = "\r\x1b[K";

Progress::Progress() {
  if (llvm::errs().is_displayed())
    ticker = std::jthread([this](const std::stop_token &stop) { tick(stop); });
}

void Progress::show(llvm::StringRef next) {
  const std::scoped_lock lock(mutex);
  phase = next;
  if (phase.empty() && std::exchange(isShown, false))
    llvm::errs() << kClearLine;
}

void Progress::tick(const std::stop_token &stop) {
  std::condition_variable_any sleeper;
  std::unique_lock lock(mutex);
  auto isStopped = [&] { return stop.stop_requested(); };
  for (int seconds = 1; !sleeper.wait_for(lock, stop, std::chrono::seconds(1), isStopped);
       ++seconds) {
    if (phase.empty())
      continue;
    llvm::errs() << kClearLine << phase << " (" << seconds << " s)";
    isShown = true;
  }
}

} // namespace pliant::cli
