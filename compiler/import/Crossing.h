//===- Crossing.h - Branches and loops on a format's own values -----------===//
// The builder's regions carry only tensors. A format's `Crossing` says how its
// values are spread over them:
//
//   Tensors toTensors(const Values &);
//   Values toValues(llvm::ArrayRef<Tensor>) const;
//
// The first values to cross may not show all the room that later ones need: an
// empty list does not tell the rank of the items that it will get. `toTensors`
// then makes room and throws `Widened`, and building starts over.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Control.h"

namespace pliant {

struct Widened : std::exception {};

namespace detail {
inline Tensors untilSettled(llvm::function_ref<Tensors()> build) {
  while (true) {
    try {
      return build();
    } catch (const Widened &) {
      continue;
    }
  }
}
} // namespace detail

template <typename Crossing, typename Values>
Values branchAcross(Scalar condition, llvm::function_ref<Values()> ifTrue,
                    llvm::function_ref<Values()> ifFalse) {
  Crossing crossing;
  Tensors results = detail::untilSettled([&] {
    return branch(
        condition, [&] { return crossing.toTensors(ifTrue()); },
        [&] { return crossing.toTensors(ifFalse()); });
  });
  return crossing.toValues(results);
}

template <typename Crossing, typename Values>
Values loopAcross(const Values &initial, llvm::function_ref<Scalar(const Values &)> test,
                  llvm::function_ref<Values(const Values &)> step) {
  Crossing crossing;
  Tensors results = detail::untilSettled([&] {
    return loop(
        crossing.toTensors(initial),
        [&](const Tensors &state) { return test(crossing.toValues(state)); },
        [&](const Tensors &state) { return crossing.toTensors(step(crossing.toValues(state))); });
  });
  return crossing.toValues(results);
}

template <typename Crossing, typename Values>
Values countedLoopAcross(const Values &initial,
                         llvm::function_ref<Scalar(const Size &, const Values &)> test,
                         llvm::function_ref<Values(const Size &, const Values &)> step) {
  Crossing crossing;
  Tensors results = detail::untilSettled([&] {
    return countedLoop(
        crossing.toTensors(initial),
        [&](const Size &trip, const Tensors &state) {
          return test(trip, crossing.toValues(state));
        },
        [&](const Size &trip, const Tensors &state) {
          return crossing.toTensors(step(trip, crossing.toValues(state)));
        });
  });
  return crossing.toValues(results);
}

} // namespace pliant
