//===- ImportTorch.cpp - A function's inputs and outputs ------------------===//
// A number is a tensor of rank 0, and a tuple is its items one after another.
// `bind_symbolic_shape` on an input names its sizes, bounds them and relates
// them, and all of that is checked when the function is called.
//===----------------------------------------------------------------------===//
#include "compiler/import/torch/ImportTorch.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Function.h"
#include "compiler/import/mlir/Affine.h"
#include "compiler/import/mlir/Queries.h"
#include "compiler/import/torch/Interpreter.h"
#include "compiler/import/torch/Types.h"

#include "mlir/IR/AffineMap.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::torch {

using mlir::FunctionOpInterface;

namespace {

/// One size of one input, as a formula of `torch.symbolic_int`s.
struct Binding {
  /// The op of the symbol that the formula consists of, if it is just that.
  mlir::Operation *plainSymbol() const {
    auto symbol = mlir::dyn_cast<mlir::AffineSymbolExpr>(formula);
    return symbol ? symbols[symbol.getPosition()].getDefiningOp() : nullptr;
  }

  unsigned input, axis;
  mlir::AffineExpr formula;
  mlir::ValueRange symbols;
};

} // namespace

static std::string symbolName(mlir::Operation *symbol) {
  return requireAttribute<mlir::StringAttr>(symbol, "symbol_name").str();
}

/// Export assumes that no size is 0 or 1, but does not demand it.
static DimensionBounds boundsOf(mlir::Operation *symbol) {
  auto bound = [&](llvm::StringRef name) {
    return integerOf(requireAttribute<mlir::IntegerAttr>(symbol, name));
  };
  return {bound("min_val") <= 2 ? 0 : bound("min_val"), std::min(bound("max_val"), kLargestSize)};
}

/// Those that are plain symbols come first.
static std::vector<Binding> bindingsOf(FunctionOpInterface function) {
  std::vector<Binding> bindings, derived;
  for (mlir::Operation &op : function.front()) {
    if (operatorName(&op) != "bind_symbolic_shape" || op.getNumOperands() == 0)
      continue;
    auto input = mlir::dyn_cast<mlir::BlockArgument>(op.getOperand(0));
    if (!input)
      continue;
    mlir::ValueRange symbols = op.getOperands().drop_front();
    mlir::AffineMap map =
        requireAttribute<mlir::AffineMapAttr>(&op, "shape_expressions").getValue();
    Type type = Type::of(input.getType());
    bool areSymbols = llvm::all_of(symbols, [](mlir::Value symbol) {
      return symbol.getDefiningOp() && operatorName(symbol.getDefiningOp()) == "symbolic_int";
    });
    if (!areSymbols || map.getNumDims() != 0 || map.getNumSymbols() != symbols.size() ||
        !type.shape || type.shape->size() != map.getNumResults())
      invalid("{0}: the map does not fit the symbols and the tensor", text::placeOf(&op));
    for (unsigned axis = 0; axis < map.getNumResults(); ++axis) {
      Binding binding{input.getArgNumber(), axis, map.getResult(axis), symbols};
      (binding.plainSymbol() ? bindings : derived).push_back(binding);
    }
  }
  llvm::append_range(bindings, derived);
  return bindings;
}

