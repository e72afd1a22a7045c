//===- Walker.cpp - Imports regions, op by op -----------------------------===//

#include "compiler/import/mlir/Walker.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Function.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/Explain.h"
#include "compiler/import/mlir/Inlining.h"
#include "compiler/import/mlir/OpTable.h"
#include "compiler/import/mlir/Types.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace pliant::text {

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

const Walker::Binding &Walker::lookUp(mlir::Value value) const {
  const auto found = bindings.find(value);
  if (found == bindings.end())
    invalid("an operand is used before it is defined");
  return found->second;
}

Tensors Walker::partsOf(mlir::ValueRange values) const {
  Tensors all;
  for (const mlir::Value value : values)
    if (const auto *parts = std::get_if<Tensors>(&lookUp(value)))
      all.append(*parts);
    else
      unsupported("a tensor that is made inside the body of an op can only be used elementwise");
  return all;
}

Scalars Walker::elementsOf(mlir::ValueRange values) const {
  Scalars all;
  for (const mlir::Value value : values)
    if (const auto *parts = std::get_if<Scalars>(&lookUp(value)))
      all.append(*parts);
    else
      for (const Tensor &part : partsOf(value))
        all.push_back(part.item());
  return all;
}

static void requireLeaf(mlir::Value value) {
  if (mlir::isa<mlir::TupleType>(value.getType()) || partCount(value.getType()) == 0)
    invalid("found {0} where a tensor is needed", spelling(value.getType()));
}

Array Walker::arrayOf(mlir::Value value) const {
  requireLeaf(value);
  return Array::of(partsOf(value));
}

Number Walker::numberOf(mlir::Value value) const {
  requireLeaf(value);
  return Number::of(elementsOf(value));
}

/// Deals `parts` out to `values`, and passes each through `adapt` with its leaf type and name.
template <typename Part, typename Adapt>
static auto distribute(mlir::ValueRange values, llvm::ArrayRef<Part> parts, llvm::StringRef noun,
                       Adapt adapt) {
  if (parts.size() != partCount(values.getTypes()))
    invalid("the declared {0}s do not fit their values in number, or in being complex", noun);
  llvm::SmallVector<llvm::SmallVector<Part, 4>, 1> dealt(values.size());
  for (const auto [i, value] : llvm::enumerate(values)) {
    const std::string what = llvm::formatv("{0} {1}", noun, i);
    for (const mlir::Type leaf : leavesOf(value.getType()))
      for (size_t left = partCount(leaf); left > 0; --left) {
        const Part &part = parts.consume_front();
        if (part.dtype() != partOf(leafDType(leaf)))
          invalid("{0} holds {1}, but is declared as {2}", what, nameOf(part.dtype()),
                  spelling(leaf));
        dealt[i].push_back(adapt(part, leaf, what));
        // The parts of a complex tensor leave a loop or a branch with sizes of their own.
        if constexpr (std::is_same_v<Part, Tensor>)
          if (isComplex(leafDType(leaf)) && left == 1)
            dealt[i].back() = requireShape(dealt[i].back(), dealt[i].end()[-2].shape(), what);
      }
  }
  return dealt;
}

void Walker::bind(mlir::ValueRange values, llvm::ArrayRef<Tensor> parts, llvm::StringRef noun) {
  for (auto [value, own] : llvm::zip_equal(values, distribute(values, parts, noun, conform)))
    bindings[value] = own;
}

void Walker::bind(mlir::ValueRange values, llvm::ArrayRef<Scalar> parts, llvm::StringRef noun) {
  const auto adapt = [](Scalar part, mlir::Type leaf, const std::string &what) {
    auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(leaf);
    if (tensor && !llvm::all_of(tensor.getShape(), [](int64_t size) { return size == 1; }))
      unsupported("the body of an op must work on single elements, but {0} is {1}", what,
                  spelling(leaf));
    return cast(part, part.dtype()); // No longer a literal.
  };
  for (auto [value, own] : llvm::zip_equal(values, distribute(values, parts, noun, adapt)))
    bindings[value] = own;
}

//===----------------------------------------------------------------------===//
// Regions
//===----------------------------------------------------------------------===//

