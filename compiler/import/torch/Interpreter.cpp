//===- Interpreter.cpp - Walk a function of the Torch dialect -------------===//
#include "compiler/import/torch/Interpreter.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Function.h"
#include "compiler/import/Explain.h"
#include "compiler/import/mlir/Queries.h"
#include "compiler/import/onnx/OpTable.h"
#include "compiler/import/torch/Promotion.h"
#include "compiler/import/torch/Types.h"

#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace pliant::torch {

using llvm::StringRef;

static constexpr int kDeepestNesting = 64, kMostForks = 256;
/// A loop of few trips is unrolled, as it may walk a list that only the compiler has.
static constexpr int kLongestUnrolled = 16, kMostUnrolledTrips = 1024;

StringRef operatorName(mlir::Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (name == "torch.operator")
    if (auto given = mlir::dyn_cast_if_present<mlir::StringAttr>(attributeOf(op, "name")))
      name = given;
  name.consume_front("torch.");
  return name;
}

using text::placeOf;

namespace {

struct Row {
  const Op *op = nullptr;
  /// Whether the result replaces the first argument.
  bool isInPlace = false;
};

} // namespace

/// "aten.add_.Tensor" is "aten.add.Tensor" in place. So is "aten.append.t" the op that gives a
/// longer list.
static Row findRow(StringRef name) {
  auto find = [](StringRef spelling) {
    auto found = allOps().find(spelling);
    return found == allOps().end() ? nullptr : found->second;
  };
  auto [space, qualified] = name.split('.');
  auto [base, overload] = qualified.split('.');
  if (const Op *op = find(name))
    return {op, llvm::is_contained({"append", "extend", "insert", "_set_item"}, base)};
  if (!base.ends_with("_") || base.ends_with("__"))
    return {};
  return {find((space + "." + base.drop_back() + (overload.empty() ? "" : ".") + overload).str()),
          true};
}

Interpreter::Handler Interpreter::handlerOf(StringRef name) {
  return llvm::StringSwitch<Handler>(name)
      .Cases({"constant.none", "constant.bool", "constant.int", "constant.float", "constant.number",
              "constant.str", "constant.device"},
             &Interpreter::constantOp)
      .Cases({"tensor.literal", "vtensor.literal"}, &Interpreter::literal)
      .Case("pliant.weight", &Interpreter::externalWeight)
      .Cases({"tensor_static_info_cast", "derefine"}, &Interpreter::identity)
      .StartsWith("torch_c.to_", &Interpreter::identity)
      .StartsWith("torch_c.from_", &Interpreter::identity)
      .Cases({"bind_symbolic_shape", "prim.Print"}, &Interpreter::ignored)
      .Case("prim.unchecked_cast", &Interpreter::uncheckedCast)
      .Cases({"copy.to_tensor", "copy.to_vtensor"}, &Interpreter::copy)
      .Case("overwrite.tensor.contents", &Interpreter::overwrite)
      .Case("symbolic_int", &Interpreter::symbol)
      .Case("runtime.assert", &Interpreter::assertion)
      .Case("func.call", &Interpreter::callFunction)
      .Case("prim.If", &Interpreter::conditional)
      .Case("prim.Loop", &Interpreter::loop)
      .StartsWith("onnx.", &Interpreter::onnxOperator)
      .Default(nullptr);
}

static bool isTerminator(mlir::Operation *op) {
  return llvm::is_contained(
      {"func.return", "prim.If.yield", "prim.Loop.condition", "operator_terminator"},
      operatorName(op));
}

std::optional<std::string> Interpreter::unsupportedName(mlir::Operation *op) {
  StringRef name = operatorName(op);
  bool isKnown = name.starts_with("onnx.")
                     ? onnx::findOp(name.split('.').second) != nullptr
                     : isTerminator(op) || handlerOf(name) || findRow(name).op;
  return isKnown ? std::nullopt : std::optional(name.str());
}

