//===- Session.h - The state that one series of calls shares --------------===//
#pragma once

#include "runtime/module/Module.h"

/// Whatever throws an Error leaves the state as it was, or else the session spoilt.
struct pliant_session {
  using Value = pliant::runtime::Value;
  using ValueRef = pliant::runtime::ValueRef;

  explicit pliant_session(pliant_module &module) : module(module), slots(module.state.size()) {}

  /// Unless it `keeps` the state, that is among the outputs.
  void call(const pliant_function &, std::span<Value *const> inputs, std::span<Value *> outputs,
            const pliant_call_options &, bool keeps = true);

  std::unique_ptr<pliant_session> fork();
  void reset();

  std::vector<int64_t> sizesOf(const char *name);
  /// A copy, on the CPU.
  ValueRef get(const char *name);
  void set(const char *name, const Value &tensor);

  using Names = std::span<const char *const>;
  /// Without names, these two take all the state that suits them.
  void truncate(Names, int64_t length);
  void select(Names, std::span<const int64_t> rows);

  pliant_module &module;

private:
  using Slot = pliant::runtime::Slot;

  std::unique_lock<std::mutex> lockUnlessSpoilt();
  size_t indexOf(const char *name) const;
  /// Gives it its first value if it has none.
  Slot &valueOf(size_t index);
  std::vector<size_t> chosenBy(Names, bool (*suits)(const Slot &));
  void commit() noexcept;
  void rollBack() noexcept;

  std::vector<Slot> slots;
  /// The state that a failed call has left half written, if any.
  std::optional<size_t> spoilt;
  std::mutex mutex;
};
