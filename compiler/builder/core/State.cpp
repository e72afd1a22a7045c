//===- State.cpp - The inputs and outputs that a session keeps ------------===//

#include "compiler/builder/core/State.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Operands.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace pliant {

using abi::kNone;

//===----------------------------------------------------------------------===//
// The views that stand for state
//===----------------------------------------------------------------------===//

static ir::GenerateOp viewBehind(const Tensor &x) {
  auto view = x.value().getDefiningOp<ir::GenerateOp>();
  return view && view->hasAttr(kStateAttr) ? view : nullptr;
}

static ir::LoadOp loadOf(ir::GenerateOp view) { return *view.getOps<ir::LoadOp>().begin(); }

bool isState(const Tensor &x) {
  Tensor first = x;
  while (auto own = memoryOf(first.value()).getDefiningOp<ir::OwnOp>())
    first = {own.getSource(), x.dtype()};
  const std::optional<Store> store = storeOf(first);
  return viewBehind(first) || (store && store->isState);
}

/// Gives the argument that `view` reads a capacity of its own along `axis`.
static Store storeBehind(ir::GenerateOp view, int64_t axis, DType dtype) {
  Builder &builder = Builder::current();
  auto dense = loadOf(view).getTensor().getDefiningOp<ir::ReshapeOp>();
  // Whichever region asks, the store is there from the start.
  mlir::OpBuilder ops(view);
  const mlir::Location location = view.getLoc();
  const mlir::Value size = mlir::arith::IndexCastOp::create(
      ops, location, ops.getI64Type(),
      mlir::tensor::DimOp::create(ops, location, dense.getSource(), axis));
  const mlir::Value capacity =
      ir::BindOp::create(ops, location, size.getType(), size, 0, kLargestSize);
  builder.sizes.declare(capacity, {0, kLargestSize}, "capacity");

  llvm::SmallVector<mlir::Value> sizes(dense.getSizes());
  sizes[axis] = capacity;
  const mlir::Value store =
      ir::ReshapeOp::create(ops, location, dense.getType(), dense.getSource(), sizes);
  loadOf(view).getTensorMutable().assign(store);
  return {.tensor = {store, dtype}, .axis = axis, .isState = true};
}

bool growsAsState(const Tensor &x, int64_t axis) {
  if (const std::optional<Store> store = storeOf(x))
    return store->isState && store->axis == axis;
  ir::GenerateOp view = viewBehind(x);
  if (!view || !mlir::cast<mlir::ShapedType>(x.value().getType()).isDynamicDim(axis))
    return false;
  Builder::current().stores.try_emplace(x.value(), storeBehind(view, axis, x.dtype()));
  return true;
}

//===----------------------------------------------------------------------===//
// Inputs and outputs
//===----------------------------------------------------------------------===//

StateBuilder::StateBuilder(mlir::func::FuncOp function, const std::string &name)
    : function(function) {
  auto module = function->getParentOfType<mlir::ModuleOp>();
  for (const auto &[input, output, axis] : requestedTies(module)) {
    if (axis != kNone)
      knownAxes.try_emplace(input, axis);
    offers.push_back({input, output});
    if (llvm::StringRef own = output; own.consume_front(name + ":"))
      offers.push_back({input, own.str()});
  }
  for (auto earlier : module.getOps<mlir::func::FuncOp>())
    for (const abi::Tie &tie : tiesOf(earlier).inputs)
      if (tie.axis != kNone)
        knownAxes.try_emplace(tie.state, tie.axis);
}

void StateBuilder::offer(Offer offer) {
  // An exported function has no session, so its caller passes the state in and gets it back.
  if (Builder::current().program.isExported)
    return;
  auto clashes = [&](const Offer &it) {
    return it.input == offer.input || it.output == offer.output;
  };
  if (llvm::none_of(offers, clashes))
    offers.push_back(std::move(offer));
  else if (!offer.isDonated)
    invalid("'{0}' is state already, and needs no tie", offer.input);
}