Interpreter::Interpreter(const text::Source &source) : source(source) {
  source.module().walk([&](mlir::Operation *op) {
    StringRef name = operatorName(op);
    hasWrites |= name == "overwrite.tensor.contents" || findRow(name).isInPlace;
  });
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

Values Interpreter::importEntry(mlir::FunctionOpInterface function, const Values &arguments,
                                const Variables &symbols) {
  variables = symbols;
  Values inputs;
  for (auto [argument, type] : llvm::zip_equal(arguments, function.getArgumentTypes()))
    inputs.push_back(held(argument, type));
  const Memory atEntry = memory;
  Values results = importRegion(function.getFunctionBody(), inputs, nullptr);
  if (memory.differsFrom(atEntry))
    unsupported("@{0} may write to one of its inputs, which are read-only; clone it first",
                function.getName());
  return memory.snapshot(Value::listOf(results)).items();
}

Values Interpreter::importRegion(mlir::Region &region, ValuesRef arguments, Decisions *outer) {
  llvm::SaveAndRestore nested(depth, depth + 1);
  if (depth > kDeepestNesting)
    unsupported("regions and calls are nested more than {0} deep", kDeepestNesting);
  if (!region.hasOneBlock() || region.front().empty() || !isTerminator(&region.front().back()))
    invalid("a region must be one block that ends in a terminator");
  mlir::Block &block = region.front();
  if (arguments.size() != block.getNumArguments())
    invalid("a region takes {0} arguments, but gets {1}", block.getNumArguments(),
            arguments.size());
  for (auto [argument, value] : llvm::zip_equal(block.getArguments(), arguments))
    variables[argument] = value;
  if (!outer)
    return importForking(block.begin(), {});
  for (mlir::Operation &op : llvm::drop_end(block))
    importOp(&op, *outer);
  return operandsOf(&block.back());
}

Values Interpreter::importForking(mlir::Block::iterator next, Decisions decisions) {
  for (; next->getNextNode(); ++next, decisions = {}) {
    // Any other op decides before it writes.
    std::optional<Memory> checkpoint;
    if (next->getNumRegions() > 0 || operatorName(&*next) == "func.call")
      checkpoint = memory;
    try {
      importOp(&*next, decisions);
    } catch (const onnx::Undecided &question) {
      if (++forks > kMostForks)
        unsupported("{0}: ranks depend on the data in more than {1} ways", placeOf(&*next),
                    kMostForks);
      if (checkpoint)
        memory = *checkpoint;
      auto assuming = [&](bool answer) {
        Decisions extended{decisions.answers};
        extended.answers.push_back(answer);
        return importForking(next, extended);
      };
      return memory.branch(
          question.condition, [&] { return assuming(true); }, [&] { return assuming(false); });
    }
  }
  return operandsOf(&*next);
}

Values Interpreter::operandsOf(mlir::Operation *op) const {
  Values operands;
  for (mlir::Value operand : op->getOperands()) {
    auto found = variables.find(operand);
    if (found == variables.end())
      unsupported("operand {0} is used before it has a value", operands.size());
    operands.push_back(found->second);
  }
  return operands;
}

void Interpreter::importOp(mlir::Operation *op, Decisions &decisions) {
  Use use{op, {}, decisions};
  auto explain = [&](const CompileError &error) {
    std::string operands =
        llvm::join(llvm::map_range(use.operands, std::mem_fn(&Value::str)), ", ");
    return explained(error, placeOf(op),
                     use.operands.empty() ? "" : "its operands are " + operands);
  };
  try {
    Origin origin(placeOf(op));
    use.operands = operandsOf(op);
    Handler handler = handlerOf(operatorName(op));
    Values results = (this->*(handler ? handler : &Interpreter::tableOp))(use);
    if (results.size() < op->getNumResults())
      invalid("it gives {0} results, and not {1}", results.size(), op->getNumResults());
    for (auto [result, value] : llvm::zip(op->getResults(), results))
      variables[result] = value;
  } catch (const RanksDiffer &error) {
    throw RanksDiffer(error.kind, explain(error).what());
  } catch (const CompileError &error) {
    throw explain(error);
  }
}

Value Interpreter::held(const Value &value, mlir::Type type, const Memory::Storages &shared) {
  return hasWrites && Type::of(type).isMutable ? memory.allocate(value, shared) : value;
}

Scalar Interpreter::truthOf(const Value &value) const {
  return cast(memory.read(value).number(), DType::Bool);
}

//===----------------------------------------------------------------------===//
// Ops of the table
//===----------------------------------------------------------------------===//

static Expected expectedOf(mlir::Operation *op) {
  if (operatorName(op).ends_with("Unpack") || op->getNumResults() == 0)
    return {.count = op->getNumResults()};
  Type type = Type::of(op->getResult(0).getType());
  Expected expected{.shape = type.shape,
                    .dtype = type.dtype,
                    .isChannelsLast = op->hasAttr("pliant.channels_last")};
  for (mlir::Operation *user : op->getUsers())
    if (operatorName(user) == "prim.ListUnpack" && user->getBlock() == op->getBlock())
      expected.count = user->getNumResults();
  return expected;
}

/// A tensor here has no strides, and an op that reads memory takes it for dense and row-major. That
/// is wrong for a view that moves or skips elements.
static void requireDenseOperand(mlir::Operation *op) {
  if (op->getNumOperands() == 0)
    return;
  for (mlir::Operation *view = op->getOperand(0).getDefiningOp();
       view && view->getNumOperands() > 0; view = view->getOperand(0).getDefiningOp()) {
    StringRef name = operatorName(view);
    const Op *row = findRow(name).op;
    if (!row || row->aliasing != Aliasing::View)
      return;
    if (!llvm::is_contained({"view", "_unsafe_view", "unflatten", "squeeze", "unsqueeze", "alias",
                             "detach", "lift_fresh", "view_of"},
                            name.split('.').second.split('.').first))
      unsupported("it depends on the strides that {0} leaves; clone the operand first", name);
  }
}

/// Settles, at every depth, what may be None.
static Value decided(const Value &value, Decisions &decisions) {
  if (value.isOptional() && !decisions.decide(value.isPresent()))
    return {};
  if (!value.is<Values>())
    return value.unwrapped();
  return Value::listOf(llvm::map_to_vector(
      value.items(), [&](const Value &item) { return decided(item, decisions); }));
}

Values Interpreter::openLists(ValuesRef operands) const {
  Values opened;
  for (const Value &operand : operands)
    opened.push_back(memory.read(operand).is<Tensor>() ? operand : memory.read(operand));
  // A sequence holds no references, and a list becomes one if it is indexed at run time.
  bool needsTensors =
      opened.size() > 1 &&
      (opened[0].is<Sequence>() || (opened[1].is<Scalar>() && !opened[1].number().knownFloat()));
  return needsTensors ? memory.snapshot(Value::listOf(opened)).items() : opened;
}

Values Interpreter::tableOp(const Use &use) {
  auto [row, isInPlace] = findRow(operatorName(use.op));
  if (!row)
    invalid("it must be the last op of its block");
  if (llvm::is_contained({"aten.as_strided", "aten.as_strided_scatter", "aten.stride.int",
                          "aten.sym_stride.int", "aten.sym_storage_offset"},
                         operatorName(use.op)))
    requireDenseOperand(use.op);
  Values arguments = use.operands;
  if (row->aliasing != Aliasing::Items) {
    for (Value &argument : arguments)
      argument = decided(memory.snapshot(argument), use.decisions);
  } else if (!operatorName(use.op).ends_with("Construct")) {
    arguments = openLists(use.operands);
  }
  Call call(arguments, expectedOf(use.op), use.decisions);
  Values results = importCall(operatorName(use.op), *row, call).values;
  // Inference fills in what a type leaves open, but a dtype that it states holds.
  for (auto [result, type] : llvm::zip(results, use.op->getResultTypes()))
    if (result.is<Tensor>() && !result.isOptional())
      if (std::optional<DType> declared = Type::of(type).dtype; declared && !isComplex(*declared))
        result = convert(result.tensor(), *declared);
  if (!hasWrites)
    return results;
  if (isInPlace && results.empty())
    invalid("it has no result to write in place");
  return isInPlace ? Values{writeBack(use, *row, results.front())}
                   : holdAll(use, *row, call, results);
}

Value Interpreter::writeBack(const Use &use, const Op &row, Value content) {
  const Reference *self = use.operands.empty() ? nullptr : use.operands[0].as<Reference>();
  if (!self)
    unsupported("only a list or a real !torch.tensor can be written to");
  if (row.aliasing == Aliasing::View && operatorName(use.op) != "aten.detach_")
    unsupported("a tensor's shape cannot be changed in place");
  Memory::Storages shared;
  if (content.is<Sequence>())
    shared = memory.storagesOf(Value::listOf(use.operands));
  if (content.is<Tensor>())
    content = convert(content.tensor(), memory.read(*self).tensor().dtype());
  memory.write(*self, content, placeOf(use.op), shared);
  return *self;
}

Values Interpreter::holdAll(const Use &use, const Op &row, const Call &call, Values results) {
  const Reference *self = use.operands.empty() ? nullptr : use.operands[0].as<Reference>();
  // A view that needs a decision cannot be taken again later.
  if (self && row.aliasing == Aliasing::View && results.front().is<Tensor>() &&
      (use.decisions.answers.empty() || call.expected.shape)) {
    Values arguments = call.values().vec();
    return {memory.addView(*self, [&row, arguments, expected = call.expected](const Tensor &base) {
      Decisions none;
      Call again = Call(arguments, expected, none).on(base);
      return row.import(again).values.front().tensor();
    })};
  }
  for (auto [result, type] : llvm::zip(results, use.op->getResultTypes())) {
    // A new list of references shares nothing but those.
    bool isFresh =
        row.aliasing == Aliasing::None || (row.aliasing == Aliasing::Items && result.is<Values>());
    result = held(result, type, self && !isFresh ? memory.storagesOf(*self) : Memory::Storages());
  }
  return results;
}

//===----------------------------------------------------------------------===//
// Ops of the dialect itself
//===----------------------------------------------------------------------===//

static const Value &operand(ValuesRef operands, size_t index) {
  if (index >= operands.size())
    invalid("operand {0} is missing", index);
  return operands[index];
}

Values Interpreter::constantOp(const Use &use) {
  if (operatorName(use.op) == "constant.none")
    return {Value()};
  auto value = requireAttribute<mlir::Attribute>(use.op, "value");
  if (auto text = mlir::dyn_cast<mlir::StringAttr>(value))
    return {text.str()};
  if (auto flag = mlir::dyn_cast<mlir::BoolAttr>(value))
    return {Scalar(flag.getValue())};
  if (auto real = mlir::dyn_cast<mlir::FloatAttr>(value))
    return {Scalar(real.getValueAsDouble())};
  return {Size(integerOf(requireAttribute<mlir::IntegerAttr>(use.op, "value")))};
}

static mlir::Type resultTypeOf(mlir::Operation *op) {
  if (op->getNumResults() != 1)
    invalid("it must have one result");
  return op->getResult(0).getType();
}

Values Interpreter::literal(const Use &use) {
  Tensor x = source.tensorOf(requireAttribute<mlir::ElementsAttr>(use.op, "value"));
  mlir::Type type = resultTypeOf(use.op);
  return {held(cast(x, Type::of(type).dtype.value_or(x.dtype())), type)};
}

/// `torch.operator "pliant.weight"() {file = "w.bin", offset = 64} : () -> !torch.vtensor<...>`
Values Interpreter::externalWeight(const Use &use) {
  Type type = Type::of(resultTypeOf(use.op));
  if (!type.dtype || !type.shape)
    invalid("a weight's type must give its dtype and sizes");
  Axes shape;
  uint64_t bytes = byteWidth(*type.dtype);
  for (const Dimension &dimension : *type.shape) {
    shape.push_back(dimension.size);
    bytes = llvm::SaturatingMultiply<uint64_t>(bytes, dimension.size);
  }
  return {constant(
      *type.dtype, shape,
      source.files().readData(
          requireAttribute<mlir::StringAttr>(use.op, "file").str(),
          requireAttribute<mlir::IntegerAttr>(use.op, "offset").getValue().getLimitedValue(),
          bytes))};
}

// NOLINTBEGIN(readability-convert-member-functions-to-static): they are handlers.
Values Interpreter::identity(const Use &use) { return use.operands; }
Values Interpreter::ignored(const Use &) { return {}; }

Values Interpreter::uncheckedCast(const Use &use) {
  const Value &value = operand(use.operands, 0);
  return {Type::of(resultTypeOf(use.op)).kind == Type::Kind::Optional ? value : value.unwrapped()};
}
// NOLINTEND(readability-convert-member-functions-to-static)

Values Interpreter::copy(const Use &use) {
  return {held(memory.read(operand(use.operands, 0)).tensor(), resultTypeOf(use.op))};
}

Values Interpreter::overwrite(const Use &use) {
  const auto *target = operand(use.operands, 1).as<Reference>();
  if (!target)
    invalid("only a !torch.tensor can be overwritten");
  memory.write(*target, memory.read(use.operands[0]).tensor(), placeOf(use.op));
  return {};
}

/// Only the inputs' sizes give symbols a value. Any other is a label, and inference decides.
Values Interpreter::symbol(const Use &use) {
  resultTypeOf(use.op);
  return {variables.lookup_or(use.op->getResult(0), Uninitialized())};
}

Values Interpreter::assertion(const Use &use) {
  check(truthOf(operand(use.operands, 0)),
        verbatim(requireAttribute<mlir::StringAttr>(use.op, "message")));
  return {};
}

Values Interpreter::callFunction(const Use &use) {
  auto callee = mlir::SymbolTable::lookupNearestSymbolFrom<mlir::FunctionOpInterface>(
      use.op, requireAttribute<mlir::SymbolRefAttr>(use.op, "callee"));
  if (!callee)
    invalid("its callee is not a function in this file");
  if (callee.isExternal())
    unsupported("@{0} has no body", callee.getName());
  callee.getFunctionBody().walk([](mlir::Operation *op) {
    if (std::optional<std::string> name = unsupportedName(op))
      unsupported("a function of the Torch dialect cannot call one that uses {0}", *name);
  });
  llvm::SaveAndRestore frame(variables, Variables());
  return importRegion(callee.getFunctionBody(), use.operands, &use.decisions);
}

Values Interpreter::conditional(const Use &use) {
  if (use.op->getNumRegions() != 2)
    invalid("it must have two regions");
  Scalar condition = truthOf(operand(use.operands, 0));
  auto side = [&](bool answer, Decisions *outer) {
    return importRegion(use.op->getRegion(answer ? 0 : 1), {}, outer);
  };
  if (!condition.knownInteger() && !use.decisions.hasAnswer()) {
    const Memory checkpoint = memory;
    try {
      return memory.branch(
          condition, [&] { return side(true, nullptr); }, [&] { return side(false, nullptr); });
    } catch (const RanksDiffer &) {
      memory = checkpoint;
    }
  }
  return side(use.decisions.decide(condition), &use.decisions);
}

/// The state is the number of trips so far, whether to go on, and the carried values.
Values Interpreter::loop(const Use &use) {
  if (use.op->getNumRegions() != 1)
    invalid("it must have one region");
  Size limit = operand(use.operands, 0).number().size();
  Values state = use.operands;
  state[0] = Size(0);
  auto tripOf = [](const Values &now) { return max(now[0].number().size(), 0); };
  auto test = [&](const Values &now) { return truthOf(operand(now, 1)) & (tripOf(now) < limit); };
  auto step = [&](const Values &now, Decisions *outer) {
    Values arguments(now.begin() + 1, now.end());
    arguments[0] = tripOf(now);
    Values next = importRegion(use.op->getRegion(0), arguments, outer);
    next.insert(next.begin(), tripOf(now) + 1);
    if (next.size() != now.size())
      invalid("it carries {0} values, but its body yields {1}", now.size() - 2,
              std::ssize(next) - 2);
    return next;
  };

  if (provablyAtMost(limit, kLongestUnrolled))
    while (test(state).knownInteger() == 1 && ++unrolledTrips <= kMostUnrolledTrips)
      state = step(state, &use.decisions);
  if (test(state).knownInteger() != 0)
    state = memory.loop(state, test, [&](const Values &now) { return step(now, nullptr); });
  return {state.begin() + 2, state.end()};
}

} // namespace pliant::torch
