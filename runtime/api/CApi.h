//===- CApi.h - From exceptions to the statuses of the C API --------------===//
#pragma once

#include "runtime/support/Error.h"

#include <memory>

struct pliant_error {
  pliant_code code;
  /// Null only in `outOfMemory`.
  std::unique_ptr<std::string> message;
};

namespace pliant::runtime {

/// The one error that needs no memory.
inline constinit pliant_error outOfMemory{PLIANT_OUT_OF_MEMORY, nullptr};

pliant_status statusOf(auto action) noexcept {
  try {
    try {
      action();
      return nullptr;
    } catch (const Error &error) {
      return new pliant_error{error.code, std::make_unique<std::string>(error.what())};
    }
  } catch (const std::bad_alloc &) {
    return &outOfMemory;
  } catch (const std::length_error &) {
    return &outOfMemory;
  }
}

/// Stores what `make` returns, a `unique_ptr`, or else null.
template <typename T>
pliant_status create(T **result, auto make) noexcept {
  return statusOf([&] {
    require(result, "the pointer for the result is null");
    *result = nullptr;
    *result = make().release();
  });
}

} // namespace pliant::runtime