static void requirePlain(const ValueSignature &port, const char *noun) {
  if (port.isSequence || port.isOptional)
    unsupported("{0} '{1}' is {2}, but state must be a plain tensor", noun, port.name,
                port.isSequence ? "a sequence" : "optional");
}

void StateBuilder::addInput(const ValueSignature &port, mlir::BlockArgument argument,
                            Tensors &tensors) {
  abi::Tie &tie = ties.inputs.emplace_back();
  Input &input = inputs.emplace_back(argument);
  if (!port.isSequence && !port.isOptional)
    input.shape = tensors.front().shape();
  const auto offer = llvm::find_if(offers, [&](const Offer &it) { return it.input == port.name; });
  if (offer == offers.end())
    return;
  requirePlain(port, "input");
  if (llvm::is_contained(llvm::map_range(ties.inputs, std::mem_fn(&abi::Tie::state)), port.name))
    invalid("two inputs are called '{0}', so that cannot be state", port.name);
  tie.state = port.name;
  tie.isDonated = offer->isDonated;
  if (isComplex(port.dtype))
    return;

  const Tensor dense = tensors.front();
  auto element = [&](const Index &i) { return Scalars{dense.at(i)}; };
  tensors.front() = input.view = generateKernel(input.shape, element).front();
  input.view.value().getDefiningOp()->setAttr(kStateAttr, Builder::current().ops.getUnitAttr());
  if (const auto known = knownAxes.find(port.name); known != knownAxes.end() &&
                                                    known->second < dense.rank() &&
                                                    growsAsState(input.view, known->second))
    tie.axis = known->second;
}

std::optional<size_t> StateBuilder::outputOf(const std::string &state) const {
  for (const auto [number, tie] : llvm::enumerate(ties.outputs))
    if (tie.state == state)
      return number;
  return std::nullopt;
}

void StateBuilder::addOutput(const ValueSignature &port, const Tensor &last, size_t result) {
  abi::Tie tie;
  for (const Offer &offer : offers) {
    if (offer.output != port.name || offer.input == tie.state)
      continue;
    requirePlain(port, "output");
    if (tie.isState())
      invalid("output '{0}' is tied to both '{1}' and '{2}'", port.name, tie.state, offer.input);
    if (outputOf(offer.input))
      invalid("input '{0}' is tied to two outputs of one function", offer.input);
    tie = {.state = offer.input, .isDonated = offer.isDonated};
  }
  ties.outputs.push_back(tie);
  outputs.push_back({last, result});
}

void StateBuilder::requireFitting(const ValueSignature &input, const ValueSignature &output,
                                  const Tensor &tensor) {
  auto mayAgree = [](const Dimension &a, const Dimension &b) {
    return a.size == b.size || a.size == Dimension::kDynamic || b.size == Dimension::kDynamic;
  };
  if (input.dtype != output.dtype || !llvm::equal(input.shape, output.shape, mayAgree))
    invalid("output '{0}' is {1}, and so cannot become input '{2}', which is {3}", output.name,
            output.spellType(), input.name, input.spellType());
  for (const auto [axis, declared, size] :
       llvm::enumerate(input.shape, firstOf(tensor.shape(), std::ssize(input.shape))))
    if (declared.size != Dimension::kDynamic)
      check(equal(size, declared.size),
            verbatim("output '" + output.name + "' cannot become input '" + input.name + "'") +
                ": its dimension {0} is {1}, but must be {2}",
            {axis, size, declared.size});
}