CompileError Walker::explain(const CompileError &error, mlir::Operation *op) const {
  std::vector<std::string> operands;
  for (const auto [i, value] : llvm::enumerate(op->getOperands())) {
    const auto found = bindings.find(value);
    const auto *parts = found == bindings.end() ? nullptr : std::get_if<Tensors>(&found->second);
    if (parts && mlir::isa<mlir::TensorType>(value.getType()))
      operands.push_back(llvm::formatv("operand {0} is {1}", i, Array::of(*parts).str()));
  }
  return explained(error, placeOf(op), llvm::join(operands, "; "));
}

static const Op &rowOf(mlir::Operation *op) {
  const Op *row = findOp(rowNameOf(op));
  if (!row)
    unsupported("this op is not supported in a call from another family of dialects");
  return *row;
}

mlir::ValueRange Walker::walk(mlir::Region &region,
                              llvm::function_ref<void(mlir::Operation *)> import) {
  if (!active.insert(&region))
    unsupported("recursive calls are not supported");
  const llvm::scope_exit leave([&] { active.pop_back(); });
  if (active.size() > kDeepestNesting)
    unsupported("calls and regions are nested more than {0} deep", kDeepestNesting);

  for (mlir::Operation &op : region.front()) {
    limitOps(++opsWalked);
    try {
      if (rowOf(&op).isTerminator())
        return op.getOperands();
      const Origin origin(placeOf(&op));
      import(&op);
    } catch (const CompileError &error) {
      throw explain(error, &op);
    }
  }
  invalid("a region does not end in a return");
}

Tensors Walker::run(mlir::Region &region, llvm::ArrayRef<Tensor> arguments) {
  bind(region.getArguments(), arguments, "argument");
  return partsOf(walk(region, [&](mlir::Operation *op) {
    const Op &row = rowOf(op);
    const Node node(op, *this);
    const auto asTensor = [](Scalar element) { return full({}, element); };
    bind(op->getResults(),
         row.onTensors ? row.onTensors(node).parts
                       : llvm::map_to_vector<4>(row.onElements(node).parts, asTensor),
         "result");
  }));
}

Scalars Walker::evaluate(mlir::Region &region, llvm::ArrayRef<Scalar> arguments) {
  bind(region.getArguments(), arguments, "argument");
  return elementsOf(walk(region, [&](mlir::Operation *op) {
    const Op &row = rowOf(op);
    if (!row.onElements)
      unsupported("this op is not supported in a body that works on single elements");
    bind(op->getResults(), row.onElements({op, *this}).parts, "result");
  }));
}

Scalars Walker::evaluateIf(Scalar condition, mlir::Region &region,
                           llvm::ArrayRef<Scalar> arguments) {
  const llvm::SaveAndRestore guard(reached, reached & condition);
  return evaluate(region, arguments);
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

Tensors Walker::withCount(Tensors parts) const {
  if (options.selfChecking)
    parts.push_back(full({}, checksRun));
  return parts;
}

Tensors Walker::takeCount(Tensors parts) {
  if (options.selfChecking)
    checksRun = parts.pop_back_val().item().size();
  return parts;
}

Tensors Walker::branch(Scalar condition, llvm::function_ref<Tensors()> ifTrue,
                       llvm::function_ref<Tensors()> ifFalse) {
  const auto counting = [this, before = checksRun](llvm::function_ref<Tensors()> arm) {
    checksRun = before;
    return withCount(arm());
  };
  return takeCount(pliant::branch(
      condition, [&] { return counting(ifTrue); }, [&] { return counting(ifFalse); }));
}

Tensors Walker::loop(const Tensors &initial, llvm::function_ref<Scalar(const Tensors &)> test,
                     llvm::function_ref<Tensors(const Tensors &)> step) {
  return takeCount(pliant::loop(
      withCount(initial), [&](const Tensors &state) { return test(takeCount(state)); },
      [&](const Tensors &state) { return withCount(step(takeCount(state))); }));
}

Tensors Walker::repeat(const Size &trips, const Tensors &initial,
                       llvm::function_ref<Tensors(const Size &, const Tensors &)> step) {
  return takeCount(countedLoop(
      withCount(initial), [&](const Size &trip, const Tensors &) { return trip < trips; },
      [&](const Size &trip, const Tensors &state) {
        const Size valid = requireSize(trip, "a loop cannot make {0} trips");
        return withCount(step(valid, takeCount(state)));
      }));
}

} // namespace pliant::text
