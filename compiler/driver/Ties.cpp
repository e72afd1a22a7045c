//===- Ties.cpp - The state of a whole module -----------------------------===//

#include "compiler/driver/Ties.h"
#include "compiler/support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace pliant {

static std::vector<abi::Ties> tiesOf(const Program &program) {
  std::vector<abi::Ties> all;
  for (auto function : program.module.get().getOps<mlir::func::FuncOp>())
    if (function.isPublic())
      all.push_back(tiesOf(function));
  return all;
}

std::vector<TieRequest> requestsFor(const std::string &function, NamePairs state,
                                    const llvm::StringMap<int64_t> &axes) {
  std::vector<TieRequest> requests;
  for (const auto &[input, output] : state) {
    requests.push_back({input, output, axes.contains(input) ? axes.at(input) : abi::kNone});
    if (llvm::StringRef own = output; !function.empty() && own.consume_front(function + ":"))
      requests.push_back({input, own.str()});
  }
  return requests;
}

llvm::StringMap<int64_t> axesLearntTooLate(const Program &program) {
  llvm::StringSet<> dense;
  llvm::StringMap<int64_t> late;
  for (const abi::Ties &ties : tiesOf(program))
    for (const abi::Tie &tie : ties.inputs) {
      if (tie.axis == abi::kNone)
        dense.insert(tie.state);
      else if (dense.contains(tie.state))
        late.try_emplace(tie.state, tie.axis);
    }
  return late;
}

using Ports = std::vector<ValueSignature> FunctionSignature::*;

static void requirePort(const Program &program, Ports ports, const std::string &name) {
  constexpr size_t kMostListed = 12;
  const bool isInput = ports == &FunctionSignature::inputs;
  llvm::SetVector<llvm::StringRef> names;
  for (const FunctionSignature &function : program.signatures)
    for (const ValueSignature &port : function.*ports) {
      if (port.name == name || (!isInput && function.name + ":" + port.name == name))
        return;
      names.insert(port.name);
    }
  invalid("cannot tie '{0}' as state: there is no {1} of that name\n  note: the {1}s are {2}{3}",
          name, isInput ? "input" : "output",
          names.empty() ? "none" : llvm::join(names.getArrayRef().take_front(kMostListed), ", "),
          names.size() > kMostListed ? ", ..." : "");
}

void checkTies(const Program &program, NamePairs state) {
  for (const auto &[input, output] : state) {
    requirePort(program, &FunctionSignature::inputs, input);
    requirePort(program, &FunctionSignature::outputs, output);
  }
  struct Use {
    const FunctionSignature *function;
    const ValueSignature *port;
  };
  llvm::StringMap<Use> firstUses;
  auto compare = [&](const FunctionSignature &function, Ports ports,
                     llvm::ArrayRef<abi::Tie> ties) {
    for (const auto [port, tie] : llvm::zip(function.*ports, ties)) {
      if (!tie.isState())
        continue;
      const Use first = firstUses.try_emplace(tie.state, Use{&function, &port}).first->second;
      // Functions that merely number their arguments alike may each donate something else.
      if (!tie.isDonated &&
          (port.dtype != first.port->dtype || port.shape.size() != first.port->shape.size()))
        invalid("state '{0}' is {1} in function '{2}', but {3} in function '{4}'", tie.state,
                first.port->spellType(), first.function->name, port.spellType(), function.name);
    }
  };
  for (const auto &[function, ties] : llvm::zip_equal(program.signatures, tiesOf(program))) {
    compare(function, &FunctionSignature::inputs, ties.inputs);
    compare(function, &FunctionSignature::outputs, ties.outputs);
  }
}

std::vector<abi::Ties> tiesForFile(const Program &program, WeightLayout &weights) {
  std::vector<abi::Ties> all = tiesOf(program);
  if (llvm::all_of(all, std::mem_fn(&abi::Ties::empty)))
    return {};
  for (abi::Ties &ties : all)
    for (abi::Tie &tie : ties.inputs)
      if (tie.initial != abi::kNone)
        tie.initial = static_cast<int64_t>(weights.offsetOf(tie.initial));
  return all;
}

} // namespace pliant