std::vector<OpenSize> StateBuilder::openSizes(const FunctionSignature &signature) {
  Builder &builder = Builder::current();
  std::vector<OpenSize> open;
  for (auto [port, input, tie] : llvm::zip_equal(signature.inputs, inputs, ties.inputs)) {
    tie.firstSizes.assign(input.shape.size(), kNone);
    tie.sizeGroups.assign(input.shape.size(), kNone);
    const std::optional<Store> store = input.store();
    const std::optional<size_t> output = tie.isState() ? outputOf(tie.state) : std::nullopt;
    for (int64_t axis = 0; axis < std::ssize(input.shape); ++axis) {
      const Size size = builder.resolve(input.shape[axis]);
      if (tie.axis == axis || size.constant()) {
        tie.firstSizes[axis] = tie.axis == axis ? 0 : size.constant().value_or(0);
        continue;
      }
      const Size next = output ? outputs[*output].tensor.dim(axis) : size;
      const bool followsItself = next != size && size.atom() && next.contains(*size.atom());
      open.push_back({.symbol = input.shape[axis].atom(),
                      .label = port.shape[axis].label,
                      .isOfState = tie.isState(),
                      .changes = next != size,
                      .isLengthened = followsItself || (store && store->axis == axis),
                      .first = tie.firstSizes[axis],
                      .group = tie.sizeGroups[axis]});
    }
  }
  return open;
}

/// The argument's size on `axis` has been both its length and its capacity. Now it is the latter.
void StateBuilder::takeAsStore(const Input &input, int64_t axis) {
  auto length = SizeAnalysis::valueOf(*input.shape[axis].atom()).getDefiningOp<ir::BindOp>();
  length.getValue().replaceAllUsesWith(
      function.front().addArgument(length.getType(), length.getLoc()));
  measuredArguments.push_back(input.argument.getArgNumber());
}

void StateBuilder::finish(const FunctionSignature &signature,
                          llvm::SmallVectorImpl<mlir::Value> &results) {
  if (llvm::none_of(llvm::concat<abi::Tie>(ties.inputs, ties.outputs),
                    std::mem_fn(&abi::Tie::isState))) {
    ties = {};
    return;
  }
  for (auto [port, input, tie] : llvm::zip_equal(signature.inputs, inputs, ties.inputs)) {
    const std::optional<size_t> number = tie.isState() ? outputOf(tie.state) : std::nullopt;
    if (!number)
      continue;
    const auto &[tensor, result] = outputs[*number];
    requireFitting(port, signature.outputs[*number], tensor);
    const std::optional<Store> before = input.store(), after = storeOf(tensor);
    if (!before || !after || before->axis != after->axis)
      continue;
    tie.axis = ties.outputs[*number].axis = after->axis;
    results[result] = after->tensor.value();
    results.push_back(Builder::current().valueOf(tensor.dim(after->axis)));
    measuredResults.push_back(static_cast<int64_t>(result));
  }
  chooseFirstSizes(openSizes(signature), function, Builder::current().sizes);
  for (auto [input, tie] : llvm::zip_equal(inputs, ties.inputs)) {
    if (tie.axis != kNone)
      takeAsStore(input, tie.axis);
    if (const auto first = firstValues.find(tie.state); first != firstValues.end()) {
      tie.initial = Builder::current().program.weights.add(first->second.data);
      tie.firstSizes.assign(first->second.shape.begin(), first->second.shape.end());
    }
  }
}

void StateBuilder::annotate() {
  if (ties.empty())
    return;
  setTies(function, ties);
  mlir::Builder attributes(function);
  for (auto [input, tie] : llvm::zip_equal(inputs, ties.inputs)) {
    if (tie.isState())
      function.setArgAttr(input.argument.getArgNumber(), kStateAttr, attributes.getUnitAttr());
    if (!input.view.exists())
      continue;
    ir::GenerateOp view = viewBehind(input.view);
    view->removeAttr(kStateAttr);
    if (!input.store())
      input.view.value().replaceAllUsesWith(loadOf(view).getTensor());
  }
  for (auto [fromEnd, store] : llvm::enumerate(llvm::reverse(measuredArguments)))
    function.setArgAttr(function.getNumArguments() - 1 - fromEnd, kLengthOfAttr,
                        attributes.getI64IntegerAttr(store));
  for (auto [fromEnd, store] : llvm::enumerate(llvm::reverse(measuredResults)))
    function.setResultAttr(function.getNumResults() - 1 - fromEnd, kLengthOfAttr,
                           attributes.getI64IntegerAttr(store));
}

} // namespace pliant
