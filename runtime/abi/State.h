//===- State.h - The inputs and outputs that a session keeps --------------===//
// State has a name. Each function with an input of that state reads it, and each
// with an output of it sets it. One that grows crosses as a store with room to
// spare: its sizes are those of the store, followed by the length that is in use.
//===----------------------------------------------------------------------===//
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pliant::abi {

inline constexpr int64_t kNone = -1;

/// What one input or output has to do with state.
struct Tie {
  bool isState() const { return !state.empty(); }

  std::string state;
  /// Along which it crosses as a store.
  int64_t axis = kNone;
  /// The model only offered it as state, so a caller may expect an ordinary function.
  bool isDonated = false;
  /// Where in the weights an input's first value is, unless that is zeros. In the compiler, the
  /// number of the weight.
  int64_t initial = kNone;
  /// For each axis of an input. State that was never set has these sizes. Where that is `kNone`, it
  /// takes the size from another input, state or not, with an axis of the same group.
  std::vector<int64_t> firstSizes, sizeGroups;
  /// Not in the file: the loader numbers the state by its names.
  size_t number = 0;
};

/// One for each input and output of a function, or none if it has no state.
struct Ties {
  bool empty() const { return inputs.empty() && outputs.empty(); }

  std::vector<Tie> inputs, outputs;
};

void visitFields(Tie &it, auto &visit) {
  visit(it.state, it.axis, it.isDonated, it.initial, it.firstSizes, it.sizeGroups);
}
void visitFields(Ties &it, auto &visit) { visit(it.inputs, it.outputs); }

} // namespace pliant::abi
