//===- Arrays.cpp - Tensors, to and from NumPy and DLPack -----------------===//

#include "python/Arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <vector>

namespace pliant::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>, "sizes pass between the two APIs uncopied");

size_t countDtypes() {
  size_t count = 0;
  while (pliant_dtype_name(static_cast<pliant_dtype>(count)))
    ++count;
  return count;
}

const size_t kDtypeCount = countDtypes();

PyArrayObject *asArray(nb::handle object) {
  return reinterpret_cast<PyArrayObject *>(object.ptr());
}

/// An array over `data`, which `owner` keeps alive.
nb::object makeArray(nb::handle dtype, size_t rank, const int64_t *sizes, const int64_t *strides,
                     const void *data, int flags, nb::object owner) {
  nb::object array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr *>(dtype.inc_ref().ptr()),
      static_cast<int>(rank), sizes, strides, const_cast<void *>(data), flags, nullptr));
  if (!array || PyArray_SetBaseObject(asArray(array), owner.release().ptr()) != 0)
    throw nb::python_error();
  return array;
}

pliant_dtype dtypeOf(const nb::ndarray<nb::ro> &tensor) {
  for (size_t i = 0; i < kDtypeCount; ++i)
    if (const auto dtype = static_cast<pliant_dtype>(i);
        pliant_dtype_dlpack_code(dtype) == tensor.dtype().code &&
        8 * pliant_dtype_bytes(dtype) == tensor.dtype().bits)
      return dtype;
  throw nb::buffer_error(nb::str("its DLPack type, code {} with {} bits, is not supported")
                             .format(tensor.dtype().code, tensor.dtype().bits)
                             .c_str());
}

} // namespace

void importNumpy() {
  if (PyArray_ImportNumPyAPI() != 0)
    throw nb::python_error();
}

DeviceTensor DeviceTensor::reshaped(const nb::tuple &shape) const {
  std::vector<int64_t> sizes;
  for (const nb::handle size : shape)
    sizes.push_back(nb::cast<int64_t>(size));
  pliant_value *view = nullptr;
  check(pliant_tensor_wrap(pliant_tensor_dtype(value.get()), sizes.size(), sizes.data(), nullptr,
                           pliant_tensor_data(value.get()), pliant_value_device(value.get()),
                           &view));
  return {{view, pliant_value_release}, lender, whole};
}

nb::object DeviceTensor::exported() const {
  const pliant_dtype dtype = pliant_tensor_dtype(value.get());
  if (pliant_dtype_dlpack_code(dtype) < 0)
    throw nb::buffer_error("DLPack has no type with fewer than 8 bits in each byte");
  const auto code = static_cast<uint8_t>(pliant_dtype_dlpack_code(dtype));
  const auto bits = static_cast<uint8_t>(8 * pliant_dtype_bytes(dtype));
  const std::vector<size_t> sizes(pliant_tensor_sizes(value.get()),
                                  pliant_tensor_sizes(value.get()) +
                                      pliant_tensor_rank(value.get()));
  const pliant_device device = pliant_value_device(value.get());
  return nb::ndarray<nb::array_api>(pliant_tensor_data(value.get()), sizes.size(), sizes.data(),
                                    nb::find(this), nullptr, {code, bits, 1}, device.type,
                                    device.index)
      .cast();
}

nb::handle toPython(pliant_dtype dtype) {
  static std::vector<nb::handle> known(kDtypeCount);
  if (!known[dtype])
    known[dtype] = nb::module_::import_("pliant._dtypes")
                       .attr("dtype_named")(pliant_dtype_name(dtype))
                       .release();
  return known[dtype];
}

nb::object toPython(pliant_value *value) {
  const pliant_kind kind = pliant_value_kind(value);
  if (kind == PLIANT_OPTIONAL)
    return pliant_value_item_count(value) == 0 ? nb::none() : toPython(pliant_value_item(value, 0));
  if (kind == PLIANT_SEQUENCE) {
    nb::list items;
    for (size_t i = 0; i < pliant_value_item_count(value); ++i)
      items.append(toPython(pliant_value_item(value, i)));
    return items;
  }
  pliant_value_retain(value);
  if (pliant_value_device(value).type != PLIANT_DEVICE_CPU)
    return nb::module_::import_("pliant._device")
        .attr("DeviceArray")(DeviceTensor{{value, pliant_value_release}},
                             toPython(pliant_tensor_dtype(value)));
  nb::capsule owner(
      value, [](void *held) noexcept { pliant_value_release(static_cast<pliant_value *>(held)); });
  return makeArray(toPython(pliant_tensor_dtype(value)), pliant_tensor_rank(value),
                   pliant_tensor_sizes(value), nullptr, pliant_tensor_data(value),
                   NPY_ARRAY_WRITEABLE, std::move(owner));
}

nb::object viewBytes(const void *data, int64_t size, nb::object owner) {
  return makeArray(toPython(PLIANT_U8), 1, &size, nullptr, data, 0, std::move(owner));
}

nb::object fromDlpack(const nb::ndarray<nb::ro> &tensor) {
  const pliant_dtype dtype = dtypeOf(tensor);
  std::vector<int64_t> strides(tensor.ndim());
  for (size_t i = 0; i < strides.size(); ++i)
    strides[i] = tensor.stride(i) * static_cast<int64_t>(tensor.itemsize());
  if (tensor.device_type() != nb::device::cpu::value) {
    pliant_value *value = nullptr;
    check(pliant_tensor_wrap(dtype, tensor.ndim(), tensor.shape_ptr(), strides.data(),
                             tensor.data(), {tensor.device_type(), tensor.device_id()}, &value));
    DeviceTensor wrapped{{value, pliant_value_release}, tensor};
    // Pinned memory is the CPU's.
    if (pliant_value_device(value).type != PLIANT_DEVICE_CPU)
      return nb::cast(std::move(wrapped));
  }
  nb::capsule owner(new nb::ndarray<nb::ro>(tensor),
                    [](void *held) noexcept { delete static_cast<nb::ndarray<nb::ro> *>(held); });
  return makeArray(toPython(dtype), tensor.ndim(), tensor.shape_ptr(), strides.data(),
                   tensor.data(), 0, std::move(owner));
}

bool isArrayOf(nb::handle object, pliant_dtype dtype) {
  return PyArray_Check(object.ptr()) &&
         PyArray_EquivTypes(PyArray_DESCR(asArray(object)),
                            reinterpret_cast<PyArray_Descr *>(toPython(dtype).ptr()));
}

pliant_value *wrapArray(nb::handle object, pliant_dtype likely) {
  if (nb::isinstance<DeviceTensor>(object)) {
    pliant_value *tensor = nb::cast<DeviceTensor &>(object).value.get();
    pliant_value_retain(tensor);
    return tensor;
  }
  pliant_dtype dtype = likely;
  for (size_t next = 0; !isArrayOf(object, dtype); dtype = static_cast<pliant_dtype>(next++))
    if (next == kDtypeCount)
      throw nb::type_error("an input was not converted to an array");
  PyArrayObject *array = asArray(object);
  pliant_value *tensor = nullptr;
  check(pliant_tensor_wrap(dtype, PyArray_NDIM(array), PyArray_DIMS(array), PyArray_STRIDES(array),
                           PyArray_DATA(array), {PLIANT_DEVICE_CPU, 0}, &tensor));
  return tensor;
}

} // namespace pliant::python
