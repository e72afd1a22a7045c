//===- Extension.cpp - The runtime, for Python ----------------------------===//
// Only what needs C++ or lies on the path of every call is here. An input that
// is not already an array of the right dtype goes to pliant/_inputs.py.
//===----------------------------------------------------------------------===//

#include "compiler/support/Replacement.h"
#include "python/Arrays.h"
#include "python/Interruption.h"

#include <algorithm>
#include <bit>
#include <span>
#include <string>
#include <unistd.h>
#include <vector>

using namespace pliant::python;

namespace {

//===- Calls --------------------------------------------------------------===//

struct Values : std::vector<pliant_value *> {
  explicit Values(size_t count = 0) : vector(count) {}
  Values(const Values &) = delete;
  ~Values() {
    for (pliant_value *value : *this)
      pliant_value_release(value);
  }
};

class Inputs {
public:
  /// `convert(index, object)` gives an array of a known dtype, or a list of them for a sequence.
  Inputs(const pliant_function *function, const nb::tuple &objects, nb::handle convert)
      : values(objects.size()) {
    for (size_t i = 0; i < objects.size(); ++i) {
      const pliant_port *port = pliant_function_input(function, i);
      const nb::handle object = objects[i];
      // The runtime says what is wrong with an input that is missing, or is one too many.
      if (!port || object.is_none())
        continue;
      const pliant_dtype dtype = pliant_port_dtype(port);
      if (!pliant_port_is_sequence(port)) {
        values[i] = wrapArray(
            isArrayOf(object, dtype) ? object : converted.emplace_back(convert(i, object)), dtype);
        continue;
      }
      Values items;
      for (const nb::handle item : converted.emplace_back(convert(i, object)))
        items.push_back(wrapArray(item, dtype));
      check(pliant_sequence_create(items.data(), items.size(), &values[i]));
    }
  }

  Values values;

private:
  std::vector<nb::object> converted;
};

using Reports = std::vector<pliant_kernel_report>;

/// `session` and `stop` may be null. With `reports`, the call is observed, and they become those of
/// its kernels.
nb::list call(const pliant_function *function, pliant_session *session, const nb::tuple &objects,
              nb::handle convert, pliant_call_options options, Stop *stop, Reports *reports) {
  if (reports) {
    options.observer_context = reports;
    options.observe = [](void *all, const pliant_kernel_report *report) {
      static_cast<Reports *>(all)->push_back(*report);
    };
  }
  const Inputs inputs(function, objects, convert);
  Values outputs(pliant_function_output_count(function));
  while (true) {
    // For a signal that came while the inputs were converted, or that cancelled the last attempt.
    if (PyErr_CheckSignals() != 0)
      throw nb::python_error();
    pliant_status status = nullptr;
    {
      const Interruption interruption(options, stop);
      const nb::gil_scoped_release unlocked;
      const Values &given = inputs.values;
      status = session ? pliant_session_call(session, function, &interruption.options, given.data(),
                                             given.size(), outputs.data(), outputs.size())
                       : pliant_call(function, &interruption.options, given.data(), given.size(),
                                     outputs.data(), outputs.size());
    }
    if (pliant_status_code(status) != PLIANT_CANCELLED) {
      check(status);
      break;
    }
    // If the program's handler raises nothing, the call starts again, as a system call would.
    pliant_status_free(status);
    if (reports)
      reports->clear();
  }
  nb::list results;
  for (pliant_value *output : outputs)
    if (output)
      results.append(toPython(output));
  return results;
}

//===- Modules ------------------------------------------------------------===//

nb::tuple describe(const pliant_port *port) {
  nb::list shape;
  for (size_t i = 0; i < pliant_port_rank(port); ++i) {
    if (pliant_port_size(port, i) >= 0)
      shape.append(pliant_port_size(port, i));
    else
      shape.append(*pliant_port_label(port, i) ? decode(pliant_port_label(port, i)) : nb::none());
  }
  return nb::make_tuple(decode(pliant_port_name(port)), toPython(pliant_port_dtype(port)),
                        nb::tuple(shape), pliant_port_is_sequence(port) != 0,
                        pliant_port_is_optional(port) != 0);
}

/// The positions of the inputs and of the outputs that are state, and whether all were donated.
nb::tuple describeState(const pliant_function *function) {
  nb::list inputs, outputs;
  size_t donated = 0;
  for (size_t i = 0; i < pliant_function_input_count(function); ++i) {
    if (pliant_function_input_state(function, i))
      inputs.append(i);
    donated += pliant_function_input_is_donated(function, i) ? 1 : 0;
  }
  for (size_t i = 0; i < pliant_function_output_count(function); ++i)
    if (pliant_function_output_state(function, i))
      outputs.append(i);
  return nb::make_tuple(inputs, outputs, donated == inputs.size() && donated == outputs.size());
}

nb::tuple describe(const pliant_function *function) {
  nb::list inputs, outputs, defaults;
  for (size_t i = 0; i < pliant_function_input_count(function); ++i)
    inputs.append(describe(pliant_function_input(function, i)));
  for (size_t i = 0; i < pliant_function_output_count(function); ++i)
    outputs.append(describe(pliant_function_output(function, i)));
  if (const pliant_function *overriding = pliant_function_overriding(function))
    for (size_t i = inputs.size(); i < pliant_function_input_count(overriding); ++i)
      defaults.append(describe(pliant_function_input(overriding, i)));
  return nb::make_tuple(decode(pliant_function_name(function)), inputs, outputs, defaults,
                        describeState(function));
}

struct Module {
  /// `source` is a path, or else the module's own bytes.
  Module(const nb::bytes &source, bool isPath, uint32_t threads, uint64_t memoryLimit, bool lazy,
         bool resultsOnDevice, bool shared, uint64_t device)
      : callOptions{.struct_size = sizeof callOptions, .results_stay_on_device = resultsOnDevice} {
    const uint32_t flags = (lazy ? PLIANT_LOAD_LAZY : 0) | (shared ? PLIANT_LOAD_SHARED : 0);
    const pliant_load_options options{sizeof options, threads, flags, memoryLimit, device};
    const char *data = source.c_str();
    const size_t size = source.size();
    pliant_status status = nullptr;
    {
      const nb::gil_scoped_release unlocked;
      status = isPath ? pliant_module_load(data, &options, &handle)
                      : pliant_module_load_bytes(data, size, &options, &handle);
    }
    check(status, "LoadError");
  }
  Module(const Module &) = delete;
  ~Module() { pliant_module_free(handle); }

