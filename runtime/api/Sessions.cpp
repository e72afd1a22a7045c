//===- Sessions.cpp - The C API of state and sessions ---------------------===//

#include "runtime/api/CApi.h"
#include "runtime/module/Session.h"

#include <algorithm>

using namespace pliant;
using namespace pliant::runtime;

static const abi::Tie *tieAt(const std::vector<abi::Tie> &ties, size_t index) {
  return index < ties.size() && ties[index].isState() ? &ties[index] : nullptr;
}

static pliant_status withSession(pliant_session *session, auto action) {
  return statusOf([&] {
    require(session, "the session is null");
    action();
  });
}

size_t pliant_module_state_count(const pliant_module *module) { return module->state.size(); }
const pliant_port *pliant_module_state(const pliant_module *module, size_t index) {
  return index < module->state.size() ? wrap(module->state[index].port) : nullptr;
}

const char *pliant_function_input_state(const pliant_function *function, size_t index) {
  const abi::Tie *tie = tieAt(function->ties.inputs, index);
  return tie ? tie->state.c_str() : nullptr;
}
const char *pliant_function_output_state(const pliant_function *function, size_t index) {
  const abi::Tie *tie = tieAt(function->ties.outputs, index);
  return tie ? tie->state.c_str() : nullptr;
}
int pliant_function_input_is_donated(const pliant_function *function, size_t index) {
  const abi::Tie *tie = tieAt(function->ties.inputs, index);
  return tie && tie->isDonated;
}

pliant_status pliant_session_create(pliant_module *module, pliant_session **session) {
  return create(session, [&] {
    require(module, "the module is null");
    return std::make_unique<pliant_session>(*module);
  });
}

pliant_status pliant_session_fork(pliant_session *session, pliant_session **copy) {
  return create(copy, [&] {
    require(session, "the session is null");
    return session->fork();
  });
}

void pliant_session_free(pliant_session *session) { delete session; }
void pliant_session_reset(pliant_session *session) { session->reset(); }

pliant_status pliant_session_call(pliant_session *session, const pliant_function *function,
                                  const pliant_call_options *options, pliant_value *const *inputs,
                                  size_t input_count, pliant_value **outputs, size_t output_count) {
  return statusOfCall(function, inputs, input_count, outputs, output_count, [&] {
    require(session, "the session is null");
    require(&session->module == &function->module, "the session is of another module");
    session->call(*function, {inputs, input_count}, {outputs, output_count}, readOptions(options));
  });
}

pliant_status pliant_session_sizes(pliant_session *session, const char *name, size_t rank,
                                   int64_t *sizes) {
  return withSession(session, [&] {
    const std::vector<int64_t> found = session->sizesOf(name);
    require(found.size() == rank && (sizes || rank == 0), "the sizes must have the state's rank");
    std::ranges::copy(found, sizes);
  });
}

pliant_status pliant_session_get(pliant_session *session, const char *name, pliant_value **tensor) {
  return create(tensor, [&] {
    require(session, "the session is null");
    return session->get(name);
  });
}

pliant_status pliant_session_set(pliant_session *session, const char *name,
                                 const pliant_value *tensor) {
  return withSession(session, [&] {
    require(tensor && tensor->kind == PLIANT_TENSOR, "state must be a tensor");
    session->set(name, *tensor);
  });
}

pliant_status pliant_session_truncate(pliant_session *session, const char *const *names,
                                      size_t name_count, int64_t length) {
  return withSession(session, [&] {
    require(names || name_count == 0, "the array of names is null");
    session->truncate({names, name_count}, length);
  });
}

pliant_status pliant_session_select(pliant_session *session, const char *const *names,
                                    size_t name_count, const int64_t *rows, size_t row_count) {
  return withSession(session, [&] {
    require(names || name_count == 0, "the array of names is null");
    require(rows || row_count == 0, "the array of rows is null");
    session->select({names, name_count}, {rows, row_count});
  });
}
