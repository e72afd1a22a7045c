//===- Summation.cpp - Sums whose error does not grow with their length ---===//

#include "compiler/codegen/Summation.h"
#include "compiler/ir/Queries.h"

namespace pliant {

Summation::Summation(Code &code, ir::ReduceOp reduce, int64_t stepsPerCarry)
    : code(code), runningCount(reduce.getNumResults()), stepsPerCarry(stepsPerCarry) {
  for (size_t number = 0; number < runningCount; ++number)
    if (stepsPerCarry != 0 && termOfSum(reduce, number))
      sums.push_back(number);
}

Registers Summation::start(const Registers &running) const {
  Registers state = running;
  for (size_t number : sums)
    state.push_back(llvm::ConstantFP::getNegativeZero(running[number]->getType()));
  if (!sums.empty())
    state.push_back(code.i64(stepsPerCarry));
  return state;
}

Registers Summation::carry(Registers state) const {
  for (auto [place, number] : llvm::enumerate(sums)) {
    Register &partial = state[number], &total = state[runningCount + place];
    llvm::Type *type = total->getType();
    Register next = code.CreateFAdd(total, partial);
    Register lost = code.CreateFSub(partial, code.CreateFSub(next, total));
    // An infinite total must stay so, and not become NaN.
    Register isFinite = code.CreateFCmpOLT(code.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, lost),
                                           llvm::ConstantFP::getInfinity(type));
    partial = code.CreateSelect(isFinite, lost, llvm::Constant::getNullValue(type));
    total = next;
  }
  state.back() = code.i64(stepsPerCarry);
  return state;
}

Registers Summation::advance(const Registers &state,
                             llvm::function_ref<Registers(const Registers &)> step) const {
  Registers next = step(Registers(llvm::ArrayRef(state).take_front(runningCount)));
  if (sums.empty())
    return next;
  llvm::append_range(next, llvm::drop_begin(state, runningCount));
  next.back() = code.sub(next.back(), code.i64(1));
  return code.rarely(code.CreateIsNull(next.back()), next, [&] { return carry(next); });
}

Registers Summation::finish(const Registers &state) const {
  Registers results(llvm::ArrayRef(state).take_front(runningCount));
  for (auto [place, number] : llvm::enumerate(sums))
    results[number] = code.CreateFAdd(state[runningCount + place], results[number]);
  return results;
}

} // namespace pliant
