//===- Error.h - Why a module cannot be loaded or called ------------------===//
// Thrown inside the runtime, and turned into a status at the C API. An error
// never unwinds through generated code: Call.cpp catches it first.
//===----------------------------------------------------------------------===//
#pragma once

#include "runtime/include/pliant/runtime.h"

#include <atomic>
#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace pliant::runtime {

class Error : public std::runtime_error {
public:
  Error(pliant_code code, const std::string &message) : std::runtime_error(message), code(code) {}

  pliant_code code;
};

/// Joins strings and integers.
template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::string text;
  auto append = [&]<typename Part>(const Part &part) {
    if constexpr (std::is_integral_v<Part>)
      text += std::to_string(part);
    else
      text += part;
  };
  (append(parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn, gnu::cold]] void raise(pliant_code code, const Parts &...parts) {
  throw Error(code, concat(parts...));
}

inline void require(bool condition, const char *complaint) {
  if (!condition)
    raise(PLIANT_INVALID_ARGUMENT, complaint);
}

inline void throwIfCancelled(const std::atomic<bool> &cancelled) {
  if (cancelled)
    raise(PLIANT_CANCELLED, "the call was cancelled");
}

/// Calls `step(offset, bytes)` on parts of a long copy, which take some milliseconds each.
void inCancellableSteps(size_t bytes, const std::atomic<bool> &cancelled, auto step) {
  constexpr size_t kStepBytes = size_t{32} << 20;
  for (size_t offset = 0; offset < bytes; offset += kStepBytes) {
    throwIfCancelled(cancelled);
    step(offset, std::min(bytes - offset, kStepBytes));
  }
}

/// The message of a failed check: see `abi::Services::fail`.
inline std::string fillIn(std::string_view format, const int64_t *values) {
  std::string message;
  while (!format.empty()) {
    size_t length = 1;
    if (format.size() >= 3 && format[0] == '{' && format[1] >= '0' && format[1] <= '9' &&
        format[2] == '}') {
      message += std::to_string(values[format[1] - '0']);
      length = 3;
    } else {
      message += format[0];
      length = format.starts_with("{{") ? 2 : 1;
    }
    format.remove_prefix(length);
  }
  return message;
}

/// Reports `errno`.
[[noreturn]] inline void raiseSystemError(const char *attempt) {
  raise(PLIANT_SYSTEM_ERROR, attempt, ": ", std::generic_category().message(errno));
}

} // namespace pliant::runtime
