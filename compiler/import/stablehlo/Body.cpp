//===- Body.cpp - The regions that combine elements -----------------------===//

#include "compiler/import/stablehlo/Body.h"
#include "compiler/import/mlir/Types.h"
#include "compiler/import/stablehlo/Quantized.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::text::hlo {

Combining::Combining(const Node &node, mlir::Region &region) : node(node), region(region) {
  if (region.getNumArguments() == 0 || region.getNumArguments() % 2 != 0)
    invalid("its body takes {0} arguments, but needs two for each operand",
            region.getNumArguments());
}

Tensors Combining::operands(int64_t first) const {
  Tensors parts;
  for (int64_t i = 0; i < count(); ++i) {
    const mlir::Type from = node.operand(first + i).getType(), to = region.getArgument(i).getType();
    if (Uniform::of(from) || Uniform::of(to))
      parts.push_back(convertBetween(node.tensor(first + i), from, to));
    else
      parts.append(cast(node.array(first + i), leafDType(to)).parts());
  }
  return parts;
}

Scalars Combining::elements(int64_t first) const {
  return llvm::map_to_vector<4>(operands(first), std::mem_fn(&Tensor::item));
}

Scalars Combining::operator()(const Scalars &running, const Scalars &next) const {
  const Scalars results =
      node.walker.evaluate(region, llvm::to_vector(llvm::concat<const Scalar>(running, next)));
  if (results.size() != running.size())
    invalid("its body does not return one value for each operand");
  return results;
}

Scalar holds(const Node &node, mlir::Region &region, const Scalars &left, const Scalars &right) {
  Scalars arguments;
  size_t taken = 0;
  for (unsigned i = 0; i < region.getNumArguments(); i += 2) {
    const size_t count = std::min(partCount(region.getArgument(i).getType()), left.size() - taken);
    for (const Scalars *side : {&left, &right})
      llvm::append_range(arguments, llvm::ArrayRef(*side).slice(taken, count));
    taken += count;
  }
  const Scalars results = node.walker.evaluate(region, arguments);
  if (taken != left.size() || results.size() != 1 || results[0].dtype() != DType::Bool)
    invalid("its comparator must take two elements of each operand, and return one bool");
  return results[0];
}

} // namespace pliant::text::hlo
