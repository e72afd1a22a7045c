//===- ControlOps.cpp - Control flow, tuples, tokens and assertions -------===//

#include "compiler/builder/core/Control.h"
#include "compiler/import/mlir/FunctionOps.h"
#include "compiler/import/mlir/Types.h"
#include "compiler/import/stablehlo/Quantized.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::text::hlo {

static Choice ifChoice(const Node &node) {
  return {.cases = {{node.scalar(0), &node.region(0)}}, .otherwise = &node.region(1)};
}

/// An index that is out of range picks the last branch.
static Choice caseChoice(const Node &node) {
  const int64_t last = std::max<int64_t>(node.op->getNumRegions(), 1) - 1;
  Choice choice{.otherwise = &node.region(last)};
  for (int64_t i = 0; i < last; ++i)
    choice.cases.emplace_back(equal(node.scalar(0), i), &node.region(i));
  return choice;
}

static Results whileLoop(const Node &node) {
  Walker &walker = node.walker;
  const auto test = [&](const Tensors &state) {
    const Tensors more = walker.run(node.region(0), state);
    if (more.size() != 1)
      invalid("its condition must return one bool");
    return more.front().item();
  };
  return walker.loop(walker.partsOf(node.operands()), test,
                     [&](const Tensors &state) { return walker.run(node.region(1), state); });
}

static Elements whileOnElements(const Node &node) {
  Walker &walker = node.walker;
  const auto test = [&](const Scalars &state) {
    const Scalars more = walker.evaluate(node.region(0), state);
    if (more.size() != 1)
      invalid("its condition must return one bool");
    return walker.reached & more.front();
  };
  return whileTrue(walker.elementsOf(node.operands()), test,
                   [&](const Scalars &state) { return walker.evaluate(node.region(1), state); });
}

/// The parts of one member of a tuple.
template <typename Parts>
static Parts memberOf(const Node &node, const Parts &all) {
  auto tuple = mlir::dyn_cast<mlir::TupleType>(node.operand(0).getType());
  const int64_t index = node.integer("index");
  if (!tuple || index < 0 || index >= std::ssize(tuple.getTypes()))
    invalid("{0} has no member {1}", spelling(node.operand(0).getType()), index);
  return Parts(llvm::ArrayRef(all).slice(partCount(tuple.getTypes().take_front(index)),
                                         partCount(tuple.getType(index))));
}

static Op getTupleElement() {
  return {"stablehlo.get_tuple_element",
          [](const Node &node) { return memberOf(node, node.walker.partsOf(node.operand(0))); },
          [](const Node &node) { return memberOf(node, node.walker.elementsOf(node.operand(0))); }};
}

/// JAX wraps CHLO's ops in composites. Our own version of one is quicker and more exact than its
/// decomposition.
static Op composite() {
  const Op decomposed =
      inlineOp("", [](const Node &node) -> auto & { return node.callee("decomposition"); });
  const auto rowFor = [=](const Node &node) {
    const llvm::StringRef name = node.word("name");
    const bool isPlain = name.starts_with("chlo.") && name != "chlo.ragged_dot" &&
                         llvm::none_of(node.op->getOperandTypes(), Uniform::of);
    const Op *own = isPlain ? findOp(name) : nullptr;
    return own ? *own : decomposed;
  };
  return {"stablehlo.composite", [=](const Node &node) { return rowFor(node).onTensors(node); },
          [=](const Node &node) {
            const Op row = rowFor(node);
            return (row.onElements ? row : decomposed).onElements(node);
          }};
}

/// Values are rounded to their type and stored, and nothing is fused across.
static Results optimizationBarrier(const Node &node) {
  return llvm::map_to_vector<4>(node.walker.partsOf(node.operands()),
                                [](const Tensor &part) { return opaque(part); });
}

/// JAX's message has `{0}` for the first value after the condition, and may have any number.
static Elements shapeAssertion(const Node &node) {
  constexpr size_t kMostValues = 10;
  const Sizes given = node.sizes(node.operands(1));
  Sizes values;
  std::string message;
  for (llvm::StringRef rest = node.word("error_message"); !rest.empty();) {
    llvm::StringRef field = rest;
    if (size_t i = 0; field.consume_front("{") && !field.consumeInteger(10, i) &&
                      field.consume_front("}") && i < given.size()) {
      if (!llvm::is_contained(values, given[i]) && values.size() < kMostValues)
        values.push_back(given[i]);
      const size_t slot = llvm::find(values, given[i]) - values.begin();
      message += slot < values.size() ? "{" + std::to_string(slot) + "}" : "?";
      rest = field;
    } else {
      message += verbatim(rest.take_front());
      rest = rest.drop_front();
    }
  }
  require(node, node.scalar(0), message, values);
  return {};
}

static Elements nothing(const Node &) { return {}; }
/// There is one device.
static Elements firstDevice(const Node &) { return Scalar::integer(0, DType::U32); }

Ops controlOps() {
  return {
      choiceOp("stablehlo.case", caseChoice),
      choiceOp("stablehlo.if", ifChoice),
      composite(),
      getTupleElement(),
      identityOp("sdy.sharding_constraint"),
      identityOp("stablehlo.custom_call @Sharding"),
      identityOp("stablehlo.tuple"),
      terminator("stablehlo.return"),
      {"stablehlo.after_all", {}, nothing},
      {"stablehlo.create_token", {}, nothing},
      {"stablehlo.custom_call @shape_assertion", {}, shapeAssertion},
      {"stablehlo.optimization_barrier", optimizationBarrier, identityOp("").onElements},
      {"stablehlo.partition_id", {}, firstDevice},
      {"stablehlo.replica_id", {}, firstDevice},
      {"stablehlo.while", whileLoop, whileOnElements},
  };
}

} // namespace pliant::text::hlo
