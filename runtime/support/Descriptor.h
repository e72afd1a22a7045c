//===- Descriptor.h - An open file ----------------------------------------===//
#pragma once

#include "runtime/support/Error.h"

#include <unistd.h>

namespace pliant::runtime {

class Descriptor {
public:
  /// Takes what `open` or its like returned. If that failed, reports `errno` and the `attempt`.
  Descriptor(int number, const char *attempt) : number(number) {
    if (number < 0)
      raiseSystemError(attempt);
  }
  Descriptor(const Descriptor &) = delete;
  ~Descriptor() {
    if (number >= 0)
      close(number);
  }

  int get() const { return number; }
  void keepOpenForever() { number = -1; }

private:
  int number;
};

} // namespace pliant::runtime
