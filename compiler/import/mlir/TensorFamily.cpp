//===- TensorFamily.cpp - Functions in StableHLO and upstream dialects ----===//

#include "compiler/builder/core/Function.h"
#include "compiler/import/mlir/Family.h"
#include "compiler/import/mlir/OpTable.h"
#include "compiler/import/mlir/Syntax.h"
#include "compiler/import/mlir/Types.h"

#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"

namespace pliant::text {

using mlir::FunctionOpInterface;

/// Turns branches between blocks into `scf` ops, in all functions of the file.
static void structureControlFlow(mlir::ModuleOp module) {
  module.walk([](mlir::Region *region) {
    mlir::Operation *owner = region->getParentOp();
    if (region->empty() || region->hasOneBlock() || !owner->isRegistered())
      return;
    mlir::MLIRContext *context = owner->getContext();
    for (const char *dialect : {"arith", "scf", "ub"})
      context->getOrLoadDialect(dialect);
    const mlir::ScopedDiagnosticHandler silence(context, [](mlir::Diagnostic &) {});
    mlir::IRRewriter rewriter(context);
    (void)mlir::eraseUnreachableBlocks(rewriter, *region);
    mlir::ControlFlowToSCFTransformation transformation;
    mlir::DominanceInfo dominance;
    if (failed(mlir::transformCFGToSCF(*region, transformation, dominance)) ||
        !region->hasOneBlock())
      unsupported("{0}: its branches have a loop with no way out", placeOf(owner));
  });
}

/// One for each tensor or scalar in a value, so several for a tuple.
static std::vector<ValueSignature> signaturesFor(mlir::Type type, const std::string &name) {
  std::vector<ValueSignature> signatures;
  for (const auto [i, leaf] : llvm::enumerate(leavesOf(type))) {
    ValueSignature &signature = signatures.emplace_back();
    signature.name = leaf == type ? name : name + "." + std::to_string(i);
    signature.dtype = leafDType(leaf);
    if (auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(leaf))
      for (const int64_t size : tensor.getShape())
        signature.shape.push_back({mlir::ShapedType::isDynamic(size) ? Dimension::kDynamic : size});
  }
  return signatures;
}

static std::string resultName(FunctionOpInterface function, unsigned number) {
  auto given = function.getResultAttrOfType<mlir::StringAttr>(number, "pliant.name");
  for (const char *other : {"ml_program.identifier", "jax.result_info"})
    if (!given)
      given = function.getResultAttrOfType<mlir::StringAttr>(number, other);
  return given && !given.empty() ? given.str() : "result" + std::to_string(number);
}

/// For each donated argument, the result that may take its memory. One that names none gets the
/// first of its type that is left.
static llvm::DenseMap<unsigned, unsigned> donationsOf(FunctionOpInterface function) {
  llvm::DenseMap<unsigned, unsigned> donations;
  llvm::DenseSet<uint64_t> taken;
  // Ties go by name, so a result that shares its name is left out.
  llvm::StringMap<unsigned> named;
  for (unsigned result = 0; result < function.getNumResults(); ++result)
    if (auto [first, isNew] = named.try_emplace(resultName(function, result), result); !isNew)
      taken.insert_range(llvm::ArrayRef<uint64_t>{first->second, result});
  auto tryToPair = [&](unsigned argument, uint64_t result) {
    const mlir::Type type = function.getArgumentTypes()[argument];
    if (result < function.getNumResults() && mlir::isa<mlir::RankedTensorType>(type) &&
        type == function.getResultTypes()[result] && !donations.contains(argument) &&
        taken.insert(result).second)
      donations[argument] = result;
  };
  for (unsigned argument = 0; argument < function.getNumArguments(); ++argument)
    if (auto result = function.getArgAttrOfType<mlir::IntegerAttr>(argument, "tf.aliasing_output"))
      tryToPair(argument, result.getValue().getLimitedValue());
  for (unsigned argument = 0; argument < function.getNumArguments(); ++argument)
    if (auto donor = function.getArgAttrOfType<mlir::BoolAttr>(argument, "jax.buffer_donor"))
      for (unsigned result = 0; donor.getValue() && result < function.getNumResults(); ++result)
        tryToPair(argument, result);
  return donations;
}

static Tensors addInputs(FunctionOpInterface function, FunctionBuilder &builder) {
  Tensors parts;
  std::set<std::string> names;
  const llvm::DenseMap<unsigned, unsigned> donations = donationsOf(function);
  for (const mlir::BlockArgument argument : function.getArguments()) {
    const unsigned number = argument.getArgNumber();
    auto named = mlir::dyn_cast<mlir::NameLoc>(argument.getLoc());
    std::string name = named ? named.getName().str() : "arg" + std::to_string(number);
    for (const char *attribute : {"ml_program.identifier", "pliant.name"})
      if (auto given = function.getArgAttrOfType<mlir::StringAttr>(number, attribute))
        name = given.str();
    while (!names.insert(name).second)
      name += "'";
    if (llvm::any_of(leavesOf(argument.getType()), llvm::IsaPred<mlir::UnrankedTensorType>))
      unsupported("input '{0}' has no rank; declare one, and leave the sizes open", name);

    if (const auto donated = donations.find(number); donated != donations.end())
      builder.state().offer({name, resultName(function, donated->second), /*isDonated=*/true});

    auto labels = function.getArgAttrOfType<mlir::ArrayAttr>(number, "pliant.dims");
    for (ValueSignature &signature : signaturesFor(argument.getType(), name)) {
      for (auto [dimension, label] : llvm::zip(
               signature.shape, labels ? labels.getValue() : llvm::ArrayRef<mlir::Attribute>()))
        if (auto text = mlir::dyn_cast<mlir::StringAttr>(label))
          dimension.label = text.str();
      parts.append(builder.addInput(signature));
    }
  }
  return parts;
}

static void addOutputs(FunctionOpInterface function, llvm::ArrayRef<Tensor> parts,
                       FunctionBuilder &builder) {
  // That is the only terminator whose operands have been verified.
  for (mlir::Operation &op : function.getFunctionBody().front())
    if (const Op *row = findOp(rowNameOf(&op)); row->isTerminator() && !op.isRegistered())
      invalid("{0}: a function must end in func.return", placeOf(&op));
  for (const auto [i, type] : llvm::enumerate(function.getResultTypes())) {
    for (const ValueSignature &signature : signaturesFor(type, resultName(function, i))) {
      const Tensor &first = parts.consume_front();
      if (isComplex(signature.dtype))
        builder.addComplexOutput(signature, first, parts.consume_front());
      else
        builder.addOutput(signature, first);
    }
  }
}

static void importFunction(FunctionOpInterface function, const Source &source,
                           const ImportOptions &options, Program &program) {
  structureControlFlow(source.module());
  hlo::expandQuantizedOps(source.module());
  tosa::replaceTypes(source.module());
  FunctionBuilder builder(program, function.getName().str(), options.dimensions);
  const Tensors inputs = addInputs(function, builder);
  Walker walker(source, options);
  const Tensors outputs = walker.run(function.getFunctionBody(), inputs);
  if (options.selfChecking)
    builder.addOutput({"checks"}, full({}, walker.checksRun));
  else
    addOutputs(function, outputs, builder);
  builder.finish();
}

static std::optional<std::string> unsupportedName(mlir::Operation *op) {
  const std::string name = rowNameOf(op);
  return findOp(name) ? std::nullopt : std::optional(name);
}

static void addDialects(mlir::DialectRegistry &registry) {
  addCheckSyntax(registry);
  hlo::addDialects(registry);
  tosa::addDialects(registry);
  upstream::addDialects(registry);
}

Family tensorFamily() {
  return {addDialects, [](FunctionOpInterface) { return true; }, unsupportedName, importFunction};
}

} // namespace pliant::text