  nb::list signatures() const {
    nb::list all;
    for (size_t i = 0; i < pliant_module_function_count(handle); ++i)
      all.append(describe(pliant_module_function(handle, i)));
    return all;
  }

  nb::list state() const {
    nb::list all;
    for (size_t i = 0; i < pliant_module_state_count(handle); ++i)
      all.append(describe(pliant_module_state(handle, i)));
    return all;
  }

  nb::object file() {
    const auto size = static_cast<int64_t>(pliant_module_file_size(handle));
    return viewBytes(pliant_module_file_data(handle), size, nb::find(this));
  }

  /// Raises an OSError. `path` is as `os.fsencode` gives it.
  void save(const nb::bytes &path) const try {
    const std::string destination(path.c_str(), path.size());
    const nb::gil_scoped_release unlocked;
    pliant::Replacement replacement(destination);
    std::span rest(static_cast<const char *>(pliant_module_file_data(handle)),
                   pliant_module_file_size(handle));
    while (!rest.empty()) {
      constexpr size_t kBytesBetweenSignals = size_t{32} << 20;
      const ssize_t written =
          write(replacement.descriptor(), rest.data(), std::min(rest.size(), kBytesBetweenSignals));
      if (written >= 0)
        rest = rest.subspan(written);
      else if (errno != EINTR)
        throw std::system_error(errno, std::generic_category());
      if (const nb::gil_scoped_acquire locked; PyErr_CheckSignals() != 0)
        throw nb::python_error();
    }
    replacement.commit();
  } catch (const std::system_error &error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, path.c_str());
    throw nb::python_error();
  }

  /// The version of function `index` that takes so many inputs.
  const pliant_function *functionFor(size_t index, const nb::tuple &inputs) const {
    const pliant_function *plain = pliant_module_function(handle, index);
    const pliant_function *overriding = pliant_function_overriding(plain);
    return overriding && inputs.size() > pliant_function_input_count(plain) ? overriding : plain;
  }

  pliant_module *handle = nullptr;
  pliant_call_options callOptions;
};

//===- Sessions -----------------------------------------------------------===//

/// Runs `action` without the GIL, since it may copy much, or wait for another thread's call.
void checkUnlocked(auto action) {
  pliant_status status = nullptr;
  {
    const nb::gil_scoped_release unlocked;
    status = action();
  }
  check(status);
}

/// State goes by its position in the module.
struct Session {
  /// A fork of `original`, if there is one.
  Session(Module &module, Session *original) : module(module.handle), owner(nb::find(module)) {
    checkUnlocked([&] {
      return original ? pliant_session_fork(original->handle, &handle)
                      : pliant_session_create(module.handle, &handle);
    });
  }
  Session(const Session &) = delete;
  ~Session() { pliant_session_free(handle); }

  const pliant_port *port(size_t index) const {
    if (index >= pliant_module_state_count(module))
      throw nb::index_error();
    return pliant_module_state(module, index);
  }
  const char *name(size_t index) const { return pliant_port_name(port(index)); }
  std::vector<const char *> names(const nb::list &indices) const {
    std::vector<const char *> all;
    for (const nb::handle index : indices)
      all.push_back(name(nb::cast<size_t>(index)));
    return all;
  }

  nb::tuple shape(size_t index) const {
    std::vector<int64_t> sizes(pliant_port_rank(port(index)));
    checkUnlocked(
        [&] { return pliant_session_sizes(handle, name(index), sizes.size(), sizes.data()); });
    nb::list all;
    for (const int64_t size : sizes)
      all.append(size);
    return nb::tuple(all);
  }

