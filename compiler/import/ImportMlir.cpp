//===- ImportMlir.cpp - Hand each function to its family of dialects ------===//

#include "compiler/import/Import.h"
#include "compiler/import/Unsupported.h"
#include "compiler/import/mlir/Family.h"
#include "compiler/import/mlir/Inlining.h"
#include "compiler/import/torch/ImportTorch.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant::text {

using mlir::FunctionOpInterface;

/// The first to claim a function gets it.
static llvm::ArrayRef<Family> families() {
  static const std::vector<Family> kAll = {torch::torchFamily(), tensorFamily()};
  return kAll;
}

static const Family &familyOf(FunctionOpInterface function) {
  return *llvm::find_if(families(), [&](const Family &family) { return family.claims(function); });
}

/// Says at once all that the file needs and Pliant lacks.
static void requireSupport(llvm::ArrayRef<FunctionOpInterface> functions) {
  Lacking lacking;
  for (FunctionOpInterface function : functions) {
    const Family &family = familyOf(function);
    function.getFunctionBody().walk([&](mlir::Operation *op) {
      if (const std::optional<std::string> name = family.unsupportedName(op))
        ++lacking.ops[*name];
    });
  }
  lacking.report();
}

/// The functions that serve as the body of an op, which JAX leaves public.
static llvm::DenseSet<mlir::StringAttr> bodiesIn(llvm::ArrayRef<FunctionOpInterface> functions) {
  llvm::DenseSet<mlir::StringAttr> names;
  for (FunctionOpInterface function : functions)
    function.walk([&](mlir::Operation *op) {
      if (mlir::Attribute bodies = op->getAttr("called_computations"))
        bodies.walk([&](mlir::SymbolRefAttr body) { names.insert(body.getLeafReference()); });
    });
  return names;
}

/// The tests of a self-checking file are `main`, or else all that take no arguments.
static llvm::SmallVector<FunctionOpInterface>
entryPoints(llvm::SmallVector<FunctionOpInterface> functions, bool selfChecking) {
  const llvm::DenseSet<mlir::StringAttr> bodies = bodiesIn(functions);
  llvm::erase_if(functions, [&](FunctionOpInterface function) {
    return !function.isPublic() || function.isExternal() ||
           bodies.contains(function.getNameAttr()) ||
           (selfChecking && function.getNumArguments() > 0);
  });
  for (FunctionOpInterface function : functions)
    if (selfChecking && function.getName() == "main")
      return {function};
  return functions;
}

} // namespace pliant::text

void pliant::importMlir(ModelFiles &files, const ImportOptions &options, Program &program) {
  using namespace text;
  mlir::DialectRegistry dialects;
  dialects.insert<mlir::func::FuncDialect>();
  for (const Family &family : families())
    family.addDialects(dialects);
  const Source source(files, dialects, options);

  llvm::SmallVector<FunctionOpInterface> functions;
  source.module().walk([&](FunctionOpInterface function) { functions.push_back(function); });
  requireSupport(functions);
  functions = entryPoints(functions, options.selfChecking);
  if (functions.empty())
    invalid("the file has no public function{0}",
            options.selfChecking ? " without arguments, so no check ran" : "");
  limitInlinedOps(functions);
  for (const FunctionOpInterface function : functions)
    familyOf(function).import(function, source, options, program);
}
