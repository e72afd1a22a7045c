//===- Arrays.h - Tensors, to and from NumPy and DLPack -------------------===//
#pragma once

#include "python/Errors.h"

#include <nanobind/ndarray.h>

#include <memory>

namespace pliant::python {

/// Comes before any other use of this file.
void importNumpy();

/// A tensor on a GPU. Python sees it inside a `pliant.DeviceArray`.
struct DeviceTensor {
  std::shared_ptr<pliant_value> value;
  /// Whoever lent the memory, if it is not a result.
  nb::ndarray<nb::ro> lender;
  /// The tensor whose memory this is.
  std::shared_ptr<pliant_value> whole = value;

  /// The same elements under other sizes.
  DeviceTensor reshaped(const nb::tuple &shape) const;
  nb::object exported() const;
};

/// NumPy's dtype. Each is looked up at its first use, and never released.
nb::handle toPython(pliant_dtype dtype);

/// An array that shares the tensor's memory, a list of them for a sequence, or None.
nb::object toPython(pliant_value *value);

/// A read-only array of the bytes at `data`, which `owner` keeps alive.
nb::object viewBytes(const void *data, int64_t size, nb::object owner);

/// Unlike NumPy's own, this knows bf16 and the 8-bit floats.
nb::object fromDlpack(const nb::ndarray<nb::ro> &tensor);

bool isArrayOf(nb::handle object, pliant_dtype dtype);

/// A tensor for the caller to release, over the memory of an array or of a `DeviceTensor`.
/// `likely` is the first dtype to try.
pliant_value *wrapArray(nb::handle object, pliant_dtype likely);

} // namespace pliant::python
