//===- Progress.h - Shows a long compile's phase on a terminal ------------===//
#pragma once

#include "llvm/ADT/StringRef.h"

#include <condition_variable>
#include <thread>

namespace pliant::cli {

/// From its second second on, keeps one line of standard error up to date, if that is a terminal.
class Progress {
public:
  Progress();

  /// An empty `phase` takes the line away.
  void show(llvm::StringRef phase);

private:
  void tick(const std::stop_token &stop);

  std::mutex mutex;
  std::string phase;
  bool isShown = false;
  std::jthread ticker;
};

} // namespace pliant::cli
