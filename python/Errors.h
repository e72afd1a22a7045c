//===- Errors.h - The runtime's failures, as Python's exceptions ----------===//
#pragma once

#include <nanobind/nanobind.h>
#include <pliant/runtime.h>

#include <cstring>

namespace pliant::python {

namespace nb = nanobind;

/// A model's names need not be UTF-8.
inline nb::object decode(const char *text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace"));
}

/// Raises the exception of that name in `pliant`.
[[noreturn]] inline void fail(const char *exception, nb::handle message) {
  PyErr_SetObject(nb::module_::import_("pliant._errors").attr(exception).ptr(), message.ptr());
  throw nb::python_error();
}

inline void check(pliant_status status, const char *exception = "RunError") {
  if (!status)
    return;
  const nb::object message = decode(pliant_status_message(status));
  pliant_status_free(status);
  fail(exception, message);
}

} // namespace pliant::python
