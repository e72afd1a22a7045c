//===- CApi.h - From exceptions to the statuses of the C API --------------===//
#pragma once

#include "runtime/module/Module.h"

#include <algorithm>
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

/// A caller built against an older header passes fewer fields, and against a newer one, more.
template <typename Options>
Options readOptions(const Options *given) {
  Options options{};
  if (!given)
    return options;
  require(given->struct_size >= sizeof given->struct_size, "the options' struct_size is not set");
  const std::string_view bytes(reinterpret_cast<const char *>(given), given->struct_size);
  if (bytes.find_first_not_of('\0', sizeof options) != std::string_view::npos)
    raise(PLIANT_UNSUPPORTED, "an option is set that needs a newer runtime");
  bytes.copy(reinterpret_cast<char *>(&options), sizeof options);
  return options;
}

inline const pliant_port *wrap(const ValueSignature *port) {
  return reinterpret_cast<const pliant_port *>(port);
}

/// Checks the pointers, and loads the code for `call`. After a failure every output is null.
pliant_status statusOfCall(const pliant_function *function, Value *const *inputs, size_t inputCount,
                           Value **outputs, size_t outputCount, auto call) noexcept {
  const std::span results(outputs, outputs ? outputCount : 0);
  std::ranges::fill(results, nullptr);
  pliant_status status = statusOf([&] {
    require(function, "the function is null");
    require(inputs || inputCount == 0, "the array of inputs is null");
    require(outputs || outputCount == 0, "the array of outputs is null");
    function->module.loadCode();
    call();
  });
  if (status)
    for (Value *&result : results)
      pliant_value_release(std::exchange(result, nullptr));
  return status;
}

} // namespace pliant::runtime