/// Gives each symbol the first size that tells it, and checks all the others.
static Interpreter::Variables bindSymbols(llvm::ArrayRef<Binding> bindings, const Values &inputs,
                                          llvm::ArrayRef<std::string> names) {
  Interpreter::Variables known;
  for (const Binding &binding : bindings) {
    Origin origin(
        llvm::formatv("dimension {0} of input '{1}'", binding.axis, names[binding.input]));
    Size size = inputs[binding.input].array().dim(binding.axis);
    llvm::SmallVector<mlir::Value> open;
    for (auto [position, symbol] : llvm::enumerate(binding.symbols))
      if (binding.formula.isFunctionOfSymbol(position) && !known.contains(symbol))
        open.push_back(symbol);
    auto valueAt = [&](const Size &guess) {
      auto symbols = llvm::map_to_vector(binding.symbols, [&](mlir::Value symbol) {
        return known.lookup_or(symbol, guess).number().size();
      });
      return text::evaluate(binding.formula, symbols, /*dims=*/0);
    };
    if (open.size() > 1 || (!open.empty() && !binding.formula.isPureAffine()))
      continue;
    if (!open.empty()) {
      Size slope = valueAt(1) - valueAt(0);
      if (!provablyLess(0, slope))
        continue;
      Size solved = floorDiv(size - valueAt(0), slope);
      auto [lowest, highest] = boundsOf(open[0].getDefiningOp());
      check((Scalar(solved) >= lowest) & (Scalar(solved) <= highest),
            "it is {0}, but the program was exported for {1} to {2}",
            {size, valueAt(lowest), valueAt(highest)});
      known[open[0]] = solved;
    }
    requireEqual(size, valueAt(0), "it is {0}, but the program was exported to have {1} there");
  }
  return known;
}

static Value addInput(const Type &type, ValueSignature signature, FunctionBuilder &function) {
  using Kind = Type::Kind;
  if (type.kind == Kind::None)
    return {};
  if (type.kind == Kind::Tuple && !signature.isOptional && !signature.isSequence) {
    Values items;
    for (const Type &item : type.elements)
      items.push_back(
          addInput(item, {signature.name + "." + std::to_string(items.size())}, function));
    return Value::listOf(items);
  }
  if ((type.kind == Kind::Optional || type.kind == Kind::List) && !signature.isSequence) {
    (type.kind == Kind::List ? signature.isSequence : signature.isOptional) = true;
    return addInput(type.elements.front(), signature, function);
  }
  bool isNumber = type.kind == Kind::Number && !signature.isSequence;
  if (!isNumber && type.kind != Kind::Tensor)
    unsupported(
        "it must be a tensor, a number, a list of tensors, or an optional or a tuple of these");
  if (!type.dtype || (!isNumber && !type.shape))
    unsupported(
        "its type must give a rank and a supported dtype, as !torch.vtensor<[?,?],f32> does");
  signature.dtype = *type.dtype;
  signature.shape = type.shape.value_or(std::vector<Dimension>());

  Tensors tensors = function.addInput(signature);
  Value content = tensors.back();
  if (signature.isSequence)
    content = Sequence({tensors.end()[-2], tensors.back()});
  else if (isComplex(signature.dtype))
    content = Array(tensors.end()[-2], tensors.back());
  else if (isNumber)
    content = tensors.back().item();
  return signature.isOptional ? content.optional(tensors.front().item()) : content;
}

static void addOutput(const Value &value, const Type &type, ValueSignature signature,
                      FunctionBuilder &function) {
  if (value.is<None>())
    return;
  if (type.kind == Type::Kind::Optional)
    return addOutput(value, type.elements.front(), signature, function);
  if (value.is<Array>())
    return function.addComplexOutput(signature, value.as<Array>()->real,
                                     value.as<Array>()->imaginary);
  bool isList = type.kind == Type::Kind::List;
  if (value.is<Values>() && !isList && !value.isOptional()) {
    for (auto [index, item] : llvm::enumerate(value.items()))
      addOutput(item, index < type.elements.size() ? type.elements[index] : Type(),
                {signature.name + "." + std::to_string(index)}, function);
    return;
  }

  Tensors tensors;
  signature.isOptional = value.isOptional();
  if (signature.isOptional)
    tensors.push_back(full({}, value.isPresent()));
  if (isList && type.elements.front().kind == Type::Kind::Number) {
    tensors.push_back(vectorOf(llvm::map_to_vector(value.items(), std::mem_fn(&Value::number)),
                               type.elements.front().dtype.value_or(DType::I64)));
  } else if (isList) {
    signature.isSequence = true;
    signature.shape.resize(value.sequence().itemRank().value_or(0));
    Sequence::Packed packed = value.sequence().pack(std::ssize(signature.shape));
    tensors.append({packed.elements, packed.table});
  } else {
    tensors.push_back(value.is<Scalar>() ? full({}, value.number()) : value.tensor());
  }
  function.addOutput(signature, tensors);
}

