//===- Program.cpp - A module, loaded through the C API -------------------===//

#include "tools/pliant/Program.h"

#include "compiler/driver/ScratchDirectory.h"
#include "compiler/support/Error.h"
#include "compiler/support/Files.h"
#include "runtime/abi/ModuleFormat.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include <fstream>

namespace pliant::cli {
namespace {

void check(pliant_status status) {
  const std::unique_ptr<pliant_error, decltype(&pliant_status_free)> owner(status,
                                                                           pliant_status_free);
  if (status)
    throw std::runtime_error(pliant_status_message(status));
}

ValueSignature describe(const pliant_port *port) {
  ValueSignature value{.name = pliant_port_name(port),
                       .dtype = static_cast<DType>(pliant_port_dtype(port)),
                       .isSequence = pliant_port_is_sequence(port) != 0,
                       .isOptional = pliant_port_is_optional(port) != 0};
  for (size_t i = 0; i < pliant_port_rank(port); ++i)
    value.shape.push_back({pliant_port_size(port, i), pliant_port_label(port, i)});
  return value;
}

void collect(const pliant_value *value, Datum &datum) {
  if (pliant_value_kind(value) == PLIANT_OPTIONAL)
    datum.isPresent = pliant_value_item_count(value) != 0;
  for (size_t i = 0; i < pliant_value_item_count(value); ++i)
    collect(pliant_value_item(value, i), datum);
  if (pliant_value_kind(value) != PLIANT_TENSOR)
    return;
  Array &array = datum.arrays.emplace_back();
  array.dtype = static_cast<DType>(pliant_tensor_dtype(value));
  array.sizes = llvm::ArrayRef(pliant_tensor_sizes(value), pliant_tensor_rank(value)).vec();
  array.bytes.assign(static_cast<const char *>(pliant_tensor_data(value)),
                     Array::byteCount(array.dtype, array.sizes));
}

} // namespace

FunctionSignature signatureOf(const pliant_function *function) {
  FunctionSignature signature{pliant_function_name(function)};
  for (size_t i = 0; i < pliant_function_input_count(function); ++i)
    signature.inputs.push_back(describe(pliant_function_input(function, i)));
  for (size_t i = 0; i < pliant_function_output_count(function); ++i)
    signature.outputs.push_back(describe(pliant_function_output(function, i)));
  return signature;
}

std::vector<ValueSignature> defaultsOf(const pliant_function *function) {
  const pliant_function *overriding = pliant_function_overriding(function);
  if (!overriding)
    return {};
  return llvm::ArrayRef(signatureOf(overriding).inputs)
      .drop_front(pliant_function_input_count(function));
}

std::string stateOfInput(const pliant_function *function, size_t index) {
  return llvm::StringRef(pliant_function_input_state(function, index)).str();
}

std::string stateOfOutput(const pliant_function *function, size_t index) {
  return llvm::StringRef(pliant_function_output_state(function, index)).str();
}

void BoundCall::Values::release() {
  for (pliant_value *&value : *this)
    pliant_value_release(std::exchange(value, nullptr));
}

BoundCall::BoundCall(const pliant_function *function, llvm::ArrayRef<Datum> data,
                     const Session &session)
    : function(function), original(session), session(session) {
  outputs.resize(pliant_function_output_count(function));
  for (const auto [index, datum] : llvm::enumerate(data)) {
    Values tensors;
    for (const Array &array : datum.arrays)
      check(pliant_tensor_wrap(static_cast<pliant_dtype>(array.dtype), array.sizes.size(),
                               array.sizes.data(), nullptr, array.bytes.data(),
                               {PLIANT_DEVICE_CPU, 0}, &tensors.emplace_back()));
    pliant_value *&input = inputs.emplace_back();
    if (!datum.isPresent)
      continue;
    if (pliant_port_is_sequence(pliant_function_input(function, index)))
      check(pliant_sequence_create(tensors.data(), tensors.size(), &input));
    else
      std::swap(input, tensors.front());
  }
}

void BoundCall::startOver() {
  if (!original)
    return;
  session.reset();
  pliant_session *fork = nullptr;
  check(pliant_session_fork(original.get(), &fork));
  session.reset(fork, pliant_session_free);
}

void BoundCall::run(const pliant_call_options *options) {
  outputs.release();
  check(session ? pliant_session_call(session.get(), function, options, inputs.data(),
                                      inputs.size(), outputs.data(), outputs.size())
                : pliant_call(function, options, inputs.data(), inputs.size(), outputs.data(),
                              outputs.size()));
}

Datum BoundCall::result(size_t index) const {
  Values state;
  if (!outputs[index])
    check(pliant_session_get(session.get(), pliant_function_output_state(function, index),
                             &state.emplace_back()));
  Datum datum;
  collect(outputs[index] ? outputs[index] : state.front(), datum);
  return datum;
}

Program::Program(const std::string &file, const Options &options) {
  std::optional<ScratchDirectory> scratch;
  std::string path = file;
  if (!isModule(file)) {
    path = scratch.emplace().path("model.pliant");
    compile(file, path, options.compile);
  } else if (options.hasCompileFlags) {
    throw UsageError("--target, --weights, --emulate, --reference, --dim, --keep and --state apply "
                     "to a model, but '" +
                     file + "' is compiled already");
  }

  noteRead(file);
  pliant_load_options how{sizeof how, options.threads, PLIANT_LOAD_LAZY};
  how.device = options.device;
  // Nobody can write to a scratch file once it is removed, so that needs no copy.
  if (options.shared || scratch)
    how.flags |= PLIANT_LOAD_SHARED;
  pliant_module *loaded = nullptr;
  check(pliant_module_load(path.c_str(), &how, &loaded));
  handle.reset(loaded);
  for (size_t i = 0; i < pliant_module_function_count(loaded); ++i)
    signatures.push_back(signatureOf(function(i)));
}

Session Program::newSession() const {
  pliant_session *session = nullptr;
  check(pliant_session_create(handle.get(), &session));
  return {session, pliant_session_free};
}

size_t Program::find(llvm::StringRef name) const {
  if (name.empty() && signatures.size() == 1)
    return 0;
  std::vector<llvm::StringRef> names;
  for (const auto [index, signature] : llvm::enumerate(signatures)) {
    if (signature.name == (name.empty() ? "main" : name))
      return index;
    names.emplace_back(signature.name);
  }
  if (names.empty())
    invalid("there is no function to run");
  if (name.empty())
    invalid("choose a function with --function; there are {0}", llvm::join(names, ", "));
  invalid("there is no function '{0}', only {1}", name, llvm::join(names, ", "));
}

bool isModule(const std::string &file) {
  std::array<char, abi::kModuleMagic.size()> start{};
  // Reading from a pipe would take the bytes away.
  if (llvm::sys::fs::is_regular_file(file))
    std::ifstream(file).read(start.data(), start.size());
  return start == abi::kModuleMagic || file.ends_with(".pliant");
}

} // namespace pliant::cli
