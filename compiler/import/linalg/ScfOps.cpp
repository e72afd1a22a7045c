//===- ScfOps.cpp - Structured control flow -------------------------------===//

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Function.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/import/linalg/TensorOps.h"
#include "compiler/import/mlir/Elementwise.h"
#include "compiler/import/mlir/FunctionOps.h"
#include "compiler/import/mlir/Types.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace pliant::text::upstream {

namespace scf = mlir::scf;

static Choice ifChoice(const Node &node) {
  return {.cases = {{node.scalar(0), &node.region(0)}},
          .otherwise = node.op->getRegion(1).empty() ? nullptr : &node.region(1)};
}

static Choice switchChoice(const Node &node) {
  Choice choice{.otherwise = &node.region(0)};
  for (const auto [i, value] : llvm::enumerate(node.integers("cases")))
    choice.cases.emplace_back(equal(node.scalar(0), value),
                              &node.region(static_cast<int64_t>(i) + 1));
  return choice;
}

namespace {

/// The values that a loop's variable takes.
struct Steps {
  Steps(const Node &node, Scalar first, Scalar limit, Scalar stride)
      : first(first), stride(stride) {
    require(node, stride > 0, "a loop's step must be positive, but is {0}", {stride.size()});
    if (first.dtype() == DType::I64 && !first.size().mayWrap() && !limit.size().mayWrap()) {
      count = max(ceilDiv(limit.size() - first.size(), max(stride.size(), 1)), 0);
      return;
    }
    // The distance between two integers fits only an unsigned one.
    const Scalar distance = cast(limit, DType::U64) - cast(first, DType::U64);
    const Scalar trips = (distance - 1) / cast(stride, DType::U64) + 1;
    count = select(first < limit, min(trips, kLargestSize), 0).size();
  }

  Scalar at(const Size &trip) const { return first + cast(trip, first.dtype()) * stride; }

  Scalar first, stride;
  Size count;
};

} // namespace

static Steps stepsOfFor(const Node &node) {
  const Reading reading = node.find("unsignedCmp") ? Reading::Unsigned : Reading::Signed;
  return {node, readAs(node.scalar(0), reading), readAs(node.scalar(1), reading),
          readAs(node.scalar(2), reading)};
}

/// Builds a loop. If its body can only fail, the program is still valid as long as it makes no
/// trip.
static Tensors unlessIdle(Walker &walker, Scalar isIdle, const Tensors &initial,
                          llvm::function_ref<Tensors()> build) {
  const Size checksBefore = walker.checksRun;
  try {
    return build();
  } catch (const CompileError &error) {
    if (error.kind != CompileError::Kind::Invalid || isIdle.knownInteger() == 0)
      throw;
    walker.checksRun = checksBefore;
    check(isIdle, verbatim(error.what()));
    return initial;
  }
}

static Results forOnTensors(const Node &node) {
  Walker &walker = node.walker;
  const Steps steps = stepsOfFor(node);
  const Tensors initial = walker.partsOf(node.operands(3));
  const auto step = [&](const Size &trip, Tensors state) {
    state.insert(state.begin(), full({}, cast(steps.at(trip), node.scalar(0).dtype())));
    return walker.run(node.region(), state);
  };
  return unlessIdle(walker, equal(steps.count, 0), initial,
                    [&] { return walker.repeat(steps.count, initial, step); });
}

static Elements forOnElements(const Node &node) {
  Walker &walker = node.walker;
  const Steps steps = stepsOfFor(node);
  return foldAllOver({selectSize(walker.reached, steps.count, 0)},
                     walker.elementsOf(node.operands(3)), [&](const Index &trip, Scalars state) {
                       state.insert(state.begin(), cast(steps.at(trip[0]), node.scalar(0).dtype()));
                       return walker.evaluate(node.region(), state);
                     });
}

/// The first region computes the condition along with the values, so the loop is rotated: the
/// condition is part of its state.
static Results whileLoop(const Node &node) {
  Walker &walker = node.walker;
  const auto valuesIn = [](const Tensors &state) { return Tensors(llvm::drop_begin(state)); };
  const auto test = [](const Tensors &state) { return state.front().item(); };
  const auto step = [&](const Tensors &state) {
    return walker.run(node.region(0), walker.run(node.region(1), valuesIn(state)));
  };
  const Tensors initial = walker.run(node.region(0), walker.partsOf(node.operands()));
  return valuesIn(unlessIdle(walker, ~test(initial), initial,
                             [&] { return walker.loop(initial, test, step); }));
}

static Elements whileOnElements(const Node &node) {
  Walker &walker = node.walker;
  const auto valuesIn = [](const Scalars &state) { return Scalars(llvm::drop_begin(state)); };
  return valuesIn(whileTrue(
      walker.evaluate(node.region(0), walker.elementsOf(node.operands())),
      [&](const Scalars &state) { return walker.reached & state.front(); },
      [&](const Scalars &state) {
        return walker.evaluate(node.region(0), walker.evaluate(node.region(1), valuesIn(state)));
      }));
}

/// The trips run one after another, and the kernels within each in parallel.
static Results forall(const Node &node) {
  auto op = mlir::cast<scf::ForallOp>(node.op);
  Walker &walker = node.walker;
  std::vector<Steps> axes;
  Shape counts;
  for (auto [first, limit, stride] :
       llvm::zip_equal(node.sizes(op.getMixedLowerBound()), node.sizes(op.getMixedUpperBound()),
                       node.sizes(op.getMixedStep())))
    counts.push_back(axes.emplace_back(node, first, limit, stride).count);

  const auto step = [&](const Size &trip, Tensors state) {
    Tensors arguments;
    for (auto [steps, i] : llvm::zip_equal(axes, unflatten(trip, counts)))
      arguments.push_back(full({}, steps.at(i)));
    arguments.append(state);
    walker.run(node.region(), arguments);

    for (mlir::Operation &insertion : op.getTerminator().getYieldingOps()) {
      const Origin origin(placeOf(&insertion));
      const mlir::ValueRange outputs = op.getRegionOutArgs();
      const mlir::Value output = insertion.getOperand(1);
      const size_t first =
          partCount(outputs.take_front(llvm::find(outputs, output) - outputs.begin()).getTypes());
      const auto parts = llvm::MutableArrayRef(state).slice(first, partCount(output.getType()));
      llvm::copy(insertSlice({&insertion, walker}, Array::of(parts)).parts(), parts.begin());
    }
    return state;
  };
  const Tensors initial = walker.partsOf(op.getOutputs());
  return unlessIdle(walker, equal(product(counts), 0), initial,
                    [&] { return walker.repeat(product(counts), initial, step); });
}

Ops scfOps() {
  return {
      choiceOp("scf.if", ifChoice),
      choiceOp("scf.index_switch", switchChoice),
      inlineOp("scf.execute_region", [](const Node &node) -> auto & { return node.region(); }),
      {"scf.for", forOnTensors, forOnElements},
      {"scf.forall", forall},
      {"scf.while", whileLoop, whileOnElements},
      terminator("scf.condition"),
      terminator("scf.forall.in_parallel"),
      terminator("scf.yield"),
  };
}

} // namespace pliant::text::upstream
