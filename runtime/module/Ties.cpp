//===- Ties.cpp - Check and number the state of a module's file -----------===//

#include "runtime/module/Ties.h"

#include "runtime/support/Error.h"

#include <unordered_map>
#include <unordered_set>

namespace pliant::runtime {

using Numbers = std::unordered_map<std::string_view, size_t>;

static void requireFit(bool condition) {
  if (!condition)
    raise(PLIANT_INVALID_MODULE, "the module is damaged: its state does not fit its functions");
}

static void number(std::vector<abi::Tie> &ties, const std::vector<ValueSignature> &ports,
                   bool areInputs, Numbers &numbers) {
  requireFit(ties.size() == ports.size());
  std::unordered_set<size_t> seen;
  for (size_t i = 0; i < ties.size(); ++i) {
    abi::Tie &tie = ties[i];
    const ValueSignature &port = ports[i];
    if (!tie.isState())
      continue;
    const size_t rank = port.shape.size();
    requireFit(!port.isSequence && !port.isOptional);
    requireFit(tie.axis >= abi::kNone && tie.axis < std::ssize(port.shape));
    requireFit(areInputs ? tie.state == port.name && tie.firstSizes.size() == rank &&
                               tie.sizeGroups.size() == rank
                         : numbers.contains(tie.state));
    tie.number = numbers.try_emplace(tie.state, numbers.size()).first->second;
    requireFit(seen.insert(tie.number).second);
  }
}

void numberState(std::vector<abi::Ties> &ties, const std::vector<FunctionSignature> &signatures) {
  requireFit(ties.empty() || ties.size() == signatures.size());
  ties.resize(signatures.size());
  Numbers numbers;
  for (size_t i = 0; i < ties.size(); ++i)
    if (!ties[i].empty())
      number(ties[i].inputs, signatures[i].inputs, /*areInputs=*/true, numbers);
  for (size_t i = 0; i < ties.size(); ++i)
    if (!ties[i].empty())
      number(ties[i].outputs, signatures[i].outputs, /*areInputs=*/false, numbers);
}

} // namespace pliant::runtime