static std::string nameOr(mlir::StringAttr name, const std::string &prefix, size_t number) {
  return name ? name.str() : prefix + std::to_string(number);
}

/// A buffer that the program writes to is an argument with
/// `pliant.buffer = {result = "name", file = "w.bin", offset = 64}`. Without a file it starts as
/// zeros.
static void offerBuffer(mlir::DictionaryAttr buffer, const std::string &name, const Type &type,
                        ModelFiles &files, FunctionBuilder &function) {
  const auto result = buffer.getAs<mlir::StringAttr>("result");
  const auto file = buffer.getAs<mlir::StringAttr>("file");
  const auto offset = buffer.getAs<mlir::IntegerAttr>("offset");
  auto isOpen = [](const Dimension &it) { return it.size == Dimension::kDynamic; };
  if (!result || (file && !offset) || !type.dtype || !type.shape ||
      llvm::any_of(*type.shape, isOpen))
    invalid("a buffer needs a result, a dtype and static sizes, and with a file an offset");
  function.state().offer({name, result.str()});
  if (!file)
    return;
  const Axes shape = llvm::map_to_vector<4>(*type.shape, std::mem_fn(&Dimension::size));
  uint64_t bytes = byteWidth(*type.dtype);
  for (const int64_t size : shape)
    bytes = llvm::SaturatingMultiply<uint64_t>(bytes, size);
  const Bytes data = files.readData(file.str(), offset.getValue().getLimitedValue(), bytes);
  function.state().startFrom(name, {*type.dtype, shape, data});
}

static void importFunction(FunctionOpInterface function, const text::Source &source,
                           const ImportOptions &options, Program &program) {
  std::vector<Type> types;
  std::vector<std::string> names;
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes())) {
    auto bound = function.getArgAttrOfType<mlir::TypeAttr>(number, "torch.type_bound");
    types.push_back(Type::of(bound ? bound.getValue() : type));
    names.push_back(
        nameOr(function.getArgAttrOfType<mlir::StringAttr>(number, "pliant.name"), "arg", number));
  }

  std::vector<Binding> bindings = bindingsOf(function);
  std::map<std::string, DimensionBounds> bounds = options.dimensions;
  for (const Binding &binding : bindings) {
    auto &shape = types[binding.input].shape;
    if (!shape || binding.axis >= shape->size())
      invalid("the bound on the type of input '{0}' has another rank", names[binding.input]);
    if (mlir::Operation *symbol = binding.plainSymbol()) {
      (*shape)[binding.axis].label = symbolName(symbol);
      bounds.emplace(symbolName(symbol), boundsOf(symbol));
    }
  }

  FunctionBuilder builder(program, function.getName().str(), bounds);
  Values inputs;
  for (auto [number, type, name] : llvm::enumerate(types, names)) {
    try {
      if (auto buffer = function.getArgAttrOfType<mlir::DictionaryAttr>(number, "pliant.buffer"))
        offerBuffer(buffer, name, type, source.files(), builder);
      inputs.push_back(addInput(type, {name}, builder));
    } catch (const CompileError &error) {
      throw error.at("input '" + name + "'");
    }
  }
  Values outputs =
      Interpreter(source).importEntry(function, inputs, bindSymbols(bindings, inputs, names));
  for (auto [number, output, type] : llvm::enumerate(outputs, function.getResultTypes())) {
    auto given = function.getResultAttrOfType<mlir::StringAttr>(number, "pliant.name");
    addOutput(output, Type::of(type), {nameOr(given, "result", number)}, builder);
  }
  builder.finish();
}

static bool claims(FunctionOpInterface function) {
  auto types =
      llvm::concat<const mlir::Type>(function.getArgumentTypes(), function.getResultTypes());
  auto stopAtTorch = [](mlir::Operation *op) {
    return isTorch(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return llvm::any_of(types, [](mlir::Type type) { return isTorch(type); }) ||
         function.walk(stopAtTorch).wasInterrupted();
}

text::Family torchFamily() {
  return {addDialects, claims, Interpreter::unsupportedName, importFunction};
}

} // namespace pliant::torch
