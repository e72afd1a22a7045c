//===- Program.h - A module, loaded through the C API ---------------------===//
#pragma once

#include "runtime/abi/Signature.h"
#include "tools/pliant/Array.h"
#include "tools/pliant/Options.h"

#include <pliant/runtime.h>

#include <memory>

namespace pliant::cli {

FunctionSignature signatureOf(const pliant_function *function);
/// The further inputs that the function's overriding version takes.
std::vector<ValueSignature> defaultsOf(const pliant_function *function);

/// Of an input or an output of `function`: the name of its state, or nothing.
std::string stateOfInput(const pliant_function *function, size_t index);
std::string stateOfOutput(const pliant_function *function, size_t index);

using Session = std::shared_ptr<pliant_session>;

/// A function with its inputs in place, to be called any number of times. It borrows their data.
class BoundCall {
public:
  /// `session` may be null.
  BoundCall(const pliant_function *function, llvm::ArrayRef<Datum> inputs, const Session &session);

  /// The next run gets a fork of the session, and so leaves that as it is.
  void startOver();
  /// Throws the runtime's error.
  void run(const pliant_call_options *options = nullptr);
  /// A copy of an output of the last run, be it state or not.
  Datum result(size_t index) const;

private:
  struct Values : std::vector<pliant_value *> {
    Values() = default;
    Values(const Values &) = delete;
    ~Values() { release(); }
    void release();
  };

  const pliant_function *function;
  Values inputs, outputs;
  Session original, session;
};

class Program {
public:
  /// Loads `file`, after compiling it if it is a model. Its code is loaded by the first call.
  Program(const std::string &file, const Options &);

  const pliant_module *module() const { return handle.get(); }
  const pliant_function *function(size_t index) const {
    return pliant_module_function(module(), index);
  }
  /// It must go before the program does.
  Session newSession() const;
  /// The index of the function `name`. For an empty name, that of the only one, or of "main".
  size_t find(llvm::StringRef name) const;

  std::vector<FunctionSignature> signatures;

private:
  std::unique_ptr<pliant_module, decltype(&pliant_module_free)> handle{nullptr, pliant_module_free};
};

/// Whether the file starts as a module does, or has the name of one.
bool isModule(const std::string &file);

} // namespace pliant::cli