  nb::object get(size_t index) const {
    Values copy(1);
    checkUnlocked(
        [&, name = name(index)] { return pliant_session_get(handle, name, copy.data()); });
    return toPython(copy.front());
  }

  /// `array` has been converted.
  void set(size_t index, nb::handle array) const {
    Values tensor(1);
    tensor.front() = wrapArray(array, pliant_port_dtype(port(index)));
    checkUnlocked([&] { return pliant_session_set(handle, name(index), tensor.front()); });
  }

  void truncate(const nb::list &indices, int64_t length) const {
    const std::vector<const char *> chosen = names(indices);
    checkUnlocked(
        [&] { return pliant_session_truncate(handle, chosen.data(), chosen.size(), length); });
  }

  void select(const nb::list &indices,
              const nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig> &rows) const {
    const std::vector<const char *> chosen = names(indices);
    checkUnlocked([&] {
      return pliant_session_select(handle, chosen.data(), chosen.size(), rows.data(), rows.size());
    });
  }

  pliant_module *module;
  /// Keeps the module alive until the session has been freed.
  nb::object owner;
  pliant_session *handle = nullptr;
};

nb::list callModule(const Module &module, size_t index, const nb::tuple &inputs, nb::handle convert,
                    Session *session, uintptr_t stream, Stop *stop, Reports *reports) {
  pliant_call_options options = module.callOptions;
  options.stream = std::bit_cast<void *>(stream);
  return call(module.functionFor(index, inputs), session ? session->handle : nullptr, inputs,
              convert, options, stop, reports);
}

/// The results and the kernels.
nb::tuple profile(const Module &module, size_t index, const nb::tuple &inputs, nb::handle convert,
                  Session *session, uintptr_t stream, Stop *stop) {
  Reports reports;
  const nb::list results =
      callModule(module, index, inputs, convert, session, stream, stop, &reports);
  nb::list kernels;
  for (const pliant_kernel_report &report : reports)
    kernels.append(
        nb::make_tuple(decode(report.origin), report.seconds, report.operations, report.bytes));
  return nb::make_tuple(results, kernels);
}

} // namespace

NB_MODULE(_runtime, extension) {
  importNumpy();
  Interruption::prepare();

  // Other packages keep modules in caches that outlive the interpreter.
  nb::set_leak_warnings(false);
  extension.attr("version") = pliant_version();
  extension.def("from_dlpack", fromDlpack);
  nb::class_<DeviceTensor>(extension, "DeviceTensor")
      .def("exported", &DeviceTensor::exported)
      .def("reshaped", &DeviceTensor::reshaped)
      .def("note_stream",
           [](const DeviceTensor &it, uintptr_t stream) {
             pliant_tensor_note_stream(it.whole.get(), std::bit_cast<void *>(stream));
           })
      .def("shape", [](const DeviceTensor &it) {
        nb::list shape;
        for (size_t i = 0; i < pliant_tensor_rank(it.value.get()); ++i)
          shape.append(pliant_tensor_sizes(it.value.get())[i]);
        return nb::tuple(shape);
      });
  nb::class_<Stop>(extension, "Stop")
      .def(nb::init<>())
      .def_prop_rw("is_set", [](const Stop &it) { return it.isSet; }, &Stop::set);
  nb::class_<Module>(extension, "Module")
      .def(nb::init<const nb::bytes &, bool, uint32_t, uint64_t, bool, bool, bool, uint64_t>())
      .def("signatures", &Module::signatures)
      .def("file", &Module::file)
      .def("save", &Module::save)
      .def("state", &Module::state)
      .def(
          "call",
          [](const Module &module, size_t index, const nb::tuple &inputs, nb::handle convert,
             Session *session, uintptr_t stream, Stop *stop) {
            return callModule(module, index, inputs, convert, session, stream, stop, nullptr);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none())
      .def("profile", profile, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg().none())
      .def("gpu",
           [](const Module &it) -> nb::object {
             const auto [type, index] = pliant_module_device(it.handle);
             if (type == PLIANT_DEVICE_CPU)
               return nb::none();
             return nb::make_tuple(type, index);
           })
      .def("target", [](const Module &it) { return decode(pliant_module_target(it.handle)); })
      .def("description",
           [](const Module &it) { return decode(pliant_module_description(it.handle)); })
      .def("threads", [](const Module &it) { return pliant_module_threads(it.handle); })
      .def("memory_bytes", [](const Module &it) { return pliant_module_memory_bytes(it.handle); })
      .def("trim", [](const Module &it) { pliant_module_trim(it.handle); });
  nb::class_<Session>(extension, "Session")
      .def(nb::init<Module &, Session *>(), nb::arg(), nb::arg().none())
      .def("shape", &Session::shape)
      .def("get", &Session::get)
      .def("set", &Session::set)
      .def("truncate", &Session::truncate)
      .def("select", &Session::select)
      .def(
          "reset", [](const Session &it) { pliant_session_reset(it.handle); },
          nb::call_guard<nb::gil_scoped_release>());
}
